//! Named handlers, since a store can't enqueue a closure, and short ways to look at a run.

use scheduler_runtime::{
    CancelReason, Data, Job, JobContext, Outcome, PendingRunFilter, Run, RunHandle, RunId,
    RunRecord, RunState, RunStatus, SchedulerBuilder, State, WaitsFor,
};
use tokio::time::sleep;

pub use crate::rig::*;

pub const REQUESTED: Outcome = Outcome::Cancelled(CancelReason::Requested);

/// Lasts some seconds, fails with "no" the first few times, and leaves its job's id as its output.
async fn work(
    ctx: JobContext,
    State(log): State<Log>,
    Data((seconds, failures)): Data<(f64, usize)>,
) -> anyhow::Result<()> {
    let earlier = log.note(&ctx);
    if seconds > 0.0 {
        sleep(secs(seconds)).await;
    }
    anyhow::ensure!(earlier >= failures, "no");
    ctx.set_output(ctx.job_id());
    Ok(())
}

async fn hang(ctx: JobContext, State(log): State<Log>) -> anyhow::Result<()> {
    log.note(&ctx);
    Err(ctx.cancelled().await.into())
}

/// "other" does the same as "work".
pub fn handlers(builder: SchedulerBuilder) -> SchedulerBuilder {
    builder.handler("work", work).handler("other", work).handler("hang", hang)
}

pub async fn rig() -> Rig {
    Rig::with(MIDNIGHT, handlers).await
}

/// With room for this many runs at once.
pub async fn narrow(runs: usize) -> Rig {
    Rig::with(MIDNIGHT, |builder| handlers(builder).max_concurrent_runs(runs)).await
}

pub fn task(id: &str, seconds: f64) -> Job {
    flaky(id, seconds, 0)
}

pub fn flaky(id: &str, seconds: f64, failures: usize) -> Job {
    Job::for_handler(id, "work").data((seconds, failures))
}

/// Lasts until it is cancelled.
pub fn hanging(id: &str) -> Job {
    Job::for_handler(id, "hang")
}

impl Rig {
    pub async fn submit(&self, job: Job) -> RunHandle {
        self.enqueue(job).await.unwrap()
    }

    pub async fn status_of(&self, run: RunId) -> RunStatus {
        match self.find_run(run).await.unwrap() {
            Some(Run::Pending(status)) => status,
            other => panic!("{other:?}"),
        }
    }

    pub async fn standing(&self, run: RunId) -> (RunState, Option<WaitsFor>) {
        let status = self.status_of(run).await;
        (status.state(), status.waits_for())
    }

    pub async fn record(&self, run: RunId) -> RunRecord {
        match self.find_run(run).await.unwrap() {
            Some(Run::Ended(record)) => record,
            other => panic!("{other:?}"),
        }
    }

    /// The job ids of a page of pending runs, or the names of those that are steps.
    pub async fn pending(&self, filter: PendingRunFilter) -> Vec<String> {
        let name = |run: RunStatus| run.info().step().unwrap_or(run.info().job_id()).to_owned();
        self.pending_runs(filter).await.unwrap().into_iter().map(name).collect()
    }
}
