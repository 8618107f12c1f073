//! The jobs, and what their runs do.

use scheduler_runtime::{
    CancellationToken, Data, Error, Job, JobContext, Outcome, Recovery, State, Trigger, blocking,
};
use scheduler_store_tests::protocol::{Ending, Fact, Manner, Plan, Run, Slot, Verdict, When, Work};
use tokio::runtime::Handle;

use crate::log::Log;

pub const ON_TASK: &str = "on-task";
pub const ON_THREAD: &str = "on-thread";

#[derive(Clone)]
pub struct Bench {
    pub log: Log,
    /// Runs wait for this before they succeed.
    pub released: CancellationToken,
}

/// A job that only the nodes that declare it can run.
pub fn declared(plan: &Plan) -> Result<Job, Error> {
    match plan.work.manner {
        Manner::Blocking => fill(Job::new(&plan.id, blocking(on_thread)), plan),
        Manner::Polite | Manner::Deaf => fill(Job::new(&plan.id, on_task), plan),
    }
}

/// A job that any node with the handlers can run.
pub fn added(plan: &Plan) -> Result<Job, Error> {
    let handler = if plan.work.manner == Manner::Blocking { ON_THREAD } else { ON_TASK };
    fill(Job::for_handler(&plan.id, handler), plan)
}

fn fill(job: Job, plan: &Plan) -> Result<Job, Error> {
    let recovery = if plan.abandons { Recovery::Abandon } else { Recovery::Rerun };
    let mut job = job.data(&plan.work).retries(plan.retries).recovery(recovery);
    if let Some(backoff) = plan.backoff {
        job = job.backoff(backoff);
    }
    for when in &plan.triggers {
        job = job.trigger(match when {
            When::At(time) => Trigger::at(*time),
            When::Rate(period) => Trigger::fixed_rate(*period),
            When::Cron { expression, max_runs: None } => Trigger::cron(expression.parse()?),
            When::Cron { expression, max_runs: Some(runs) } => {
                Trigger::cron(expression.parse()?).max_runs(*runs)
            }
        });
    }
    Ok(job)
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

pub fn on_thread(ctx: JobContext, bench: State<Bench>, work: Data<Work>) -> anyhow::Result<()> {
    Handle::current().block_on(on_task(ctx, bench, work))
}

pub async fn on_task(
    ctx: JobContext,
    State(Bench { log, released }): State<Bench>,
    Data(work): Data<Work>,
) -> anyhow::Result<()> {
    let (fence, attempt) = (ctx.fence(), ctx.attempt());
    let (job, trigger) = (ctx.job_id().into(), ctx.trigger_id().map(Into::into));
    let slot = Slot { job, trigger, time: ctx.scheduled_at() };
    let run = Run { id: ctx.run_id().to_string(), slot };
    log.write(Fact::Start { run, fence, attempt, note: work.note.clone() });
    let going = Going { log, fence, ending: Ending::Dropped };

    let fails = attempt <= work.failures;
    let working = async {
        if !fails {
            released.cancelled().await;
        }
        tokio::time::sleep(work.length).await;
    };
    tokio::select! {
        () = working => {}
        why = ctx.cancelled(), if work.manner == Manner::Polite => {
            going.end(Ending::Cancelled(Verdict::of(&Outcome::Cancelled(why.reason()))));
            return Err(why.into());
        }
    }
    if fails {
        going.end(Ending::Failed);
        anyhow::bail!("{fence}");
    }
    if let Some(note) = work.next_note.clone() {
        ctx.save_data(Work { note, ..work })?;
    }
    ctx.set_output(fence);
    going.end(Ending::Succeeded);
    Ok(())
}
