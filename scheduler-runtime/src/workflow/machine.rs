//! Takes one run of a workflow from its first steps to its outcome.

use std::sync::Arc;

use scheduler_core::internal::{GraphState, Mark, StepChanges};

use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::plan::WorkflowPlan;
use crate::model::run::FinishedRun;

pub(crate) struct WorkflowMachine {
    pub plan: Arc<WorkflowPlan>,
    graph_state: GraphState,
    /// Why this attempt releases no more steps.
    stop: Option<CancelReason>,
}

/// What a backend has to do after a change. Steps are given by their positions in the plan.
#[derive(Default)]
#[must_use]
pub(crate) struct StepEffects {
    /// The steps to queue.
    pub released: Vec<usize>,
    /// The steps that will not run, each with the end to announce for it.
    pub skipped: Vec<(usize, FinishedRun)>,
}

impl WorkflowMachine {
    /// A run that has yet to be [opened](Self::open).
    pub fn new(plan: Arc<WorkflowPlan>) -> Self {
        Self { graph_state: GraphState::new(&plan.graph), plan, stop: None }
    }

    /// Begins an attempt. After the first, it releases only the steps that fell short.
    pub fn open(&mut self) -> StepEffects {
        self.stop = None;
        let changes = self.graph_state.open(&self.plan.graph);
        self.effects(changes)
    }

    /// Ends `step` if it is active. `chosen` are the branches that it has chosen, if it has.
    pub fn end_step(
        &mut self,
        step: usize,
        outcome: &Outcome,
        chosen: Option<&[usize]>,
    ) -> StepEffects {
        let changes = self.graph_state.end(&self.plan.graph, step, outcome.is_success(), chosen);
        self.effects(changes)
    }

    /// Releases no more steps. The first reason stands, except that a shutdown, which lets the active steps
    /// finish, gives way to a later one. It does nothing to a run that is over.
    pub fn stop(&mut self, reason: CancelReason) -> StepEffects {
        if self.is_over() {
            return StepEffects::default();
        }
        self.stop = self.stop.filter(|first| *first != CancelReason::Shutdown).or(Some(reason));
        let changes = self.graph_state.stop();
        self.effects(changes)
    }

    fn effects(&self, StepChanges { released, skipped }: StepChanges) -> StepEffects {
        let skipped = skipped.into_iter().map(|step| (step, self.skipped(step))).collect();
        StepEffects { released, skipped }
    }

    /// No step is active, so none will be released.
    pub fn is_over(&self) -> bool {
        self.graph_state.is_over()
    }

    pub fn active_steps(&self) -> Vec<usize> {
        self.graph_state.marked(Mark::Active).collect()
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
    /// A letter for the state of each step, and why the run was stopped.
    pub fn to_stored(&self) -> (String, Option<CancelReason>) {
        (self.graph_state.letters(), self.stop)
    }

    /// `None` if the letters don't fit the plan.
    pub fn from_stored(
        plan: Arc<WorkflowPlan>,
        letters: &str,
        stop: Option<CancelReason>,
    ) -> Option<Self> {
        let graph_state = GraphState::read(&plan.graph, letters, stop.is_some())?;
        Some(Self { plan, graph_state, stop })
    }

    /// Any position may be asked about, since a row may have been damaged.
    pub fn is_active(&self, step: usize) -> bool {
        step < self.plan.steps.len() && self.mark(step) == Mark::Active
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
    use crate::model::step_info::StepInfo;

    /// Two steps in a chain, of which the first is active.
    fn started_chain() -> WorkflowMachine {
        let step = |name: &str, after: &[&str]| StepInfo {
            name: name.into(),
            handler: None,
            after: after.iter().map(|name| (*name).into()).collect(),
            may_fail: false,
            policy: Policy::DEFAULT,
            data: None,
        };
        let steps = vec![step("first", &[]), step("second", &["first"])];
        let (id, scheduled_at) = (RunId { job: 1, number: 1 }, to_instant(0));
        let mut machine = WorkflowMachine::new(Arc::new(WorkflowPlan {
            run: RunInfo { id, job_id: "chain".into(), trigger_id: None, scheduled_at, step: None },
            graph: Arc::new(StepInfo::graph_of(steps.iter()).unwrap()),
            steps: Arc::new(steps),
            group: None,
            policy: Policy::DEFAULT,
            zone: None,
            metadata: Default::default(),
            data: None,
        }));
        assert_eq!(machine.open().released, [0]);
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
            assert_eq!(machine.stop(first).skipped.len(), 1);
            assert!(machine.stop(second).skipped.is_empty());
            assert!(machine.end_step(0, &Outcome::Succeeded, None).released.is_empty());
            assert_eq!(machine.outcome(None), outcome);
        }
    }

    #[test]
    fn a_run_that_has_failed_keeps_its_outcome_when_it_is_stopped_too_late() {
        let (mut machine, failure) = (started_chain(), Outcome::failed("no"));
        assert_eq!(machine.end_step(0, &failure, None).skipped.len(), 1);
        assert!(machine.stop(CancelReason::Requested).skipped.is_empty());
        assert_eq!(machine.outcome(Some(&failure)).error(), Some("step \"first\" failed: no"));
    }
}
