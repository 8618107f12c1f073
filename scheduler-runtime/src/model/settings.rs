//! What defines a job besides its id, its code and its triggers.

use scheduler_core::internal::Payload;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::Scope;
use scheduler_core::internal::{LimitKeys, Micros, Policy};
use smol_str::SmolStr;

use super::metadata::Metadata;
use super::plan::StepRole;
use super::run::RunInfo;
use super::source_object::Origin;
use super::step_info::{StepAction, StepInfo, Steps};

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub group: Option<SmolStr>,
    pub scope: Scope,
    pub policy: Policy,
    pub data: Option<Payload>,
    pub metadata: Metadata,
    pub origin: Option<Arc<Origin>>,
    /// Present in a workflow.
    pub steps: Option<Steps>,
    /// Present in a step.
    pub step: Option<Arc<StepRole>>,
}

/// The name of the one step that a broadcast job's run has.
const BROADCAST_STEP: &str = "broadcast";

impl Settings {
    /// Whether its runs only wait for their steps, as those of a broadcast do too.
    #[inline]
    pub fn is_workflow(&self) -> bool {
        self.steps.is_some() || self.is_broadcast()
    }

    #[inline]
    pub fn is_broadcast(&self) -> bool {
        self.scope == Scope::Broadcast
    }

    /// The steps of a run that begins now. `handler` is the job's.
    pub fn steps_for_run(&self, handler: Option<&SmolStr>) -> Steps {
        self.steps.clone().unwrap_or_else(|| {
            let Policy { timeout, retries, backoff, max_backoff, .. } = self.policy;
            let policy = Policy { timeout, retries, backoff, max_backoff, ..Policy::DEFAULT };
            let step = StepInfo::new(BROADCAST_STEP, StepAction::Broadcast, handler.cloned());
            Arc::new(vec![StepInfo { policy, ..step }])
        })
    }

    pub fn check_steps(&self, job: &str) -> Result<(), String> {
        if self.steps.is_some() && self.is_broadcast() {
            return Err(
                "a workflow can't be a broadcast; use `Step::broadcast` on its steps".into()
            );
        }
        match self.step_list().iter().find(|step| step.job() == Some(job)) {
            Some(step) => Err(step.fault("a job can't nest itself")),
            None => Ok(()),
        }
    }

    /// That of each attempt. A broadcast's applies to its copies.
    #[inline]
    pub fn timeout(&self) -> Option<Duration> {
        self.policy.timeout.filter(|_| !self.is_broadcast())
    }

    /// Steps and items that fail together share a job and a slot, so their jitter is seeded by their names
    /// and positions. A broadcast's retries apply to its copies.
    pub fn retry_delay(&self, attempt: u32, job: &str, slot: Micros) -> Option<Duration> {
        let info = self.step.as_ref().map(|role| &role.info);
        let (name, index) = (info.and_then(RunInfo::step), info.and_then(RunInfo::item_index));
        let slot = slot.wrapping_add((index.unwrap_or(0) as Micros) << 32);
        self.policy.retry_delay(attempt, name.unwrap_or(job), slot).filter(|_| !self.is_broadcast())
    }

    /// The limits that its runs take. A workflow's are taken by its steps.
    #[inline]
    pub fn limits(&self) -> &LimitKeys {
        static NONE: LimitKeys = LimitKeys::NONE;
        if self.is_workflow() { &NONE } else { &self.policy.limits }
    }

    /// The steps that it was given.
    pub fn step_list(&self) -> &[StepInfo] {
        self.steps.as_ref().map_or(&[], |steps| steps)
    }

    /// The limits that it and its steps name.
    pub fn limit_names(&self) -> impl Iterator<Item = &SmolStr> {
        let steps = self.step_list().iter().map(|step| &step.policy);
        steps.chain([&self.policy]).flat_map(|policy| policy.limits.iter()).map(|own| &own.limit)
    }

    #[inline]
    pub fn or_default(settings: &Option<Arc<Self>>) -> &Self {
        static DEFAULT: Settings = Settings {
            group: None,
            scope: Scope::Cluster,
            policy: Policy::DEFAULT,
            data: None,
            metadata: Metadata::NONE,
            origin: None,
            steps: None,
            step: None,
        };
        settings.as_deref().unwrap_or(&DEFAULT)
    }
}
