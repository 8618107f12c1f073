//! What a workflow's run leaves for any node to do: end it with its outcome, stop it at its
//! timeout, and cancel its steps. A pending action needs no permit, so a step that hangs can't hold
//! it up.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use scheduler_core::internal::to_micros;

use super::WorkflowChange;
use super::advance::{LoadedWorkflow, lock_workflows, read_workflows, write_workflows};
use super::steps::StepId;
use crate::backend::store::StoreNode;
use crate::backend::store::run::lifecycle::RunOwner;
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::owners::{Locking, RunRef};
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::STEP_RUN;
use crate::model::run::RunId;
use crate::support::backoff::Backoff;

/// How many pending actions are taken on at once.
pub(super) const ACTIONS_AT_ONCE: usize = 256;

/// How far a round has got. A later one outweighs an earlier.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Done,
    /// Something has to wait for a job's row, or the database refuses it.
    Deferred,
    HasMore,
}

/// The loop that does the pending actions, and [wakes](super::waking) the waits.
pub(crate) struct ActionRunner<'a> {
    pub node: &'a StoreNode,
}

impl ActionRunner<'_> {
    pub async fn run(self) {
        let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
        loop {
            self.node.wait_until(&self.node.pending_actions).await;
            let _busy = self.node.actions_in_progress.lock().await;
            let progress = self.do_round().await.unwrap_or_else(|error| {
                self.node.note_failure(Duty::Workflows, "workflow", &error);
                Progress::Deferred
            });
            let now = self.node.now().wall;
            match progress {
                Progress::Done => {
                    backoff.reset();
                    self.node.engine.failures.note_success(&Duty::Workflows);
                    self.node.polling.poll_now();
                }
                Progress::Deferred => {
                    self.node.pending_actions.set(now + to_micros(backoff.next()))
                }
                Progress::HasMore => self.node.pending_actions.set(now),
            }
        }
    }

    /// Waking comes first, so that a stopped run's items are cancelled before a claim can take them.
    async fn do_round(&self) -> Result<Progress, Error> {
        let woken = self.wake_waits().await?;
        Ok(woken.max(if self.do_pending_actions().await? {
            Progress::Done
        } else {
            Progress::Deferred
        }))
    }

    /// Returns `false` if one has to wait for a job's row, or the database refuses it.
    pub async fn do_pending_actions(&self) -> Result<bool, Error> {
        loop {
            let mut session = self.node.store.read().await?;
            let rows = session.pending_actions(ACTIONS_AT_ONCE).await?;
            let workflows = read_workflows(self.node, &mut session, rows).await?;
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
    pub(super) fn defer_if_refused(&self, deferred: Result<usize, Error>) -> Result<usize, Error> {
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
        let (node, run, steps) = (self.node, seen.row.run, seen.handler_steps());
        let runs =
            Vec::from_iter(steps.iter().map(|&step| RunRef { id: run.of_step(step), job: None }));
        let (mut session, mut changes) = (node.store.write().await?, Changes::default());
        let owners = node.lock_owners(&mut session, &runs, Locking::Wait).await?;
        let (mut workflows, now) =
            (lock_workflows(node, &mut session, [run]).await?, owners.context.now);
        // Another node may have done it, and the run may even have been retried since.
        workflows.retain(|workflow| {
            workflow.row.action_at.is_some_and(|at| at <= now) && !workflow.is_over()
        });
        let Some(workflow) = workflows.first_mut() else { return session.commit().await };
        // Unless it is stopped already, the pending action is its timeout.
        workflow.stop(CancelReason::Timeout, now);
        let found: HashSet<_> = owners.runs.iter().map(|step| step.row.id).collect();
        let (seen, unseen): (Vec<_>, Vec<_>) = workflow
            .handler_steps()
            .into_iter()
            .partition(|step| steps.binary_search(step).is_ok());
        let expired = node.expired_among(&mut session, &owners.leases, &owners.context).await?;
        let cancel = |step: &mut dyn RunOwner| {
            step.cancel(STEP_RUN, &expired);
            Vec::from_iter(step.runs().iter().filter_map(|run| run.until()))
        };
        let lease_ends = owners.change(node, &mut session, &mut changes, cancel).await?;
        // A step's node may be gone, with none left that could claim the step and so recover it.
        if unseen.is_empty() {
            workflow.row.action_at =
                lease_ends.into_iter().min().map(|end| end.max(now + node.lease() / 20));
        }
        // A step whose row someone has deleted would otherwise be active for ever.
        for step in seen.into_iter().filter(|step| !found.contains(&run.of_step(*step))) {
            changes.workflow_changes.push(WorkflowChange::lost(
                StepId { run, step },
                None,
                now,
                "its row is gone",
            ));
        }
        write_workflows(node, &mut session, &mut workflows, &mut changes).await?;
        changes.tell_others(Urgency::Poll);
        node.flush(&mut session, &mut changes).await?;
        node.commit(session, changes).await
    }

    /// Gives their outcomes to the runs whose steps are over, and returns how many have to wait.
    /// It waits for no job's row, since the application may hold one for as long as it likes.
    async fn hand_over(&self, seen: &[LoadedWorkflow]) -> Result<usize, Error> {
        let (node, ids) = (self.node, Vec::from_iter(seen.iter().map(|workflow| workflow.row.run)));
        let (mut session, mut changes) = (node.store.write().await?, Changes::default());
        let rows = session.find_queued(&ids);
        let runs = Vec::from_iter(session.get(rows).await?.iter().map(RunRef::from));
        let owners = node.lock_owners(&mut session, &runs, Locking::Skip).await?;
        let (set_aside, deferred, now) =
            (owners.set_aside(), owners.skipped.len(), owners.context.now);

        let free: HashSet<_> =
            ids.into_iter().filter(|run| !owners.skipped.contains(run)).collect();
        // Those that they are nested in will hear of their ends, and have to be locked in the same order.
        let parents = seen.iter().filter_map(|own| Some(own.machine()?.plan.run.nested_in()?.0));
        let locked = Vec::from_iter(parents.chain(free.iter().copied()));
        let (mut workflows, mut ends) =
            (lock_workflows(node, &mut session, locked).await?, HashMap::new());
        workflows.retain(|own| own.is_over() && free.contains(&own.row.run));
        for workflow in &mut workflows {
            let Some(ended) = workflow.row.action_at.take() else { continue };
            // A row that is mended will still have the run, and wait for its end.
            if set_aside.contains(&workflow.row.run.job) {
                workflow.row.action_at = Some(now + node.lease());
                continue;
            }
            workflow.row.is_open = false;
            ends.insert(
                workflow.row.run,
                (self.outcome_of(&mut session, workflow).await?, ended.min(now)),
            );
        }
        let take = |owner: &mut dyn RunOwner| {
            let job = owner.parts().2.key;
            let runs = Vec::from_iter(
                owner.runs().iter().map(|run| RunId { job, number: run.firing.number }),
            );
            let is_taken = |run: &RunId| {
                ends.get(run).is_some_and(|(outcome, at)| {
                    owner.end_orchestration(run.number, outcome.clone(), *at)
                })
            };
            runs.into_iter().filter(is_taken).collect()
        };
        for run in owners.change(node, &mut session, &mut changes, take).await? {
            ends.remove(&run);
        }
        // Its job's row may have been set aside, and then removed.
        for workflow in &mut workflows {
            workflow.row.end = ends.remove(&workflow.row.run).or(workflow.row.end.take());
        }
        write_workflows(node, &mut session, &mut workflows, &mut changes).await?;
        node.flush(&mut session, &mut changes).await?;
        node.commit_for_caller(session, changes).await.map(|()| deferred)
    }

    async fn outcome_of(
        &self,
        session: &mut Session<'_>,
        workflow: &LoadedWorkflow,
    ) -> Result<Outcome, Error> {
        let machine = match &workflow.body {
            Ok((_, machine)) => machine,
            Err(why) => return Ok(Outcome::failed_for_good(why.clone())),
        };
        let failure = match machine.first_failure() {
            Some(step) => session.step_ends(&machine.plan, &[step]).await?.pop(),
            None => None,
        };
        Ok(machine.outcome(failure.as_ref().map(|(_, end)| end.run.outcome())))
    }
}
