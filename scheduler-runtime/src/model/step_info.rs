//! A workflow's steps without their code.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{Graph, Payload, Policy, StepShape};
use smol_str::SmolStr;

pub(crate) type Steps = Arc<Vec<StepInfo>>;

/// How many of a fan-out's items are queued or going at once, unless it says otherwise.
const DEFAULT_PARALLELISM: u32 = 4096;

/// A step as it was defined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepInfo {
    pub(crate) name: SmolStr,
    pub(crate) action: StepAction,
    pub(crate) handler: Option<SmolStr>,
    pub(crate) after: Vec<SmolStr>,
    pub(crate) may_fail: bool,
    pub(crate) parallelism: Option<u32>,
    pub(crate) policy: Policy,
    pub(crate) data: Option<Payload>,
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StepKind {
    /// It runs its handler once.
    Handler,
    /// It runs its handler [for each item](crate::Step::for_each) of a list.
    ForEach,
    /// It runs its handler [on every node](crate::Step::broadcast).
    Broadcast,
    /// It runs [another job](crate::Step::for_job).
    Job,
    /// It [sleeps](crate::Step::sleep).
    Sleep,
    /// It waits for a [signal](crate::Step::signal).
    Signal,
}

/// A [`StepKind`] with its argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StepAction {
    Handler,
    /// The name of the step that lists its items.
    ForEach(SmolStr),
    Broadcast,
    Job(SmolStr),
    Sleep(Duration),
    Signal,
}

impl StepInfo {
    pub(crate) fn new(name: &str, action: StepAction, handler: Option<SmolStr>) -> Self {
        let (name, policy) = (name.into(), Policy::DEFAULT);
        let (after, may_fail, parallelism, data) = Default::default();
        Self { name, action, handler, after, may_fail, parallelism, policy, data }
    }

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

    /// What it does.
    pub fn kind(&self) -> StepKind {
        match self.action {
            StepAction::Handler => StepKind::Handler,
            StepAction::ForEach(_) => StepKind::ForEach,
            StepAction::Broadcast => StepKind::Broadcast,
            StepAction::Job(_) => StepKind::Job,
            StepAction::Sleep(_) => StepKind::Sleep,
            StepAction::Signal => StepKind::Signal,
        }
    }

    /// The step that lists its items, if it runs [for each](crate::Step::for_each) of them.
    pub fn for_each(&self) -> Option<&str> {
        if let StepAction::ForEach(source) = &self.action { Some(source) } else { None }
    }

    /// How many of those items may be queued or going at once.
    pub fn parallelism(&self) -> Option<u32> {
        self.for_each().map(|_| self.parallelism.unwrap_or(DEFAULT_PARALLELISM))
    }

    /// The id of the job that it runs, if it was made with [`Step::for_job`](crate::Step::for_job).
    pub fn job(&self) -> Option<&str> {
        if let StepAction::Job(job) = &self.action { Some(job) } else { None }
    }

    /// For how long it sleeps, if it was made with [`Step::sleep`](crate::Step::sleep).
    pub fn sleep(&self) -> Option<Duration> {
        if let StepAction::Sleep(length) = self.action { Some(length) } else { None }
    }

    /// Its [timeout](crate::Step::timeout).
    pub fn timeout(&self) -> Option<Duration> {
        self.policy.timeout
    }

    pub(crate) fn has_handler(&self) -> bool {
        self.kind() == StepKind::Handler || self.has_items()
    }

    pub(crate) fn has_closure(&self) -> bool {
        self.has_handler() && self.handler.is_none()
    }

    /// A broadcast's copies count as its items.
    pub(crate) fn has_items(&self) -> bool {
        matches!(self.kind(), StepKind::ForEach | StepKind::Broadcast)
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
