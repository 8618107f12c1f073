//! The JSON of workflows. It is a file format: a field is never renamed or given another meaning.

use scheduler_core::internal::Payload;
use std::error::Error as StdError;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Policy, StoredPolicy, is_default, present, to_instant};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::plans::LoadedPlan;
use crate::model::metadata::Metadata;
use crate::model::plan::WorkflowPlan;
use crate::model::run::{RunId, RunInfo};
use crate::model::step_info::StepInfo;

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredStep {
    name: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    may_fail: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    policy: StoredPolicy,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Payload>,
}

/// A workflow's run, but for its id.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRunInfo {
    pub job: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger_id: Option<SmolStr>,
    scheduled: Micros,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredWorkflowPlan {
    pub(super) run: StoredRunInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) group: Option<SmolStr>,
    /// The job's, of which the steps take `recovery`, `priority` and `limits`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) policy: StoredPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) zone: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_middleware: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Payload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) metadata: Metadata,
    pub(super) steps: Vec<StoredStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) enqueued: Option<IdKind>,
}

/// How an enqueued run came by its id.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IdKind {
    Given,
    MadeUp,
}

impl From<&StepInfo> for StoredStep {
    fn from(step: &StepInfo) -> Self {
        let StepInfo { name, handler, after, may_fail, policy, data } = step.clone();
        Self { name, handler, after, may_fail, policy: (&policy).into(), data }
    }
}

impl StoredStep {
    pub fn read_all(stored: Vec<Self>) -> Result<Vec<StepInfo>, Box<dyn StdError>> {
        let read = |Self { name, handler, after, may_fail, policy, data }| {
            Ok(StepInfo { name, handler, after, may_fail, policy: policy.try_into()?, data })
        };
        stored.into_iter().map(read).collect()
    }
}

impl From<&RunInfo> for StoredRunInfo {
    fn from(run: &RunInfo) -> Self {
        let scheduled = run.scheduled_at.timestamp_micros();
        Self { job: run.job_id.clone(), trigger_id: run.trigger_id.clone(), scheduled }
    }
}

impl StoredRunInfo {
    pub fn read(self, id: RunId) -> RunInfo {
        let Self { job, trigger_id, scheduled } = self;
        RunInfo { id, job_id: job, trigger_id, scheduled_at: to_instant(scheduled), step: None }
    }
}

impl StoredWorkflowPlan {
    pub(super) fn read(self, run: RunId) -> Result<LoadedPlan, Box<dyn StdError>> {
        let (steps, policy) = (StoredStep::read_all(self.steps)?, Policy::try_from(self.policy)?);
        let plan = WorkflowPlan {
            run: self.run.read(run),
            graph: Arc::new(StepInfo::graph_of(steps.iter()).map_err(|faults| faults.join("; "))?),
            steps: Arc::new(steps),
            group: self.group,
            policy,
            zone: self.zone.and_then(|name| name.parse().ok()),
            data: self.data,
            metadata: self.metadata,
        };
        let Self { has_middleware, enqueued, .. } = self;
        Ok(LoadedPlan { plan: Arc::new(plan), has_middleware, enqueued })
    }
}
