//! Runs that haven't ended.

use scheduler_runtime::{PendingRunPage, RunId, RunState, RunStatus, WaitsFor};
use serde::Serialize;

use super::ActiveRun;

#[derive(Debug, Serialize)]
pub struct PendingRun {
    #[serde(flatten)]
    pub run: ActiveRun,
    pub waits_for: Option<&'static str>,
    pub limit: Option<String>,
    pub limit_key: Option<String>,
    pub handler: Option<String>,
    pub step: Option<String>,
    pub workflow_run_id: Option<RunId>,
}

#[derive(Debug, Serialize)]
pub struct PendingRunList {
    pub runs: Vec<PendingRun>,
    pub next: Option<RunId>,
}

pub(super) fn waits_for(run: &RunStatus) -> Option<&'static str> {
    let cause = run.waits_for().map(|cause| match cause {
        WaitsFor::Time => "time",
        WaitsFor::Job => "job",
        WaitsFor::Resume => "resume",
        WaitsFor::Capacity => "capacity",
        WaitsFor::Limit => "limit",
        WaitsFor::Signal => "signal",
        WaitsFor::Children => "children",
        _ => "other",
    });
    cause.or((run.state() == RunState::NodeLost).then_some("recovery"))
}

impl From<&RunStatus> for PendingRun {
    fn from(run: &RunStatus) -> Self {
        Self {
            run: run.into(),
            waits_for: waits_for(run),
            limit: run.limit().map(Into::into),
            limit_key: run.limit_key().map(Into::into),
            handler: run.handler().map(Into::into),
            step: run.info().step().map(Into::into),
            workflow_run_id: run.info().workflow_run_id(),
        }
    }
}

impl From<&PendingRunPage> for PendingRunList {
    fn from(page: &PendingRunPage) -> Self {
        let next = page.next_page().and(page.runs().last()).map(|last| last.info().run_id());
        Self { runs: page.runs().iter().map(Into::into).collect(), next }
    }
}
