//! The runs of the workflows that are in memory: those that are active, and the latest to end.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use scheduler_core::internal::Micros;

use crate::backend::memory::ended::Measured;
use crate::backend::memory::engine::Engine;
use crate::backend::memory::entry::Entry;
use crate::backend::memory::footprint::bytes_of_json;
use crate::backend::memory::standalone::run::Work;
use crate::environment::run_control::Flag;
use crate::handler::function::Callable;
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::{STEP_RUN, StepEnd, StepRole, WorkflowPlan};
use crate::model::run::{RunHandle, RunId};
use crate::support::panics::drop_contained;
use crate::workflow::machine::WorkflowMachine;
use crate::workflow::snapshot::{Activity, WorkflowRun};

/// How many runs that have ended are kept, how many steps they may have together, and how much
/// memory their data, outputs and errors may take. The latest is kept whatever its size, so that its
/// caller can look at it and retry it.
const RUNS_KEPT: usize = 1000;
const STEPS_KEPT: usize = 100_000;
const BYTES_KEPT: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct WorkflowRuns(Mutex<List>);

#[derive(Default)]
struct List {
    all: HashMap<RunId, Arc<WorkflowState>>,
    /// Oldest first.
    ended: VecDeque<(RunId, Size)>,
    /// Of all that have ended.
    total: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    steps: usize,
    bytes: usize,
}

pub(crate) struct WorkflowState {
    pub plan: Arc<WorkflowPlan>,
    pub owner: Owner,
    pub handlers: Arc<[Arc<dyn Callable>]>,
    pub started: Micros,
    pub progress: Mutex<WorkflowProgress>,
}

/// What a retry of the run goes through.
pub(crate) enum Owner {
    /// Tells its job from a later one with the same id.
    Job(Weak<Entry>),
    Enqueued(Work),
}

pub(crate) struct WorkflowProgress {
    pub machine: WorkflowMachine,
    pub active: HashMap<usize, ActiveStep>,
    pub ends: HashMap<usize, Measured>,
    pub end: Option<(Outcome, Micros)>,
}

/// A step that has been released, and whose end the orchestrator has yet to act on.
pub(crate) struct ActiveStep {
    pub role: Arc<StepRole>,
    pub end: Arc<OnceLock<RunRecord>>,
}

impl List {
    /// Takes the run at this position off the list of those that have ended.
    fn unlist(&mut self, position: usize) -> Option<RunId> {
        let (run, size) = self.ended.remove(position)?;
        self.total.steps -= size.steps;
        self.total.bytes -= size.bytes;
        Some(run)
    }

    fn is_over_limit(&self) -> bool {
        let (runs, Size { steps, bytes }) = (self.ended.len(), self.total);
        runs > 1 && (runs > RUNS_KEPT || steps > STEPS_KEPT || bytes > BYTES_KEPT)
    }
}

impl WorkflowRuns {
    fn get(&self, run: RunId) -> Option<Arc<WorkflowState>> {
        self.0.lock().all.get(&run).cloned()
    }

    /// `make` is called only at the run's first attempt.
    pub(crate) fn get_or_insert(
        &self,
        run: RunId,
        make: impl FnOnce() -> WorkflowState,
    ) -> Arc<WorkflowState> {
        let workflow = self.get(run).unwrap_or_else(|| Arc::new(make()));
        self.0.lock().all.insert(run, Arc::clone(&workflow));
        workflow
    }

    /// Notes a run's end, and returns the older runs that there is no more room for.
    fn close(&self, run: RunId, outcome: &Outcome, now: Micros) -> Vec<Arc<WorkflowState>> {
        let mut list = self.0.lock();
        let Some(workflow) = list.all.get(&run) else { return Vec::new() };
        let mut progress = workflow.progress.lock();
        progress.end = Some((outcome.clone(), now));
        let data = workflow.plan.data.as_deref().map_or(0, bytes_of_json);
        let bytes = data + progress.ends.values().map(|end| end.bytes).sum::<usize>();
        let steps = workflow.plan.steps.len();
        drop(progress);
        list.ended.push_back((run, Size { steps, bytes }));
        list.total.steps += steps;
        list.total.bytes += bytes;
        let mut forgotten = Vec::new();
        while list.is_over_limit()
            && let Some(oldest) = list.unlist(0)
        {
            forgotten.extend(list.all.remove(&oldest));
        }
        forgotten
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
        if let Some(position) = list.ended.iter().position(|(other, _)| *other == run) {
            list.unlist(position);
        }
        Ok(requested)
    }

