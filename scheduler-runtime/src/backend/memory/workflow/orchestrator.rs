//! The handler of a workflow in memory. Each call of it is an [orchestration](super::orchestration).

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;
use scheduler_core::internal::Graph;
use smol_str::SmolStr;
use tokio::sync::Notify;

use super::orchestration::Orchestration;
use super::progress::WorkflowProgress;
use super::runs::{Owner, WorkflowState};
use crate::backend::memory::engine::Engine;
use crate::backend::memory::entry::Entry;
use crate::backend::memory::standalone::dispatch::StandaloneHost;
use crate::handler::active_run::ActiveRun;
use crate::handler::context::JobContext;
use crate::handler::extract::StateMap;
use crate::handler::function::{Body, Callable, Invocation};
use crate::handler::middleware::{Layer, wrap_handler};
use crate::handler::services::{Services, unknown_handler};
use crate::handler::step::{Step, check_steps};
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::plan::WorkflowPlan;
use crate::model::settings::Settings;
use crate::model::step_info::StepInfo;
use crate::state::run::RunDetails;

pub(crate) struct Orchestrator {
    graph: Arc<Graph>,
    /// One for each step.
    handlers: Arc<[Arc<dyn Callable>]>,
    /// In a broadcast job, the handler that it stands in for.
    broadcasts: Option<Arc<dyn Callable>>,
}

/// Takes the place of the handler in a step that only waits, and is never called.
struct NoHandler;

impl Orchestrator {
    /// Adds a sentence to `faults` for each.
    pub fn prepare(
        steps: &[Step],
        middleware: &[Layer],
        services: &Services,
        faults: &mut Vec<String>,
    ) -> Option<Arc<dyn Callable>> {
        let graph = check_steps(steps, &services.state, faults);
        let handler = |step: &Step| {
            if !step.info.has_handler() {
                return Some(Arc::new(NoHandler) as _);
            }
            let handler = step.handler(services);
            if let (None, Some(name)) = (&handler, &step.info.handler) {
                faults.push(step.info.fault(unknown_handler(name, services.handlers.keys())));
            }
            Some(wrap_handler(handler?, middleware))
        };
        let handlers = steps.iter().filter_map(handler).collect();
        Some(Arc::new(Self { graph: Arc::new(graph?), handlers, broadcasts: None }))
    }

    /// For a job with these settings, whose scope is a broadcast.
    pub fn broadcast(
        handler: Arc<dyn Callable>,
        middleware: &[Layer],
        settings: &Settings,
    ) -> Option<Arc<dyn Callable>> {
        let graph = Arc::new(StepInfo::graph_of(settings.steps_for_run(None).iter()).ok()?);
        let handlers = [wrap_handler(Arc::clone(&handler), middleware)].into();
        Some(Arc::new(Self { graph, handlers, broadcasts: Some(handler) }))
    }

    fn workflow(&self, owner: Owner, run: &ActiveRun) -> WorkflowState {
        let settings @ Settings { group, policy, metadata, .. } = run.settings();
        let timing = run.host.timing(run);
        let plan = Arc::new(WorkflowPlan {
            run: run.info(),
            graph: Arc::clone(&self.graph),
            steps: settings.steps_for_run(self.name()),
            group: group.clone(),
            policy: policy.clone(),
            zone: timing.zone,
            previous_slot: timing.slot_before(run.firing.slot.scheduled),
            metadata: RunDetails::metadata_over(run.details(), metadata),
            data: Some(run.data().into_owned()).filter(|data| !data.is_null()).map(Into::into),
        });
        WorkflowState {
            progress: Mutex::new(WorkflowProgress::new(Arc::clone(&plan))),
            plan,
            owner,
            handlers: Arc::clone(&self.handlers),
            started: run.started.wall,
            signalled: Notify::new(),
        }
    }
}

fn owner_of(run: &ActiveRun) -> Option<(Arc<Engine>, Owner)> {
    let host: Arc<dyn Any + Send + Sync> = Arc::clone(&run.host) as _;
    match host.downcast::<Entry>() {
        Ok(job) => Some((Arc::clone(&job.engine), Owner::Job(Arc::downgrade(&job)))),
        Err(host) => {
            let host = host.downcast::<StandaloneHost>().ok()?;
            let work = host.engine.standalone.0.lock().get(host.run_id())?.work.clone();
            Some((Arc::clone(&host.engine), Owner::Enqueued(work)))
        }
    }
}

impl Callable for Orchestrator {
    fn start(&self, call: &Invocation<'_>) -> Result<Body, Outcome> {
        let run = call.run;
        let (engine, owner) = owner_of(run).ok_or(Outcome::Skipped(SkipReason::Removed))?;
        // Only its steps take permits.
        run.control().extras().permit = None;
        let workflow = engine.workflows.get_or_insert(run.info().id, || self.workflow(owner, run));
        let context = JobContext { run: run.clone(), attempt: call.attempt.clone() };
        Ok(Box::pin(Orchestration::new(engine, workflow).orchestrate(context)))
    }

    fn missing_state(&self, _: &StateMap) -> Vec<&'static str> {
        Vec::new()
    }

    fn function(&self) -> TypeId {
        self.broadcasts.as_ref().map_or(TypeId::of::<Self>(), |handler| handler.function())
    }

    fn name(&self) -> Option<&SmolStr> {
        self.broadcasts.as_ref()?.name()
    }
}

impl Callable for NoHandler {
    fn start(&self, _: &Invocation<'_>) -> Result<Body, Outcome> {
        Err(Outcome::failed("the step has no handler"))
    }

    fn missing_state(&self, _: &StateMap) -> Vec<&'static str> {
        Vec::new()
    }

    fn function(&self) -> TypeId {
        TypeId::of::<Self>()
    }
}
