//! Snapshots of a workflow's run.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Mark, Micros, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::fan_out::CopyState;
use super::items::{ItemCounts, ItemRun};
use super::machine::WorkflowMachine;
use crate::model::outcome::Outcome;
use crate::model::plan::StepEnd;
use crate::model::run::{RunId, RunInfo};
use crate::model::status::{RunStatus, WaitsFor};
use crate::model::step_info::StepInfo;

/// One run of a workflow, step by step, as it stood when it was looked up.
#[derive(Clone, Debug)]
pub struct WorkflowRun {
    info: RunInfo,
    started_at: DateTime<Utc>,
    end: Option<(Outcome, DateTime<Utc>)>,
    steps: Vec<StepRun>,
}

/// One step of a [`WorkflowRun`].
#[derive(Clone, Debug)]
pub struct StepRun {
    definition: StepInfo,
    run_id: RunId,
    child: ChildState,
    waits_until: Option<DateTime<Utc>>,
    items: Option<ItemCounts>,
    copies: Vec<ItemRun>,
    nested_run_id: Option<RunId>,
}

/// How far a step or an item has got.
#[derive(Clone, Debug)]
pub(super) struct ChildState {
    pub state: StepState,
    pub activity: Activity,
    pub ended_at: Option<DateTime<Utc>>,
    pub output: Option<Arc<Value>>,
}

/// Where a step stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepState {
    /// A step that it waits for has yet to end.
    Pending,
    /// It is ready, and waits for room or for a node that has its handler. Or it sleeps, or waits for its signal.
    Waiting,
    /// It is going, or is between attempts. Or its items, its copies or its nested job's run have yet to end.
    Running,
    /// It has ended, or has been skipped.
    Ended(Outcome),
}

/// How far a step that was released has got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub started: Option<Micros>,
    pub attempts: u32,
    pub node: Option<SmolStr>,
    pub status: Option<RunStatus>,
}

impl ChildState {
    fn unended(state: StepState, activity: Activity) -> Self {
        Self { state, activity, ended_at: None, output: None }
    }

    fn active(activity: Activity) -> Self {
        Self::unended(activity.started.map_or(StepState::Waiting, |_| StepState::Running), activity)
    }

    pub fn ended(StepEnd { run, node }: StepEnd) -> Self {
        let started = run.started_at.map(|at| at.timestamp_micros());
        let ended_at = run
            .started_at
            .and_then(|at| at.checked_add_signed(chrono::TimeDelta::from_std(run.duration).ok()?));
        let activity = Activity { started, attempts: run.attempts, node, status: None };
        Self { state: StepState::Ended(run.outcome), activity, ended_at, output: run.output }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        if let StepState::Ended(outcome) = &self.state { Some(outcome) } else { None }
    }
}

impl WorkflowRun {
    /// `ended` is asked about each step and copy that ran, by its position and index. `active` is asked about each
    /// that is a run of a handler and hasn't ended, by its run id.
    pub(crate) fn new(
        machine: &WorkflowMachine,
        (started, end): (Micros, Option<(Outcome, Micros)>),
        mut ended: impl FnMut(usize, Option<usize>) -> Option<StepEnd>,
        mut active: impl FnMut(RunId) -> Activity,
    ) -> Self {
        let plan = &machine.plan;
        let describe = |(position, definition): (usize, &StepInfo)| {
            let (run_id, wait) =
                (plan.run.id.of_step(position), machine.waits.steps.get(&position));
            let child = match (machine.mark(position), wait) {
                (Mark::Pending, _) => ChildState::unended(StepState::Pending, Activity::default()),
                (Mark::Active, None) => ChildState::active(active(run_id)),
                (Mark::Active, Some(wait)) => {
                    let has_children = definition.waits_for() == WaitsFor::Children;
                    let state = if has_children { StepState::Running } else { StepState::Waiting };
                    let (started, status) =
                        (Some(wait.started), Some(machine.wait_status(position)));
                    let attempts = wait.job.attempts.max(1);
                    ChildState::unended(state, Activity { started, attempts, node: None, status })
                }
                _ => {
                    let skipped = || StepEnd { run: machine.skipped(position), node: None };
                    ChildState::ended(ended(position, None).unwrap_or_else(skipped))
                }
            };
            let copies = wait.iter().flat_map(|wait| wait.items.copies.iter().enumerate());
            let copies = copies.map(|(index, copy)| {
                let run_id = run_id.of_item(index);
                let end = (copy.state != CopyState::Active).then(|| ended(position, Some(index)));
                let mut child = match end.flatten() {
                    Some(end) => ChildState::ended(end),
                    None => ChildState::active(active(run_id)),
                };
                child.activity.node.clone_from(&copy.name);
                ItemRun { index, run_id, child, data: None }
            });
            StepRun {
                definition: definition.clone(),
                run_id,
                child,
                waits_until: wait.and_then(|wait| wait.until).map(to_instant),
                items: wait.filter(|_| definition.has_items()).map(|wait| wait.items.counts()),
                copies: copies.collect(),
                nested_run_id: wait.and_then(|wait| wait.job.run),
            }
        };
        Self {
            info: plan.run.clone(),
            started_at: to_instant(started),
            end: end.map(|(outcome, at)| (outcome, to_instant(at))),
            steps: plan.steps.iter().enumerate().map(describe).collect(),
        }
    }

