//! What one run of a workflow began with, and keeps to its end.

use scheduler_core::internal::Payload;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use scheduler_core::Zone;
use scheduler_core::internal::{Graph, Micros, Policy, merge_data};
use smol_str::SmolStr;

use super::metadata::Metadata;
use super::run::{FinishedRun, RunId, RunInfo};
use super::settings::Settings;
use super::step_info::Steps;

/// The second half of every step's run id.
pub(crate) const STEP_RUN: u64 = 1;

pub(crate) struct WorkflowPlan {
    pub run: RunInfo,
    pub graph: Arc<Graph>,
    pub steps: Steps,
    pub group: Option<SmolStr>,
    /// The job's, from which the steps take their recovery, limits and priority.
    pub policy: Policy,
    /// That of the trigger that fired, unless it is the default.
    pub zone: Option<Zone>,
    /// The job's, with the trigger's or the request's laid over it.
    pub data: Option<Payload>,
    pub metadata: Metadata,
}

/// What makes a run a step.
pub(crate) struct StepRole {
    pub info: RunInfo,
    pub position: usize,
    /// A stored step has it only on the node that runs it.
    pub plan: Option<Arc<WorkflowPlan>>,
    /// The branches that this attempt has chosen.
    pub chosen: Mutex<Option<Vec<usize>>>,
    pub started: OnceLock<Micros>,
}

/// A step that was released, and has ended.
#[derive(Clone)]
pub(crate) struct StepEnd {
    pub run: FinishedRun,
    pub node: Option<SmolStr>,
}

impl RunId {
    /// The id of this run's step. It is the same in every release: SplitMix64's finalizer.
    pub(crate) fn of_step(self, position: usize) -> Self {
        let mix = |hash: u64, word: u64| {
            let hash = (hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
            let hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            hash ^ hash >> 31
        };
        Self {
            job: [self.job, self.number, position as u64].into_iter().fold(0, mix),
            number: STEP_RUN,
        }
    }
}

impl RunInfo {
    pub(crate) fn of_step(&self, position: usize, name: SmolStr) -> Self {
        Self {
            id: self.id.of_step(position),
            step: Some(Arc::new((name, self.id))),
            ..self.clone()
        }
    }
}

impl StepRole {
    pub fn new(info: RunInfo, position: usize, plan: Option<Arc<WorkflowPlan>>) -> Arc<Self> {
        Arc::new(Self { info, position, plan, chosen: Mutex::default(), started: OnceLock::new() })
    }
}

impl PartialEq for StepRole {
    fn eq(&self, other: &Self) -> bool {
        self.info == other.info
    }
}

impl WorkflowPlan {
    pub fn step_info(&self, position: usize) -> RunInfo {
        self.run.of_step(position, self.steps[position].name.clone())
    }

    pub fn policy_of(&self, position: usize) -> Policy {
        let (own, workflow) = (&self.steps[position].policy, &self.policy);
        Policy {
            recovery: workflow.recovery,
            priority: if own.priority == 0 { workflow.priority } else { own.priority },
            limits: own.limits.over(&workflow.limits),
            ..*own
        }
    }

    /// A step's settings, but for its data.
    pub fn settings(self: &Arc<Self>, position: usize) -> Settings {
        Settings {
            group: self.group.clone(),
            policy: self.policy_of(position),
            metadata: self.metadata.clone(),
            step: Some(StepRole::new(self.step_info(position), position, Some(Arc::clone(self)))),
            ..Settings::or_default(&None).clone()
        }
    }

    pub fn data_for(&self, position: usize) -> Option<Payload> {
        match (&self.data, &self.steps[position].data) {
            (Some(base), Some(over)) => {
                Some(merge_data(Some(&base.decoded()), Some(&over.decoded())).into_owned().into())
            }
            (base, over) => base.clone().or(over.clone()),
        }
    }
}
