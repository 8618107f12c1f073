//! Starting a nested job's run in memory.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use scheduler_core::internal::Micros;

use super::orchestration::{Orchestration, Wakeup};
use crate::backend::memory::engine::Engine;
use crate::backend::nesting::find_cycle;
use crate::backend::operations::Backend;
use crate::model::error::{Error, ErrorKind};
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::WorkflowPlan;
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::state::run::RunDetails;
use crate::workflow::nested::Resumption;
use smol_str::SmolStr;

/// A run, and its end. Or else the outcome that takes the place of a run.
type Started = Result<(RunId, BoxFuture<'static, FinishedRun>), Outcome>;

impl Orchestration {
    pub(super) async fn start_job(&mut self, step: usize, earlier: Option<RunId>, now: Micros) {
        let details = self.workflow.progress.lock().machine.nested_request(step);
        let (engine, plan) = (Arc::clone(&self.engine), Arc::clone(&self.workflow.plan));
        let started = start(&engine, &plan, step, earlier, details).await.unwrap_or_else(|error| {
            Err(match error.kind() {
                ErrorKind::Stopped => Outcome::Cancelled(CancelReason::Shutdown),
                _ => Outcome::failed(error),
            })
        });
        let run = started.map(|(run, ended)| {
            self.children
                .push(Box::pin(ended.map(move |run| Wakeup::JobEnded(step, Box::new(run)))));
            run
        });
        self.advance(now, |progress| progress.machine.begin_nested(step, run, now));
    }
}

async fn start(
    engine: &Arc<Engine>,
    plan: &WorkflowPlan,
    step: usize,
    earlier: Option<RunId>,
    details: RunDetails,
) -> Result<Started, Error> {
    let job = plan.steps[step].job().unwrap_or_default();
    let callers = Vec::from_iter(std::iter::successors(Some(plan.run.clone()), |run| {
        Some(engine.workflows.get(run.nested_in()?.0)?.plan.run.clone())
    }));
    let definition_of = |id: SmolStr| async move { engine.job(&id).await };
    if let Some(failure) = find_cycle(definition_of, &callers, job).await? {
        return Ok(Err(failure));
    }
    let awaited = |handle: RunHandle| Ok((handle.run_id(), handle.into_future()));
    if let Some(workflow) = earlier.and_then(|run| engine.workflows.get(run)) {
        let (info, end) = (workflow.plan.run.clone(), workflow.progress.lock().end.clone());
        match Resumption::of(end.as_ref().map(|(outcome, _)| outcome)) {
            Resumption::Accept => return Ok(Err(Outcome::Succeeded)),
            Resumption::Await => {
                let (run, engine) = (info.id, Arc::clone(engine));
                let lost = FinishedRun::unstarted(info, Outcome::Cancelled(CancelReason::Shutdown));
                let ended =
                    async move { engine.wait_for(run).await.ok().flatten().unwrap_or(lost) };
                return Ok(Ok((run, Box::pin(ended))));
            }
            // It can't be retried if its job has been replaced by another.
            Resumption::Retry => {
                if let Some(Ok(handle)) = engine.retry_workflow(info.id) {
                    return Ok(awaited(handle));
                }
            }
        }
    }
    let handle = engine.with_job(job, |job, now| {
        engine.request_run(|reply| job.request_with(details, Some(reply), now))
    });
    handle.map(awaited)
}
