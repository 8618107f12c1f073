//! Finding runs in memory.

use super::engine::Engine;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::pending::{PendingRunFilter, Run};
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::model::status::RunStatus;

impl Engine {
    pub fn enqueue(&self, _: Vec<Job>) -> Result<Vec<RunHandle>, Error> {
        Err(Error::invalid("memory can't hold enqueued runs"))
    }

    pub fn find_run(&self, _: RunId) -> Result<Option<Run>, Error> {
        Ok(None)
    }

    pub async fn wait_for(&self, _: RunId) -> Result<Option<FinishedRun>, Error> {
        Ok(None)
    }

    pub async fn pending_runs(
        &self,
        _: &PendingRunFilter,
        _: usize,
    ) -> Result<Vec<RunStatus>, Error> {
        Ok(Vec::new())
    }
}
