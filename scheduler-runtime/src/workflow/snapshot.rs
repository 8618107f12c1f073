//! Snapshots of a workflow's run.

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Mark, Micros, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::machine::WorkflowMachine;
use crate::model::outcome::Outcome;
use crate::model::plan::StepEnd;
use crate::model::run::{RunId, RunInfo};
use crate::model::status::RunStatus;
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
    state: StepState,
    activity: Activity,
    ended_at: Option<DateTime<Utc>>,
    output: Option<std::sync::Arc<Value>>,
}

/// Where a step stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepState {
    /// A step that it waits for has yet to end.
    Pending,
    /// It is ready, and waits for room or for a node that has its handler.
    Waiting,
    /// It is going, or is between attempts.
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

impl WorkflowRun {
    /// `ended` is asked about each step that ran, and `active` about each that is released.
    pub(crate) fn new(
        machine: &WorkflowMachine,
        (started, end): (Micros, Option<(Outcome, Micros)>),
        mut ended: impl FnMut(usize) -> Option<StepEnd>,
        mut active: impl FnMut(usize) -> Activity,
    ) -> Self {
        let plan = &machine.plan;
        let describe = |(position, definition): (usize, &StepInfo)| {
            let mut step = StepRun {
                definition: definition.clone(),
                run_id: plan.run.id.of_step(position),
                state: StepState::Pending,
                activity: Activity::default(),
                ended_at: None,
                output: None,
            };
            match machine.mark(position) {
                Mark::Pending => {}
                Mark::Active => {
                    step.activity = active(position);
                    step.state =
                        step.activity.started.map_or(StepState::Waiting, |_| StepState::Running);
                }
                _ => {
                    let skipped = || StepEnd { run: machine.skipped(position), node: None };
                    let StepEnd { run, node } = ended(position).unwrap_or_else(skipped);
                    let started = run.started_at.map(|at| at.timestamp_micros());
                    step.activity =
                        Activity { started, attempts: run.attempts, node, status: None };
                    step.ended_at = run.started_at.and_then(|at| {
                        at.checked_add_signed(chrono::TimeDelta::from_std(run.duration).ok()?)
                    });
                    (step.state, step.output) = (StepState::Ended(run.outcome), run.output);
                }
            }
            step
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
        &self.state
    }

    /// While it is [running](StepState::Running), its attempt, last error and next attempt.
    pub fn status(&self) -> Option<&RunStatus> {
        self.activity.status.as_ref()
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        if let StepState::Ended(outcome) = &self.state { Some(outcome) } else { None }
    }

    /// When it started, if it has.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.activity.started.map(to_instant)
    }

    /// When it ended, if it started and has ended.
    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        self.ended_at
    }

    /// How many attempts it has begun.
    pub fn attempts(&self) -> u32 {
        self.activity.attempts
    }

    /// With a store, the name of the node that has it or that ended it.
    pub fn node(&self) -> Option<&str> {
        self.activity.node.as_deref()
    }

    /// What it passed to [`JobContext::set_output`](crate::JobContext::set_output), once it has ended.
    pub fn output(&self) -> Option<&Value> {
        self.output.as_deref()
    }
}
