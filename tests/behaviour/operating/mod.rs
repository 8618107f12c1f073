//! What someone who is on call does: hears of a failure, looks into it, and runs things again.

mod alerts;
mod attempts;
mod backfill;
mod cancel;
mod filters;
mod logs;
mod retry;
mod trigger_pauses;

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{
    Data, ErrorKind, Job, JobContext, Outcome, OutcomeKind, RunFilter, RunId, State, Step,
};

use crate::enqueue::support::*;
use crate::workflows::support::node;

/// With the handlers of enqueued runs, and a history.
async fn rig() -> Rig {
    Rig::with(MIDNIGHT, |builder| handlers(builder).keep_history()).await
}

fn all() -> RunFilter {
    RunFilter::new()
}

impl Rig {
    /// Enqueues the job, and returns its run's id once that has ended.
    async fn ended(&self, job: Job) -> RunId {
        self.submit(job).await.await.info().run_id()
    }
}
