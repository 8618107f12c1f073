//! What users and steps ask about a workflow's run in memory.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use scheduler_core::internal::{Micros, Payload};

use super::progress::ActiveChild;
use super::runs::Owner;
use crate::backend::memory::engine::Engine;
use crate::environment::run_control::Flag;
use crate::handler::host::StepHost;
use crate::model::error::Error;
use crate::model::outcome::Outcome;
use crate::model::plan::{StepEnd, StepRole, WorkflowPlan};
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::support::panics::drop_contained;
use crate::workflow::items::{ItemEnds, ItemFilter};
use crate::workflow::snapshot::{Activity, WorkflowRun};

impl Engine {
    pub fn workflow_run(&self, run: RunId) -> Option<WorkflowRun> {
        let (workflow, now) = (self.workflows.get(run)?, self.clock.read());
        let progress = workflow.progress.lock();
        let activity = |run| {
            let Some(ActiveChild { role, .. }) = progress.active.get(&run) else {
                return Activity::default();
            };
            let queue = self.standalone.0.lock();
            let run = queue.get(run).filter(|run| run.control().is_some());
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
        let (times, ended) =
            ((workflow.started, progress.end.clone()), |step, item| progress.end_of(step, item));
        Some(WorkflowRun::new(&progress.machine, times, ended, activity))
    }

    /// `None` if the run isn't in memory.
    pub fn items(
        &self,
        run: RunId,
        step: &str,
        filter: ItemFilter,
    ) -> Option<Result<ItemEnds, Error>> {
        let step = self.workflows.get(run)?.plan.find_fan_out(step);
        Some(step.and_then(|step| self.ends_of_items(run, step, filter)))
    }

    fn ends_of_items(
        &self,
        run: RunId,
        step: usize,
        filter: ItemFilter,
    ) -> Result<ItemEnds, Error> {
        let workflow = self.workflows.get(run).ok_or_else(|| Error::no_workflow_run(run))?;
        let most = filter.page_size()?;
        Ok(workflow.progress.lock().item_ends(step, filter.from, filter.failed_only, most))
    }

    /// Takes in the end of a run that never started.
    pub fn close_unstarted(&self, end: &FinishedRun, is_retry: bool, now: Micros) {
        match is_retry {
            true => self.close_workflow(end.info.id, &end.outcome, now),
            false => self.workflows.signals.forget(end.info.id),
        }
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
    pub fn retry_workflow(self: &Arc<Self>, run: RunId) -> Option<Result<RunHandle, Error>> {
        let workflow = self.workflows.get(run)?;
        Some(match &workflow.owner {
            Owner::Job(owner) => self.with_job(&workflow.plan.run.job_id, |job, now| {
                if !std::ptr::eq(owner.as_ptr(), Arc::as_ptr(job.effects.0)) {
                    return Err(Error::job_of_run_removed(run));
                }
                self.workflows.reopen(run, |plan| {
                    self.request_run(|reply| {
                        job.request_workflow_retry(&plan.run, Some(reply), now)
                    })
                })
            }),
            Owner::Enqueued(work) => self.open_registry().and_then(|registry| {
                self.workflows
                    .reopen(run, |plan| self.enqueue_retry(&registry, &plan.run, work, || Ok(())))
            }),
        })
    }
}

#[async_trait]
impl StepHost for Engine {
    async fn step_ends(
        &self,
        plan: &Arc<WorkflowPlan>,
        steps: Vec<usize>,
    ) -> Result<HashMap<usize, StepEnd>, Error> {
        let Some(workflow) = self.workflows.get(plan.run.id) else { return Ok(HashMap::new()) };
        let progress = workflow.progress.lock();
        Ok(steps
            .into_iter()
            .filter_map(|step| Some((step, progress.end_of(step, None)?)))
            .collect())
    }

    async fn item_ends(
        &self,
        plan: &Arc<WorkflowPlan>,
        step: usize,
        filter: ItemFilter,
    ) -> Result<ItemEnds, Error> {
        self.ends_of_items(plan.run.id, step, filter)
    }

    async fn add_items(
        &self,
        role: &StepRole,
        first: usize,
        mut items: Vec<Payload>,
    ) -> Result<(), Error> {
        let (run, ended) = (role.plan.run.id, || Error::no_run(role.info.id));
        let workflow = self.workflows.get(run).ok_or_else(ended)?;
        let mut progress = workflow.progress.lock();
        // A task may have outlived its step.
        progress
            .active
            .get(&role.info.id)
            .filter(|own| std::ptr::eq(&*own.role, role))
            .ok_or_else(ended)?;
        let list = progress.lists.entry(role.position).or_default();
        list.truncate(first);
        list.append(&mut items);
        Ok(())
    }
}
