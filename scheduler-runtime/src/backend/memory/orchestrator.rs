//! The handler of a workflow in memory. It gives each step that is ready a job of its own, outside
//! the registry, with one manual run; so a step waits, runs and is retried as any run is.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use scheduler_core::internal::{Graph, GraphState, StepChanges};
use tokio::sync::oneshot;
use tokio::task::coop::{consume_budget, unconstrained};

use super::engine::Engine;
use super::entry::Entry;
use super::workflow_runs::{WorkflowProgress, WorkflowState};
use crate::handler::active_run::ActiveRun;
use crate::handler::context::JobContext;
use crate::handler::extract::StateMap;
use crate::handler::function::{Body, Callable, Invocation};
use crate::handler::middleware::{Layer, wrap_handler};
use crate::handler::services::{Services, unknown_handler};
use crate::handler::step::{Step, check_steps};
use crate::model::event::Event;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::plan::{STEP_RUN, Stop, WorkflowPlan};
use crate::model::run::{FinishedRun, RunHandle};
use crate::model::settings::Settings;
use crate::model::step_info::Steps;

pub(crate) struct Orchestrator {
    graph: Arc<Graph>,
    handlers: Arc<[Arc<dyn Callable>]>,
}

/// One attempt at a workflow's run.
struct Orchestration {
    engine: Arc<Engine>,
    workflow: Arc<WorkflowState>,
    steps: FuturesUnordered<BoxFuture<'static, (usize, FinishedRun)>>,
    stop: Option<Stop>,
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

    fn workflow(&self, job: &Arc<Entry>, run: &ActiveRun, steps: &Steps) -> WorkflowState {
        let Settings { group, policy, .. } = run.settings();
        let plan = WorkflowPlan {
            run: run.info(),
            graph: Arc::clone(&self.graph),
            steps: Arc::clone(steps),
            group: group.clone(),
            recovery: policy.recovery,
            data: Some(run.data().into_owned()).filter(|data| !data.is_null()).map(Into::into),
        };
        let (graph_state, active, ends) =
            (GraphState::new(&self.graph), HashMap::new(), HashMap::new());
        WorkflowState {
            plan: Arc::new(plan),
            job: Arc::downgrade(job),
            handlers: Arc::clone(&self.handlers),
            started: run.started.wall,
            progress: Mutex::new(WorkflowProgress { graph_state, active, ends, end: None }),
        }
    }
}

impl Callable for Orchestrator {
    fn start(&self, call: &Invocation<'_>) -> Result<Body, Outcome> {
        let run = call.run;
        let host: Arc<dyn Any + Send + Sync> = Arc::clone(&run.host) as _;
        let (job, steps) = (host.downcast::<Entry>().ok().zip(run.settings().steps.as_ref()))
            .ok_or(Outcome::Skipped(SkipReason::Removed))?;
        let engine = &job.engine;
        // Only its steps take permits of `max_concurrent_runs`.
        run.control().extras().permit = None;
        let workflow =
            engine.workflows.get_or_insert(run.info().id, || self.workflow(&job, run, steps));
        let (engine, steps) = (Arc::clone(engine), FuturesUnordered::new());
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
        self.advance(|progress| progress.graph_state.open(&workflow.plan.graph));
        loop {
            // A cancel request may follow a shutdown, which has used up the token.
            let wakeup = poll_fn(|cx| {
                _ = cancelled.poll_unpin(cx);
                match context.cancel_reason().filter(|reason| self.stop != Some(Stop(*reason))) {
                    Some(reason) => Poll::Ready(Some(Wakeup::Stop(reason))),
                    None => (self.steps.poll_next_unpin(cx))
                        .map(|ended| ended.map(|(step, run)| Wakeup::Ended(step, Box::new(run)))),
                }
            });
            match wakeup.await {
                Some(Wakeup::Stop(reason)) => self.halt(reason),
                Some(Wakeup::Ended(step, run)) => self.advance(|progress| {
                    let entry = progress.active.remove(&step);
                    let chosen = entry.and_then(|own| own.lock().role()?.chosen.lock().take());
                    let is_success = run.outcome.is_success();
                    progress.ends.insert(step, *run);
                    progress.graph_state.end(
                        &workflow.plan.graph,
                        step,
                        is_success,
                        chosen.as_deref(),
                    )
                }),
                None => break,
            }
            consume_budget().await;
        }
        let WorkflowProgress { graph_state, ends, .. } = &*workflow.progress.lock();
        let failure =
            graph_state.failures(&workflow.plan.graph).next().and_then(|step| ends.get(&step));
        workflow.plan.outcome(graph_state, self.stop, failure.map(FinishedRun::outcome))
    }

    /// Moves the graph on, and acts on what that decides.
    fn advance(&mut self, change: impl FnOnce(&mut WorkflowProgress) -> StepChanges) {
        let (workflow, engine) = (&self.workflow, &self.engine);
        let mut progress = workflow.progress.lock();
        let StepChanges { released, skipped } = change(&mut progress);
        for step in skipped {
            engine
                .events
                .emit(|| Event::of_end(workflow.plan.skipped(&progress.graph_state, step)));
        }
        for step in released {
            let entry = Entry::new(engine, workflow.plan.run.job_id.clone(), 0, 0);
            progress.ends.remove(&step);
            // Listed before it can start, so that shutdown finds it.
            progress.active.insert(step, Arc::clone(&entry));
            let settings =
                Settings { data: workflow.plan.data_for(step), ..workflow.plan.settings(step) };
            let handler = Arc::clone(&workflow.handlers[step]);
            let (reply, result) = oneshot::channel();
            let run =
                entry.lock().request_step(handler, settings, Some(reply), engine.clock.sync());
            let handle = RunHandle::new(run.info, result);
            // Otherwise every step that has ended is polled in vain each time the budget runs out.
            let ended = unconstrained(handle.into_future());
            self.steps.push(Box::pin(ended.map(move |run| (step, run))));
        }
    }

    /// At shutdown the steps that are active get the time that any run does.
    fn halt(&mut self, reason: CancelReason) {
        self.stop = Some(Stop(reason));
        let now = self.engine.clock.sync();
        self.advance(|progress| {
            for entry in progress.active.values() {
                let mut job = entry.lock();
                match reason {
                    CancelReason::Shutdown => job.withdraw(SkipReason::Shutdown, now, |_| true),
                    _ => _ = job.cancel(STEP_RUN, now),
                }
            }
            progress.graph_state.stop()
        });
    }
}