    /// Which run it is.
    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// When it first started.
    pub fn started_at(&self) -> DateTime<Utc> {
        self.started_at
    }

    /// When it ended, unless it is going or is to be retried.
    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        self.end.as_ref().map(|(_, at)| *at)
    }

    /// How it ended, unless it is going or is to be retried.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.end.as_ref().map(|(outcome, _)| outcome)
    }

    /// Its steps, in the order in which they were given.
    pub fn steps(&self) -> &[StepRun] {
        &self.steps
    }

    /// The step with this name.
    pub fn step(&self, name: &str) -> Option<&StepRun> {
        self.steps.iter().find(|step| step.name() == name)
    }
}

impl StepRun {
    /// The step's name.
    pub fn name(&self) -> &str {
        self.definition.name()
    }

    /// The step as it was defined when the run began.
    pub fn definition(&self) -> &StepInfo {
        &self.definition
    }

    /// The step's own run id, which is the same on every attempt and retry.
    /// [`Scheduler::cancel`](crate::Scheduler::cancel) takes it, and the step then counts as failed.
    pub fn run_id(&self) -> RunId {
        self.run_id
    }

    /// Where it stands.
    pub fn state(&self) -> &StepState {
        &self.child.state
    }

    /// While it is [running](StepState::Running), its attempt, last error and next attempt. A step that only
    /// waits says [what for](RunStatus::waits_for).
    pub fn status(&self) -> Option<&RunStatus> {
        self.child.activity.status.as_ref()
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.child.outcome()
    }

    /// When it started, if it has.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.child.activity.started.map(to_instant)
    }

    /// When it ended, if it started and has ended.
    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        self.child.ended_at
    }

    /// How many attempts it has begun.
    pub fn attempts(&self) -> u32 {
        self.child.activity.attempts
    }

    /// With a store, the name of the node that has it or that ended it.
    pub fn node(&self) -> Option<&str> {
        self.child.activity.node.as_deref()
    }

    /// What it passed to [`JobContext::set_output`](crate::JobContext::set_output), once it has ended. For
    /// other kinds of step it is the signal's value, the nested run's output, or the list of the items' outputs.
    /// That list is here only if every item has succeeded, and it has 1,000 entries and 1 MiB at most.
    /// [`Scheduler::items`](crate::Scheduler::items) has any other.
    pub fn output(&self) -> Option<&Value> {
        self.child.output.as_deref()
    }

    /// When its sleep ends, or its wait for a signal or a nested run times out.
    pub fn waits_until(&self) -> Option<DateTime<Utc>> {
        self.waits_until
    }

    /// How far its items or its copies have got, once a fan-out or a broadcast has begun.
    pub fn items(&self) -> Option<ItemCounts> {
        self.items
    }

    /// A broadcast's copies, one for each node.
    pub fn copies(&self) -> &[ItemRun] {
        &self.copies
    }

    /// The run of [another job](crate::Step::for_job) that it started last.
    pub fn nested_run_id(&self) -> Option<RunId> {
        self.nested_run_id
    }
}
