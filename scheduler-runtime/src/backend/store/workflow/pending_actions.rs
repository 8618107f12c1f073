//! What a workflow's run leaves for any node to do: give its outcome to its job, stop it at its
//! timeout, and cancel its steps. A pending action needs no permit, so a step that hangs can't hold
//! it up.

use std::collections::HashSet;
use std::time::Duration;

use scheduler_core::internal::to_micros;
use smol_str::{SmolStr, ToSmolStr};

use super::WorkflowChange;
use super::advance::LoadedWorkflow;
use super::steps::StepId;
use crate::backend::store::StoreNode;
use crate::backend::store::batch::Changes;
use crate::backend::store::job::StoredJob;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::sql::session::Session;
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::STEP_RUN;
use crate::support::backoff::Backoff;

/// How many pending actions are taken on at once.
const ACTIONS_AT_ONCE: usize = 256;

/// The loop that does the pending actions.
pub(in crate::backend::store) struct ActionRunner<'a> {
    pub node: &'a StoreNode,
}

impl ActionRunner<'_> {
    pub async fn run(self) {
        let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
        loop {
            self.node.wait_for(&self.node.pending_actions).await;
            let _busy = self.node.actions_in_progress.lock().await;
            let is_done = self.do_pending_actions().await.unwrap_or_else(|error| {
                self.node.note_failure(Duty::Workflows, "workflow", &error);
                false
            });
            if is_done {
                backoff.reset();
                self.node.engine.failures.note_success(&Duty::Workflows);
                self.node.polling.poll_now();
            } else {
                self.node.pending_actions.set(self.node.now().wall + to_micros(backoff.next()));
            }
        }
    }

    /// Returns `false` if one has to wait for a job's row, or the database refuses it.
    pub async fn do_pending_actions(&self) -> Result<bool, Error> {
        loop {
            let mut session = self.node.store.read().await?;
            let rows = session.pending_actions(ACTIONS_AT_ONCE).await?;
            let workflows = self.node.read_workflows(&mut session, rows).await?;
            session.commit().await?;
            let count = workflows.len();
            let (over, active): (Vec<_>, Vec<_>) =
                workflows.into_iter().partition(LoadedWorkflow::is_over);
            let mut deferred = 0;
            for workflow in active {
                deferred += self.defer_if_refused(self.halt(workflow).await.map(|()| 0))?;
            }
            let mut batches = Vec::from_iter(over.chunks(ACTIONS_AT_ONCE));
            while let Some(batch) = batches.pop() {
                match self.hand_over(batch).await {
                    Err(error) if error.row_refusal().is_some() && batch.len() > 1 => {
                        batches.extend(batch.chunks(batch.len().div_ceil(2)));
                    }
                    result => deferred += self.defer_if_refused(result)?,
                }
            }
            if count < ACTIONS_AT_ONCE || deferred == count {
                return Ok(deferred == 0);
            }
        }
    }

    /// A pending action that the database refuses counts as one that has to wait, so that the
    /// others go on.
    fn defer_if_refused(&self, deferred: Result<usize, Error>) -> Result<usize, Error> {
        match deferred {
            Err(error) if error.row_refusal().is_some() => {
                self.node.note_failure(Duty::Workflows, "workflow", &error);
                Ok(1)
            }
            deferred => deferred,
        }
    }

    /// Cancels the active steps of a run that is stopped, or whose time is up.
    async fn halt(&self, seen: LoadedWorkflow) -> Result<(), Error> {
        let (run, steps) = (seen.row.run, seen.active_steps());
        let ids: Vec<_> = steps.iter().map(|&step| StepId { run, step }.to_smolstr()).collect();
        let (mut session, mut changes) = (self.node.store.write().await?, Changes::default());
        let mut batch = self.node.lock(&mut session, Selection::Ids(&ids)).await?;
        let (mut workflows, now) =
            (self.node.lock_workflows(&mut session, [run]).await?, batch.context.now);
        // Another node may have done it, and the run may even have been retried since.
        workflows.retain(|workflow| {
            workflow.row.action_at.is_some_and(|at| at <= now) && !workflow.is_over()
        });
        let Some(workflow) = workflows.first_mut() else { return session.commit().await };
        // Unless it is stopped already, the pending action is its timeout.
        self.node.stop_workflow(workflow, CancelReason::Timeout, now, &mut changes);
        let found = batch.jobs.iter().filter_map(|job| StepId::parse(job.id()));
        let found: HashSet<_> = found.map(|id| id.step).collect();
        let (seen, unseen): (Vec<_>, Vec<_>) =
            workflow.active_steps().into_iter().partition(|step| steps.binary_search(step).is_ok());
        for job in &mut batch.jobs {
            job.contain(|job| self.node.cancel_run(job, STEP_RUN));
        }
        // A step's node may be gone, with none left that could claim the step and so recover it.
        if unseen.is_empty() {
            let leases =
                batch.jobs.iter().flat_map(|job| &job.machine.running).map(|run| run.until());
            workflow.row.action_at = leases.min().map(|end| end.max(now + self.node.lease() / 20));
        }
        // A step whose row someone has deleted would otherwise be active for ever.
        for step in seen.into_iter().filter(|step| !found.contains(step)) {
            changes.workflow_changes.push(WorkflowChange::lost(
                StepId { run, step },
                now,
                "its row is gone",
            ));
        }
        self.node.write_workflows(&mut session, workflows, &mut changes).await?;
        changes.is_urgent = true;
        self.node.write(&mut session, batch.jobs, &mut changes).await?;
        self.node.commit(session, changes).await?;
        self.node.check_on(&ids);
        Ok(())
    }

    /// Gives their outcomes to the jobs of runs that are over, and returns how many have to wait.
    /// It waits for no job's row, since the application may hold one for as long as it likes.
    async fn hand_over(&self, seen: &[LoadedWorkflow]) -> Result<usize, Error> {
        let mut ids: Vec<SmolStr> =
            seen.iter().map(|workflow| workflow.row.job_id.clone()).collect();
        ids.sort();
        ids.dedup();
        let (mut session, mut changes) = (self.node.store.write().await?, Changes::default());
        let mut batch = self.node.lock(&mut session, Selection::FreeIds(&ids)).await?;
        ids.retain(|id| batch.jobs.iter().all(|job| job.id() != id));
        let locked = if ids.is_empty() { [].into() } else { session.existing_jobs(&ids).await? };
        let (deferred, free): (Vec<_>, Vec<_>) =
            seen.iter().partition(|workflow| locked.contains(&workflow.row.job_id));

        let mut workflows = self
            .node
            .lock_workflows(&mut session, Vec::from_iter(free.iter().map(|own| own.row.run)))
            .await?;
        workflows.retain(LoadedWorkflow::is_over);
        for workflow in &mut workflows {
            let Some(ended) = workflow.row.action_at.take() else { continue };
            let job = batch.jobs.iter_mut().find(|job| job.key() == workflow.row.run.job);
            // A row that is mended will still have the run, and wait for its end.
            if job.as_ref().is_some_and(|job| job.fault.is_some()) {
                workflow.row.action_at = Some(batch.context.now + self.node.lease());
                continue;
            }
            let (outcome, run) = (self.outcome_of(&mut session, workflow).await?, workflow.row.run);
            let ended = ended.min(batch.context.now);
            workflow.row.is_open = false;
            let take =
                |job: &mut StoredJob| job.end_orchestration(run.number, outcome.clone(), ended);
            // Its job's row may have been set aside, and then removed.
            if !job.is_some_and(|job| job.contain(take)) {
                workflow.row.end = Some((outcome, ended));
            }
        }
        self.node.write_workflows(&mut session, workflows, &mut changes).await?;
        self.node.write(&mut session, batch.jobs, &mut changes).await?;
        self.node.commit_for_caller(session, changes).await.map(|()| deferred.len())
    }

    async fn outcome_of(
        &self,
        session: &mut Session<'_>,
        workflow: &LoadedWorkflow,
    ) -> Result<Outcome, Error> {
        let (plan, graph_state) = match &workflow.body {
            Ok((stored, graph_state)) => (&stored.plan, graph_state),
            Err(why) => return Ok(Outcome::failed_for_good(why.clone())),
        };
        let first = graph_state.failures(&plan.graph).next();
        let failure = match first {
            Some(step) => session.step_ends(plan, &[step]).await?.pop(),
            None => None,
        };
        Ok(plan.outcome(
            graph_state,
            workflow.row.stop,
            failure.as_ref().map(|(_, end)| end.run.outcome()),
        ))
    }
}
