//! The JSON of workflows. It is a file format: a field is never renamed or given another meaning.

use scheduler_core::internal::Payload;
use std::error::Error as StdError;
use std::sync::Arc;

use scheduler_core::internal::{
    Micros, Policy, StoredPolicy, is_default, present, to_duration, to_instant, to_micros,
};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::plans::LoadedPlan;
use crate::model::metadata::Metadata;
use crate::model::plan::WorkflowPlan;
use crate::model::run::{Parent, Relation, RunId, RunInfo};
use crate::model::step_info::{StepAction, StepInfo};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredStep {
    name: SmolStr,
    /// Absent if it runs its handler once.
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<StoredAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    may_fail: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallelism: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    policy: StoredPolicy,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Payload>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredAction {
    ForEach(SmolStr),
    Broadcast,
    Job(SmolStr),
    Sleep(Micros),
    Signal,
}

/// A workflow's run, but for its id.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRunInfo {
    pub job: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger_id: Option<SmolStr>,
    scheduled: Micros,
    /// The run and the step that it is nested in.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<(RunId, SmolStr)>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) previous_slot: Option<Micros>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_middleware: bool,
    /// It is a broadcast job's, whose one step has that job's code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) broadcast: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Payload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) metadata: Metadata,
    pub(super) steps: Vec<StoredStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) enqueued: Option<IdKind>,
}

/// What an item's row has in place of a definition.
#[derive(Serialize, Deserialize)]
pub(crate) struct ItemDefinition {
    /// How many its step has.
    pub items: usize,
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
        let StepInfo { name, action, handler, after, may_fail, parallelism, policy, data } =
            step.clone();
        let action = match action {
            StepAction::Handler => None,
            StepAction::ForEach(step) => Some(StoredAction::ForEach(step)),
            StepAction::Broadcast => Some(StoredAction::Broadcast),
            StepAction::Job(job) => Some(StoredAction::Job(job)),
            StepAction::Sleep(length) => Some(StoredAction::Sleep(to_micros(length))),
            StepAction::Signal => Some(StoredAction::Signal),
        };
        Self { name, action, handler, after, may_fail, parallelism, policy: (&policy).into(), data }
    }
}

impl StoredStep {
    pub fn read_all(stored: Vec<Self>) -> Result<Vec<StepInfo>, Box<dyn StdError>> {
        let read = |Self { name, action, handler, after, may_fail, parallelism, policy, data }| {
            let action = match action {
                None => StepAction::Handler,
                Some(StoredAction::ForEach(step)) => StepAction::ForEach(step),
                Some(StoredAction::Broadcast) => StepAction::Broadcast,
                Some(StoredAction::Job(job)) => StepAction::Job(job),
                Some(StoredAction::Sleep(length)) => StepAction::Sleep(to_duration(length)),
                Some(StoredAction::Signal) => StepAction::Signal,
            };
            let policy = policy.try_into()?;
            Ok(StepInfo { name, action, handler, after, may_fail, parallelism, policy, data })
        };
        stored.into_iter().map(read).collect()
    }
}

impl From<&RunInfo> for StoredRunInfo {
    fn from(run: &RunInfo) -> Self {
        let scheduled = run.scheduled_at.timestamp_micros();
        let parent = run.nested_in().map(|(run, step)| (run, step.into()));
        Self { job: run.job_id.clone(), trigger_id: run.trigger_id.clone(), scheduled, parent }
    }
}

impl StoredRunInfo {
    pub fn read(self, id: RunId) -> RunInfo {
        let Self { job, trigger_id, scheduled, parent } = self;
        let parent = parent.map(|(run, step)| Parent::new(run, step, Relation::Nested));
        RunInfo { id, job_id: job, trigger_id, scheduled_at: to_instant(scheduled), parent }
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
            previous_slot: self.previous_slot,
            data: self.data,
            metadata: self.metadata,
        };
        let Self { has_middleware: is_held, broadcast: is_broadcast, enqueued, .. } = self;
        Ok(LoadedPlan { plan: Arc::new(plan), is_held, is_broadcast, enqueued })
    }
}
