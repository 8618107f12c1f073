//! What runs and steps do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, raise};
use scheduler_runtime::sqlx::{self, Connection, PgConnection};
use scheduler_runtime::{
    CancellationToken, Data, Error, ErrorKind, JobContext, Outcome, Scheduler, State,
};
use scheduler_store_tests::protocol::{Ending, Fact, Manner, Run, Slot, Verdict, Work};
use tokio::runtime::Handle;

use crate::log::Log;
use crate::steps;

#[derive(Clone)]
pub struct Bench {
    pub log: Log,
    /// Runs wait for this before they succeed.
    pub released: CancellationToken,
    url: Arc<str>,
    gates: Arc<Mutex<HashMap<String, CancellationToken>>>,
}

impl Bench {
    pub fn new(log: Log, url: &str) -> Self {
        Self { log, released: CancellationToken::new(), url: url.into(), gates: Arc::default() }
    }

    /// Cancelling it opens the gate.
    pub fn gate(&self, name: &str) -> CancellationToken {
        self.gates.lock().unwrap().entry(name.into()).or_default().clone()
    }
}

/// Logs the end of a handler, even of one that is dropped.
struct Going {
    log: Log,
    fence: u64,
    ending: Ending,
}

impl Going {
    fn end(mut self, ending: Ending) {
        self.ending = ending;
    }
}

impl Drop for Going {
    fn drop(&mut self) {
        self.log.write(Fact::End { fence: self.fence, ending: self.ending.clone() });
    }
}

pub fn on_thread(
    ctx: JobContext,
    scheduler: Scheduler,
    bench: State<Bench>,
    work: Data<Work>,
) -> anyhow::Result<()> {
    Handle::current().block_on(on_task(ctx, scheduler, bench, work))
}

pub async fn on_task(
    ctx: JobContext,
    scheduler: Scheduler,
    State(bench): State<Bench>,
    Data(work): Data<Work>,
) -> anyhow::Result<()> {
    let (fence, attempt) = (ctx.fence(), ctx.attempt());
    let (job, trigger) = (ctx.job_id().into(), ctx.trigger_id().map(Into::into));
    let (step, item) = (ctx.step().map(Into::into), ctx.item_index());
    let slot = Slot { job, trigger, time: ctx.scheduled_at(), step, item };
    let workflow = ctx.workflow_run_id().map(|id| id.to_string());
    let run = Run { id: ctx.run_id().to_string(), slot, workflow };
    let Work { note, after, reduces, .. } = work.clone();
    bench.log.write(Fact::Start { run: run.clone(), fence, attempt, note, after, reduces });
    work.tenant
        .clone()
        .into_iter()
        .for_each(|tenant| bench.log.write(Fact::Limited { fence, tenant }));
    if work.aborts {
        bench.log.write(Fact::Aborting(run.id.clone()));
        // Unlike `abort`, this leaves no core file.
        raise(Signal::SIGKILL)?;
    }
    let going = Going { log: bench.log.clone(), fence, ending: Ending::Dropped };

    let fails = attempt <= work.failures;
    let working = async {
        steps::read_earlier(&ctx, &run, &work, &bench.log).await;
        if !fails {
            bench.released.cancelled().await;
        }
        if let Some(gate) = &work.gate {
            bench.gate(gate).cancelled().await;
        }
        tokio::time::sleep(work.length).await;
        if let Some(step) = &work.signals {
            steps::signal(&ctx, &scheduler, run.slot.with_step(step), &bench.log).await;
        }
        match &work.lists {
            Some(list) => steps::list(&ctx, &run.slot, list, &bench.log).await,
            None => Ok(()),
        }
    };
    let worked = tokio::select! {
        worked = working => worked.inspect_err(|error| eprintln!("can't list the items: {error}")),
        why = ctx.cancelled(), if work.manner == Manner::Polite => {
            going.end(Ending::Cancelled(Verdict::of(&Outcome::Cancelled(why.reason()))));
            return Err(why.into());
        }
    };
    if fails || worked.is_err() {
        going.end(Ending::Failed);
        anyhow::bail!("{fence}");
    }
    if let Some(note) = work.next_note.clone() {
        ctx.save_data(Work { note, ..work.clone() })?;
    }
    ctx.set_output(fence);
    if work.credits {
        bench.log.write(Fact::Crediting(fence));
        if let Err(refusal) = credit(&ctx, &bench.url).await {
            going.end(Ending::Cancelled(Verdict::LeaseLost));
            return Err(refusal.into());
        }
    }
    going.end(Ending::Succeeded);
    Ok(())
}

/// Tries until it knows that it has committed, or is refused. So it repeats a commit whose answer is lost.
async fn credit(ctx: &JobContext, url: &str) -> Result<(), Error> {
    loop {
        let crediting = async {
            let mut connection = PgConnection::connect(url).await?;
            let mut tx = connection.begin().await?;
            let insert =
                sqlx::query("INSERT INTO credits VALUES ($1)").bind(ctx.run_id().to_string());
            insert.execute(&mut *tx).await?;
            ctx.complete_in(&mut tx).await?;
            anyhow::Ok(tx.commit().await?)
        };
        match tokio::time::timeout(Duration::from_secs(3), crediting)
            .await
            .map(|own| own.map_err(anyhow::Error::downcast::<Error>))
        {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(Ok(refusal))) if refusal.kind() == ErrorKind::LeaseLost => return Err(refusal),
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
