//! Takes one run of a workflow from its first steps to its outcome.

use std::collections::VecDeque;
use std::sync::Arc;

use scheduler_core::internal::{GraphState, Mark, Micros, StepChanges};

use super::effects::StepEffect;
use super::waits::Waits;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::plan::{StepResults, WorkflowPlan};
use crate::model::run::FinishedRun;
use crate::model::step_info::StepKind;

/// After any change, a backend carries out each [`next_effect`](Self::next_effect) until there is none.
pub(crate) struct WorkflowMachine {
    pub plan: Arc<WorkflowPlan>,
    graph_state: GraphState,
    /// Why this attempt releases no more steps.
    stop: Option<CancelReason>,
    pub(super) waits: Waits,
    pub(super) effects: VecDeque<StepEffect>,
    /// The steps that the graph has released, and that have yet to begin. A wait may end as it begins, so this
    /// keeps a chain of those from recursing.
    released: VecDeque<usize>,
}

impl WorkflowMachine {
    /// A run that has yet to be [opened](Self::open).
    pub fn new(plan: Arc<WorkflowPlan>) -> Self {
        let (stop, waits, effects, released) = Default::default();
        Self { graph_state: GraphState::new(&plan.graph), plan, stop, waits, effects, released }
    }

    /// Begins an attempt. After the first, it releases only the steps that fell short.
    pub fn open(&mut self) {
        self.stop = None;
        let changes = self.graph_state.open(&self.plan.graph);
        self.take_changes(changes);
    }

    /// Ends `step` if it is active.
    pub fn end_step(&mut self, step: usize, run: &FinishedRun, results: StepResults) {
        if !self.is_active(step) {
            return;
        }
        let is_success = run.outcome.is_success();
        if is_success {
            self.note_listing(step, run.output(), results.listing);
        }
        let changes =
            self.graph_state.end(&self.plan.graph, step, is_success, results.chosen.as_deref());
        self.take_changes(changes);
    }

    /// Releases no more steps, and ends the waits. The first reason stands, except that a shutdown, which lets
    /// the active steps finish, gives way to a later one. It does nothing to a run that is over.
    pub fn stop(&mut self, reason: CancelReason, now: Micros) {
        if self.is_over() {
            return;
        }
        self.stop = self.stop.filter(|first| *first != CancelReason::Shutdown).or(Some(reason));
        let changes = self.graph_state.stop();
        self.take_changes(changes);
        self.begin_released(now);
        // As any other step is, a wait is cancelled when its workflow times out.
        let reason = if reason == CancelReason::Timeout { CancelReason::Requested } else { reason };
        for step in Vec::from_iter(self.active_waits().map(|(step, _)| step)) {
            self.stop_wait(step, reason, now);
        }
    }

    pub fn next_effect(&mut self, now: Micros) -> Option<StepEffect> {
        self.begin_released(now);
        self.effects.pop_front().or_else(|| self.wanted_items().map(StepEffect::ReadItems))
    }

    fn take_changes(&mut self, StepChanges { released, skipped }: StepChanges) {
        for step in skipped {
            self.effects.push_back(StepEffect::Skip(self.skipped(step)));
        }
        self.released.extend(released);
    }

    fn begin_released(&mut self, now: Micros) {
        while let Some(step) = self.released.pop_front() {
            match self.plan.steps[step].kind() {
                StepKind::Handler => self.effects.push_back(StepEffect::Queue(step)),
                _ => self.begin_wait(step, now),
            }
        }
    }

    /// Any position may be asked about, since a row may have been damaged.
    pub fn is_active(&self, step: usize) -> bool {
        step < self.plan.steps.len() && self.mark(step) == Mark::Active
    }

    /// No step is active, so none will be released.
    pub fn is_over(&self) -> bool {
        self.graph_state.is_over()
    }

    /// The active steps that are runs of their handlers, and no waits.
    pub fn handler_steps(&self) -> Vec<usize> {
        let active = self.graph_state.marked(Mark::Active);
        active.filter(|step| self.plan.steps[*step].kind() == StepKind::Handler).collect()
    }

    pub(super) fn mark(&self, step: usize) -> Mark {
        self.graph_state.mark(step)
    }

    /// The end of a step that was never released.
    pub(super) fn skipped(&self, step: usize) -> FinishedRun {
        let reason = match self.mark(step) {
            Mark::Blocked => SkipReason::EarlierStepFailed,
            Mark::NotTaken => SkipReason::BranchNotTaken,
            _ => SkipReason::WorkflowStopped,
        };
        FinishedRun::unstarted(self.plan.step_info(step), Outcome::Skipped(reason))
    }

    /// The first of the steps whose failure fails the run.
    pub fn first_failure(&self) -> Option<usize> {
        self.graph_state.failures(&self.plan.graph).next()
    }

