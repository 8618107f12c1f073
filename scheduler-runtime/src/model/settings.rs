//! What defines a job besides its id, its code and its triggers.

use scheduler_core::internal::Payload;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::Scope;
use scheduler_core::internal::{LimitKeys, Micros, Policy};
use smol_str::SmolStr;

use super::metadata::Metadata;
use super::plan::StepRole;
use super::source_object::Origin;
use super::step_info::{StepInfo, Steps};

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

impl Settings {
    /// Steps that fail together share a job and a slot, so their jitter is seeded by their names.
    pub fn retry_delay(&self, attempt: u32, job: &str, slot: Micros) -> Option<Duration> {
        let step = self.step.as_ref().and_then(|role| role.info.step());
        self.policy.retry_delay(attempt, step.unwrap_or(job), slot)
    }

    /// The limits that its runs take. A workflow's are taken by its steps.
    #[inline]
    pub fn limits(&self) -> &LimitKeys {
        static NONE: LimitKeys = LimitKeys::NONE;
        if self.steps.is_some() { &NONE } else { &self.policy.limits }
    }

    /// Empty unless it is a workflow.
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