    /// The end of a step, by its own run id. That is a hash, so this has to try every step.
    pub fn find_step(&self, run: RunId) -> Option<RunRecord> {
        if run.number != STEP_RUN {
            return None;
        }
        let all = Vec::from_iter(self.0.lock().all.values().cloned());
        let found = all.iter().find_map(|workflow| {
            let WorkflowPlan { run: own, steps, .. } = &*workflow.plan;
            let step = (0..steps.len()).find(|step| own.id.of_step(*step) == run)?;
            let progress = workflow.progress.lock();
            let ended = progress.ends.get(&step).map(|end| &end.record);
            ended.or_else(|| progress.active.get(&step)?.end.get()).cloned()
        });
        // A run that has been forgotten meanwhile lets go of its handlers here.
        drop_contained(all);
        found
    }

    pub fn ends_of(&self, run: RunId, steps: Vec<usize>) -> HashMap<usize, StepEnd> {
        let Some(workflow) = self.get(run) else { return HashMap::new() };
        let progress = workflow.progress.lock();
        steps.into_iter().filter_map(|step| Some((step, progress.end_of(step)?))).collect()
    }

    pub(crate) fn clear(&self) -> impl Sized + use<> {
        std::mem::take(&mut *self.0.lock())
    }
}

impl WorkflowProgress {
    fn end_of(&self, step: usize) -> Option<StepEnd> {
        Some(StepEnd { run: self.ends.get(&step)?.record.run.clone(), node: None })
    }
}

impl Engine {
    pub fn workflow_run(&self, run: RunId) -> Option<WorkflowRun> {
        let (workflow, now) = (self.workflows.get(run)?, self.clock.read());
        let progress = workflow.progress.lock();
        let activity = |step| {
            let Some(ActiveStep { role, .. }) = progress.active.get(&step) else {
                return Activity::default();
            };
            let queue = self.standalone.0.lock();
            let run = queue.get(role.info.id).filter(|run| run.control().is_some());
            let supervised =
                run.and_then(|run| run.control()).filter(|own| own.is(Flag::SUPERVISED));
            let started = role.started.get().copied();
            let attempts = supervised.map_or(0, |own| own.attempts()).max(started.is_some().into());
            Activity {
                started,
                attempts,
                node: None,
                status: run.map(|run| run.status(&self.limiter, now)),
            }
        };
        let times = (workflow.started, progress.end.clone());
        Some(WorkflowRun::new(&progress.machine, times, |step| progress.end_of(step), activity))
    }

    /// Notes the end of a workflow's run, and forgets the oldest runs if need be.
    pub fn close_workflow(&self, run: RunId, outcome: &Outcome, now: Micros) {
        let forgotten = self.workflows.close(run, outcome, now);
        if !forgotten.is_empty() {
            // The caller holds a lock, under which no handler may be dropped.
            let awaited = self.shutdown.hold();
            self.runtime.spawn(async move { drop_contained((forgotten, awaited)) });
        }
    }

    /// `None` if the run isn't in memory.
    pub fn retry(self: &Arc<Self>, run: RunId) -> Option<Result<RunHandle, Error>> {
        let workflow = self.workflows.get(run)?;
        Some(match &workflow.owner {
            Owner::Job(owner) => self.with_job(&workflow.plan.run.job_id, |job, now| {
                if !std::ptr::eq(owner.as_ptr(), Arc::as_ptr(job.effects.0)) {
                    return Err(Error::job_of_run_removed(run));
                }
                self.workflows.reopen(run, |plan| {
                    self.request_run(|reply| job.request_retry(&plan.run, Some(reply), now))
                })
            }),
            Owner::Enqueued(work) => self.open_registry().and_then(|registry| {
                self.workflows.reopen(run, |plan| self.enqueue_retry(&registry, &plan.run, work))
            }),
        })
    }
}