    /// The outcome of a run that is over, given that of its [first failure](Self::first_failure).
    pub fn outcome(&self, failure: Option<&Outcome>) -> Outcome {
        let mut failures = self.graph_state.failures(&self.plan.graph);
        match (self.stop, failures.next(), failure) {
            _ if self.graph_state.has_succeeded(&self.plan.graph) => Outcome::Succeeded,
            (Some(CancelReason::Timeout), ..) => Outcome::TimedOut,
            (Some(reason), ..) => Outcome::Cancelled(reason),
            (None, Some(step), Some(failure)) => {
                let (name, more) = (&self.plan.steps[step].name, failures.count());
                let more = if more > 0 { format!(" (and {more} more)") } else { String::new() };
                Outcome::failed(format_args!("step {name:?}{more} {failure}"))
            }
            (None, ..) => Outcome::failed("a step failed"),
        }
    }
}

/// What a store needs to keep a machine between its transactions.
#[cfg(feature = "_store")]
impl WorkflowMachine {
    /// A letter for the state of each step, why the run was stopped, and its waits.
    pub fn to_stored(&self) -> (String, Option<CancelReason>, Option<&Waits>) {
        (self.graph_state.letters(), self.stop, Some(&self.waits).filter(|own| !own.is_empty()))
    }

    /// `None` if they don't fit the plan.
    pub fn from_stored(
        plan: Arc<WorkflowPlan>,
        letters: &str,
        stop: Option<CancelReason>,
        waits: Waits,
    ) -> Option<Self> {
        let graph_state = GraphState::read(&plan.graph, letters, stop.is_some())?;
        let (effects, released) = Default::default();
        Some(Self { plan, graph_state, stop, waits, effects, released }).filter(Self::has_its_waits)
    }

    /// The steps that were released and have ended.
    pub fn ended_steps(&self) -> Vec<usize> {
        let marks = [Mark::Succeeded, Mark::Failed, Mark::Interrupted];
        marks.into_iter().flat_map(|mark| self.graph_state.marked(mark)).collect()
    }
}

#[cfg(test)]
mod tests {
    use scheduler_core::internal::Policy;
    use scheduler_core::internal::to_instant;

    use super::*;
    use crate::model::run::{RunId, RunInfo};
    use crate::model::step_info::{StepAction, StepInfo};

    /// The steps that it has queued since the last call, and how many it has skipped.
    fn effects(machine: &mut WorkflowMachine) -> (Vec<usize>, usize) {
        let (mut queued, mut skipped) = (Vec::new(), 0);
        while let Some(effect) = machine.next_effect(0) {
            match effect {
                StepEffect::Queue(step) => queued.push(step),
                _ => skipped += 1,
            }
        }
        (queued, skipped)
    }

    fn end_first(machine: &mut WorkflowMachine, outcome: Outcome) {
        let run = FinishedRun::unstarted(machine.plan.step_info(0), outcome);
        machine.end_step(0, &run, StepResults::default());
    }

    /// Two steps in a chain, of which the first is active.
    fn started_chain() -> WorkflowMachine {
        let step = |name| StepInfo::new(name, StepAction::Handler, None);
        let steps = vec![step("first"), StepInfo { after: vec!["first".into()], ..step("second") }];
        let (id, scheduled_at) = (RunId { job: 1, number: 1 }, to_instant(0));
        let mut machine = WorkflowMachine::new(Arc::new(WorkflowPlan {
            run: RunInfo {
                id,
                job_id: "chain".into(),
                trigger_id: None,
                scheduled_at,
                parent: None,
            },
            graph: Arc::new(StepInfo::graph_of(steps.iter()).unwrap()),
            steps: Arc::new(steps),
            group: None,
            policy: Policy::DEFAULT,
            zone: None,
            previous_slot: None,
            metadata: Default::default(),
            data: None,
        }));
        machine.open();
        assert_eq!(effects(&mut machine), (vec![0], 0));
        machine
    }

    #[test]
    fn the_first_reason_to_stop_stands_unless_it_is_a_shutdown() {
        use CancelReason::{Requested, Shutdown, Timeout};

        for (first, second, outcome) in [
            (Requested, Timeout, Outcome::Cancelled(Requested)),
            (Timeout, Requested, Outcome::TimedOut),
            (Shutdown, Requested, Outcome::Cancelled(Requested)),
        ] {
            let mut machine = started_chain();
            machine.stop(first, 0);
            assert_eq!(effects(&mut machine), (vec![], 1));
            machine.stop(second, 0);
            end_first(&mut machine, Outcome::Succeeded);
            assert_eq!(effects(&mut machine), (vec![], 0));
            assert_eq!(machine.outcome(None), outcome);
        }
    }

    #[test]
    fn a_run_that_has_failed_keeps_its_outcome_when_it_is_stopped_too_late() {
        let (mut machine, failure) = (started_chain(), Outcome::failed("no"));
        end_first(&mut machine, failure.clone());
        assert_eq!(effects(&mut machine), (vec![], 1));
        machine.stop(CancelReason::Requested, 0);
        assert_eq!(effects(&mut machine), (vec![], 0));
        assert_eq!(machine.outcome(Some(&failure)).error(), Some("step \"first\" failed: no"));
    }
}
