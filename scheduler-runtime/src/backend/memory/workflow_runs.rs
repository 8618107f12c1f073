//! The runs of the workflows that are in memory: those that are active, and the latest to end.
//!
//! Locks are taken in the order: the workflow's job, this list, one run, one of its steps' jobs.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use scheduler_core::internal::{GraphState, Micros, Now};

use super::engine::Engine;
use super::entry::Entry;
use crate::environment::run_control::Flag;
use crate::handler::function::Callable;
use crate::model::error::Error;
use crate::model::outcome::Outcome;
use crate::model::plan::{StepEnd, WorkflowPlan};
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::model::workflow_run::{Activity, WorkflowRun};
use crate::state::effects::ActiveRuns;
use crate::support::panics::drop_contained;

/// How many runs that have ended are kept, and how many steps they may have together.
const RUNS_KEPT: usize = 1000;
const STEPS_KEPT: usize = 100_000;

#[derive(Default)]
pub(crate) struct WorkflowRuns(Mutex<List>);

#[derive(Default)]
struct List {
    all: HashMap<RunId, Arc<WorkflowState>>,
    /// Oldest first, each with its number of steps.
    ended: VecDeque<(RunId, usize)>,
    ended_steps: usize,
}

pub(crate) struct WorkflowState {
    pub plan: Arc<WorkflowPlan>,
    /// Tells its job from a later one with the same id.
    pub job: Weak<Entry>,
    pub handlers: Arc<[Arc<dyn Callable>]>,
    pub started: Micros,
    pub progress: Mutex<WorkflowProgress>,
}

pub(crate) struct WorkflowProgress {
    pub graph_state: GraphState,
    /// The job that each released step runs as.
    pub active: HashMap<usize, Arc<Entry>>,
    pub ends: HashMap<usize, FinishedRun>,
    pub end: Option<(Outcome, Micros)>,
}

impl WorkflowRuns {
    fn get(&self, run: RunId) -> Option<Arc<WorkflowState>> {
        self.0.lock().all.get(&run).cloned()
    }

    /// `make` is called only at the run's first attempt. It also forgets the oldest runs, as its
    /// caller holds no lock under which to drop their handlers.
    pub(crate) fn get_or_insert(
        &self,
        run: RunId,
        make: impl FnOnce() -> WorkflowState,
    ) -> Arc<WorkflowState> {
        let workflow = self.get(run).unwrap_or_else(|| Arc::new(make()));
        let (mut list, mut forgotten) = (self.0.lock(), Vec::new());
        list.all.insert(run, Arc::clone(&workflow));
        while (list.ended.len() > RUNS_KEPT || list.ended_steps > STEPS_KEPT)
            && let Some((oldest, steps)) = list.ended.pop_front()
        {
            list.ended_steps -= steps;
            forgotten.push(list.all.remove(&oldest));
        }
        drop(list);
        drop_contained(forgotten);
        workflow
    }

    pub(crate) fn close(&self, run: RunId, outcome: &Outcome, now: Micros) {
        let mut list = self.0.lock();
        let Some(workflow) = list.all.get(&run) else { return };
        workflow.progress.lock().end = Some((outcome.clone(), now));
        let steps = workflow.plan.steps.len();
        list.ended.push_back((run, steps));
        list.ended_steps += steps;
    }

    /// Keeps a run that has ended for its retry, if `request` can ask for that.
    fn reopen<T>(
        &self,
        run: RunId,
        request: impl FnOnce(&WorkflowPlan) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut list = self.0.lock();
        let workflow = list.all.get(&run).cloned().ok_or_else(|| Error::no_workflow_run(run))?;
        let mut progress = workflow.progress.lock();
        Error::check_retry(run, progress.end.as_ref().map(|(outcome, _)| outcome))?;
        let requested = request(&workflow.plan)?;
        progress.end = None;
        list.ended.retain(|(other, _)| *other != run);
        list.ended_steps -= workflow.plan.steps.len();
        Ok(requested)
    }

    /// The jobs that steps are running as.
    pub(crate) fn active_steps(&self) -> Vec<Arc<Entry>> {
        let list = self.0.lock();
        let active = |workflow: &Arc<WorkflowState>| {
            Vec::from_iter(workflow.progress.lock().active.values().cloned())
        };
        list.all.values().flat_map(active).collect()
    }

    pub fn ends_of(&self, run: RunId, steps: Vec<usize>) -> HashMap<usize, StepEnd> {
        let Some(workflow) = self.get(run) else { return HashMap::new() };
        let progress = workflow.progress.lock();
        steps.into_iter().filter_map(|step| Some((step, progress.end_of(step)?))).collect()
    }

    pub fn view(&self, run: RunId, now: Now) -> Option<WorkflowRun> {
        let workflow = self.get(run)?;
        let progress = workflow.progress.lock();
        let activity = |step| {
            let Some(mut job) = progress.active.get(&step).map(Entry::lock) else {
                return Activity::default();
            };
            let started = job.role().and_then(|role| role.started.get().copied());
            let counted = job
                .running
                .controls()
                .first()
                .filter(|run| run.is(Flag::SUPERVISED))
                .map(|run| run.attempts());
            let attempts = counted.unwrap_or_default().max(started.is_some().into());
            let status = job.running.statuses(job.job_ref(), now).pop();
            Activity { started, attempts, node: None, status }
        };
        let (graph_state, times) =
            (&progress.graph_state, (workflow.started, progress.end.clone()));
        Some(WorkflowRun::new(
            (&workflow.plan, graph_state),
            times,
            |step| progress.end_of(step),
            activity,
        ))
    }

    pub(crate) fn clear(&self) -> impl Sized + use<> {
        std::mem::take(&mut *self.0.lock())
    }
}

impl WorkflowProgress {
    fn end_of(&self, step: usize) -> Option<StepEnd> {
        Some(StepEnd { run: self.ends.get(&step)?.clone(), node: None })
    }
}

impl Engine {
    /// `None` if the run isn't in memory.
    pub fn retry(&self, run: RunId) -> Option<Result<RunHandle, Error>> {
        let workflow = self.workflows.get(run)?;
        Some(self.with_job(&workflow.plan.run.job_id, |job, now| {
            if !std::ptr::eq(workflow.job.as_ptr(), Arc::as_ptr(job.effects.0)) {
                return Err(Error::job_of_run_removed(run));
            }
            self.workflows.reopen(run, |plan| {
                self.request_run(|reply| job.request_retry(&plan.run, Some(reply), now))
            })
        }))
    }

    /// Cancels a step by its own run id, and returns whether there was one.
    pub(crate) fn cancel_step(&self, run: RunId) -> bool {
        self.workflows.active_steps().iter().any(|entry| {
            let mut job = entry.lock();
            job.role().is_some_and(|role| role.info.id == run)
                && job.cancel(run.number, self.clock.sync())
        })
    }
}
