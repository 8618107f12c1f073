//! The JSON of workflows. It is a file format: a field is never renamed or given another meaning.

use std::error::Error as StdError;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Policy, PolicyForm, is_default, present, to_instant};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::plans::StoredPlan;
use super::steps::StepId;
use crate::handler::step::StepInfo;
use crate::model::plan::{Plan, StepRole};
use crate::model::run::{RunId, RunInfo};

#[derive(Serialize, Deserialize)]
pub(in crate::backend::store) struct StepForm {
    name: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    may_fail: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    policy: PolicyForm,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Arc<Value>>,
}

/// A workflow's run, but for its id.
#[derive(Serialize, Deserialize)]
pub(super) struct RunInfoForm {
    pub job: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger_id: Option<SmolStr>,
    scheduled: Micros,
}

/// What makes a job a step.
#[derive(Serialize, Deserialize)]
pub(in crate::backend::store) struct RoleForm {
    name: SmolStr,
    of: RunInfoForm,
}

#[derive(Serialize, Deserialize)]
pub(in crate::backend::store) struct PlanForm {
    pub(super) run: RunInfoForm,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) group: Option<SmolStr>,
    /// The job's, of which the steps take `recovery`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) policy: PolicyForm,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_middleware: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Arc<Value>>,
    pub(super) steps: Vec<StepForm>,
}

impl From<&StepInfo> for StepForm {
    fn from(step: &StepInfo) -> Self {
        let StepInfo { name, handler, after, may_fail, policy, data } = step.clone();
        Self { name, handler, after, may_fail, policy: (&policy).into(), data }
    }
}

impl StepForm {
    pub fn read_all(forms: Vec<Self>) -> Result<Vec<StepInfo>, Box<dyn StdError>> {
        let read = |Self { name, handler, after, may_fail, policy, data }| {
            Ok(StepInfo { name, handler, after, may_fail, policy: policy.try_into()?, data })
        };
        forms.into_iter().map(read).collect()
    }
}

impl From<&RunInfo> for RunInfoForm {
    fn from(run: &RunInfo) -> Self {
        let scheduled = run.scheduled_at.timestamp_micros();
        Self { job: run.job_id.clone(), trigger_id: run.trigger_id.clone(), scheduled }
    }
}

impl RunInfoForm {
    fn read(self, id: RunId) -> RunInfo {
        let Self { job, trigger_id, scheduled } = self;
        RunInfo { id, job_id: job, trigger_id, scheduled_at: to_instant(scheduled), step: None }
    }
}

impl From<&StepRole> for RoleForm {
    fn from(role: &StepRole) -> Self {
        Self { name: role.info.step().unwrap_or_default().into(), of: (&role.info).into() }
    }
}

impl RoleForm {
    pub fn read(self, StepId { run, step }: StepId) -> Arc<StepRole> {
        StepRole::new(self.of.read(run).of_step(step, self.name), step, None)
    }
}

impl PlanForm {
    pub(super) fn read(self, run: RunId) -> Result<StoredPlan, Box<dyn StdError>> {
        let steps = StepForm::read_all(self.steps)?;
        let plan = Plan {
            run: self.run.read(run),
            graph: Arc::new(StepInfo::graph_of(steps.iter()).map_err(|faults| faults.join("; "))?),
            steps: Arc::new(steps),
            group: self.group,
            recovery: Policy::try_from(self.policy)?.recovery,
            data: self.data,
        };
        Ok(StoredPlan { plan: Arc::new(plan), has_middleware: self.has_middleware })
    }
}
