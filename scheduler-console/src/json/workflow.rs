use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{Error, RunId, Scheduler, StepInfo, StepRun, StepState};
use serde::Serialize;
use serde_json::Value;

use super::{ActiveRun, OutcomeView, RunRef, has_job};

#[derive(Debug, Serialize)]
pub struct StepView {
    pub name: String,
    pub handler: Option<String>,
    pub after: Vec<String>,
    pub allow_failure: bool,
}

#[derive(Debug, Serialize)]
pub struct StepRunView {
    #[serde(flatten)]
    pub step: StepView,
    pub run_id: RunId,
    pub state: &'static str,
    pub outcome: Option<OutcomeView>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub attempts: u32,
    pub node: Option<String>,
    pub output: Option<Value>,
    pub active_run: Option<ActiveRun>,
}

#[derive(Debug, Serialize)]
pub struct WorkflowRunView {
    #[serde(flatten)]
    pub info: RunRef,
    pub has_job: bool,
    pub started_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub outcome: Option<OutcomeView>,
    pub steps: Vec<StepRunView>,
}

impl From<&StepInfo> for StepView {
    fn from(step: &StepInfo) -> Self {
        Self {
            name: step.name().into(),
            handler: step.handler().map(Into::into),
            after: step.after().map(Into::into).collect(),
            allow_failure: step.allows_failure(),
        }
    }
}

impl From<&StepRun> for StepRunView {
    fn from(step: &StepRun) -> Self {
        Self {
            step: step.definition().into(),
            run_id: step.run_id(),
            state: match step.state() {
                StepState::Waiting => "waiting",
                StepState::Running => "running",
                StepState::Ended(_) => "ended",
                _ => "pending",
            },
            outcome: step.outcome().map(Into::into),
            started_at: step.started_at(),
            ended_at: step.ended_at(),
            attempts: step.attempts(),
            node: step.node().map(Into::into),
            output: step.output().cloned(),
            active_run: step.status().map(Into::into),
        }
    }
}

impl WorkflowRunView {
    pub async fn find(scheduler: &Scheduler, id: RunId) -> Result<Option<Self>, Error> {
        let Some(run) = scheduler.workflow_run(id).await? else { return Ok(None) };
        Ok(Some(Self {
            info: run.info().into(),
            has_job: has_job(scheduler, run.info()).await?,
            started_at: run.started_at(),
            ended_at: run.ended_at(),
            outcome: run.outcome().map(Into::into),
            steps: run.steps().iter().map(Into::into).collect(),
        }))
    }
}
