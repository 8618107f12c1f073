//! The handler of a workflow in memory. It makes a [standalone](crate::backend::memory::standalone) run of each step
//! that is ready; so a step waits, runs and is retried as any run is.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use scheduler_core::internal::Graph;
use tokio::task::coop::{consume_budget, unconstrained};

use super::runs::{ActiveStep, Owner, WorkflowProgress, WorkflowState};
use crate::backend::memory::ended::Measured;
use crate::backend::memory::engine::Engine;
use crate::backend::memory::entry::Entry;
use crate::backend::memory::standalone::dispatch::StandaloneHost;
use crate::backend::memory::standalone::run::{Kind, Work};
use crate::handler::active_run::ActiveRun;
use crate::handler::context::JobContext;
use crate::handler::extract::StateMap;
use crate::handler::function::{Body, Callable, Invocation};
use crate::handler::middleware::{Layer, wrap_handler};
use crate::handler::services::{Services, unknown_handler};
use crate::handler::step::{Step, check_steps};
use crate::model::event::Event;
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::plan::WorkflowPlan;
use crate::model::run::FinishedRun;
use crate::model::settings::Settings;
use crate::model::step_info::Steps;
use crate::workflow::machine::{StepEffects, WorkflowMachine};

pub(crate) struct Orchestrator {
    graph: Arc<Graph>,
    handlers: Arc<[Arc<dyn Callable>]>,
}

/// One attempt at a workflow's run.
struct Orchestration {
    engine: Arc<Engine>,
    workflow: Arc<WorkflowState>,
    steps: FuturesUnordered<BoxFuture<'static, (usize, FinishedRun)>>,
    /// The last request to stop that has been acted on.
    stop: Option<CancelReason>,
}

enum Wakeup {
    Stop(CancelReason),
    Ended(usize, Box<FinishedRun>),
}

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
            let handler = step.handler(services);
            if let (None, Some(name)) = (&handler, &step.info.handler) {
                faults.push(step.info.fault(unknown_handler(name, services.handlers.keys())));
            }
            Some(wrap_handler(handler?, middleware))
        };
        let handlers = steps.iter().filter_map(handler).collect();
        Some(Arc::new(Self { graph: Arc::new(graph?), handlers }))
    }

    fn workflow(&self, owner: Owner, run: &ActiveRun, steps: &Steps) -> WorkflowState {
        let Settings { group, policy, metadata, .. } = run.settings();
        let plan = Arc::new(WorkflowPlan {
            run: run.info(),
            graph: Arc::clone(&self.graph),
            steps: Arc::clone(steps),
            group: group.clone(),
            policy: policy.clone(),
            zone: run.host.zone(run),
            metadata: metadata.clone(),
            data: Some(run.data().into_owned()).filter(|data| !data.is_null()).map(Into::into),
        });
        let (machine, active, ends) =
            (WorkflowMachine::new(Arc::clone(&plan)), HashMap::new(), HashMap::new());
        WorkflowState {
            plan,
            owner,
            handlers: Arc::clone(&self.handlers),
            started: run.started.wall,
            progress: Mutex::new(WorkflowProgress { machine, active, ends, end: None }),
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
        let ((engine, owner), steps) = (owner_of(run).zip(run.settings().steps.as_ref()))
            .ok_or(Outcome::Skipped(SkipReason::Removed))?;
        // Only its steps take permits.
        run.control().extras().permit = None;
        let workflow =
            engine.workflows.get_or_insert(run.info().id, || self.workflow(owner, run, steps));
        let steps = FuturesUnordered::new();
        let context = JobContext { run: run.clone(), attempt: call.attempt.clone() };
        Ok(Box::pin(Orchestration { engine, workflow, steps, stop: None }.orchestrate(context)))
    }

    fn missing_state(&self, _: &StateMap) -> Vec<&'static str> {
        Vec::new()
    }

    fn function(&self) -> TypeId {
        TypeId::of::<Self>()
    }
}

impl Orchestration {
    async fn orchestrate(mut self, context: JobContext) -> Outcome {
        let (workflow, mut cancelled) =
            (Arc::clone(&self.workflow), pin!(context.cancelled().fuse()));
        self.advance(|progress| progress.machine.open());
        loop {
            // A cancel request may follow a shutdown, which has used up the token.
            let wakeup = poll_fn(|cx| {
                _ = cancelled.poll_unpin(cx);
                match context.cancel_reason().filter(|reason| self.stop != Some(*reason)) {
                    Some(reason) => Poll::Ready(Some(Wakeup::Stop(reason))),
                    None => (self.steps.poll_next_unpin(cx))
                        .map(|ended| ended.map(|(step, run)| Wakeup::Ended(step, Box::new(run)))),
                }
            });
            let (wakeup, now) = (wakeup.await, self.engine.clock.read());
            match wakeup {
                Some(Wakeup::Stop(reason)) => self.halt(reason),
                Some(Wakeup::Ended(step, run)) => self.advance(|progress| {
                    let active = progress.active.remove(&step);
                    let chosen = active.as_ref().and_then(|own| own.role.chosen.lock().take());
                    let effects = progress.machine.end_step(step, &run.outcome, chosen.as_deref());
                    // A step that shutdown has abandoned leaves no record.
                    let record = active.and_then(|own| own.end.get().cloned());
                    let record = record.unwrap_or_else(|| RunRecord::new(*run, now.wall, None));
                    progress.ends.insert(step, Measured::new(record));
                    effects
                }),
                None => break,
            }
            consume_budget().await;
        }
        let WorkflowProgress { machine, ends, .. } = &*workflow.progress.lock();
        let failure = machine.first_failure().and_then(|step| ends.get(&step));
        machine.outcome(failure.map(|end| end.record.outcome()))
    }

    /// Moves the graph on, and acts on what that decides.
    fn advance(&mut self, change: impl FnOnce(&mut WorkflowProgress) -> StepEffects) {
        let (workflow, engine) = (&self.workflow, &self.engine);
        let mut progress = workflow.progress.lock();
        let StepEffects { released, skipped } = change(&mut progress);
        for (_, run) in skipped {
            engine.events.emit(|| Event::of_end(run));
        }
        for step in released {
            let (plan, end) = (&workflow.plan, Arc::default());
            let settings = Settings { data: plan.data_for(step), ..plan.settings(step) };
            progress.ends.remove(&step);
            let active = |role| (step, ActiveStep { role, end: Arc::clone(&end) });
            progress.active.extend(settings.step.clone().map(active));
            let handler = Arc::clone(&workflow.handlers[step]);
            let work = Work { handler, settings: Some(Arc::new(settings)), kind: Kind::Step(end) };
            let handle = engine.enqueue_step(plan.step_info(step), work);
            // Otherwise every step that has ended is polled in vain each time the budget runs out.
            let ended = unconstrained(handle.into_future());
            self.steps.push(Box::pin(ended.map(move |run| (step, run))));
        }
    }

    /// At shutdown the steps that are active get the time that any run does.
    fn halt(&mut self, reason: CancelReason) {
        self.stop = Some(reason);
        let active = self.workflow.progress.lock().machine.active_steps();
        let runs =
            Vec::from_iter(active.iter().map(|step| self.workflow.plan.run.id.of_step(*step)));
        match reason {
            CancelReason::Shutdown => self.engine.skip_standalone(runs, &SkipReason::Shutdown),
            _ => _ = self.engine.cancel_standalone(&runs),
        }
        self.advance(|progress| progress.machine.stop(reason));
    }
}
