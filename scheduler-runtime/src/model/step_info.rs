//! A workflow's steps without their code.

use scheduler_core::internal::Payload;
use std::fmt;
use std::sync::Arc;

use scheduler_core::internal::{Graph, Policy, StepShape};
use smol_str::SmolStr;

pub(crate) type Steps = Arc<Vec<StepInfo>>;

/// A step as it was defined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepInfo {
    pub(crate) name: SmolStr,
    pub(crate) handler: Option<SmolStr>,
    pub(crate) after: Vec<SmolStr>,
    pub(crate) may_fail: bool,
    pub(crate) policy: Policy,
    pub(crate) data: Option<Payload>,
}

impl StepInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its handler, if it was made with [`Step::for_handler`](crate::Step::for_handler).
    pub fn handler(&self) -> Option<&str> {
        self.handler.as_deref()
    }

    /// The steps that it waits for.
    pub fn after(&self) -> impl Iterator<Item = &str> {
        self.after.iter().map(SmolStr::as_str)
    }

    /// Whether the workflow goes on if it fails.
    pub fn allows_failure(&self) -> bool {
        self.may_fail
    }

    pub(crate) fn fault(&self, why: impl fmt::Display) -> String {
        format!("step {:?}: {why}", self.name)
    }

    pub(crate) fn graph_of<'a>(
        steps: impl Iterator<Item = &'a Self>,
    ) -> Result<Graph, Vec<String>> {
        let shape = |step: &'a Self| StepShape {
            name: &step.name,
            after: step.after().collect(),
            may_fail: step.may_fail,
        };
        Graph::new(&Vec::from_iter(steps.map(shape)))
    }
}
