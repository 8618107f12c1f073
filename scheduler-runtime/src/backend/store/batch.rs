//! The shape of every change to stored jobs: lock and read, decide, write, commit, tell.

use std::collections::HashSet;

use scheduler_core::internal::{Micros, to_micros};
use smol_str::SmolStr;

use super::StoreNode;
use super::job::StoredJob;
use super::notices::JobNotice;
use super::sql::locking::{JobRow, Selection, TransactionContext};
use super::sql::session::Session;
use super::sql::writing::Write;
use super::workflow::WorkflowChange;
use crate::model::error::Error;
use crate::model::history::RunRecord;

pub(super) struct Batch {
    pub jobs: Vec<StoredJob>,
    pub context: TransactionContext,
}

/// What follows from a transaction's writes, should it commit.
#[derive(Default)]
pub(super) struct Changes {
    /// The earliest `wake_at` that it wrote.
    pub wake_at: Option<Micros>,
    /// The earliest pending action that it left.
    pub action_at: Option<Micros>,
    pub has_changes: bool,
    /// A row that it meant to make was made by another transaction first.
    pub has_lost_race: bool,
    /// Another node may be waiting to hear of it.
    pub is_urgent: bool,
    pub workflow_changes: Vec<WorkflowChange>,
    staged: Vec<Write>,
    notices: Vec<JobNotice>,
    /// How many of the notices have been through the history.
    recorded: usize,
}

impl Changes {
    pub fn stage(&mut self, mut job: StoredJob) {
        let write = job.write();
        if let Some(
            Write::Insert { status, .. }
            | Write::Update { status, .. }
            | Write::Quiet { status, .. },
        ) = &write
        {
            self.wake_at = self.wake_at.into_iter().chain(status.wake_at).min();
        }
        self.staged.extend(write);
        self.workflow_changes.append(&mut job.machine.effects.workflow_changes);
        job.pass_notices(&mut self.notices);
    }

    pub fn tell(&mut self, notice: JobNotice) {
        self.notices.push(notice);
    }
}

impl StoreNode {
    pub(super) async fn lock(
        &self,
        session: &mut Session<'_>,
        selection: Selection<'_>,
    ) -> Result<Batch, Error> {
        let rows = session.lock_jobs(selection).await?;
        self.read(session, rows, HashSet::new()).await
    }

    /// `groups` are those that jobs are about to join.
    pub(super) async fn read(
        &self,
        session: &mut Session<'_>,
        rows: Vec<JobRow>,
        groups: HashSet<SmolStr>,
    ) -> Result<Batch, Error> {
        let context = session.context(&rows, groups).await?;
        Ok(Batch { jobs: self.each_job(rows, &context).collect(), context })
    }

    /// Jobs that are read, changed and staged one at a time stay in the processor's cache.
    pub(super) fn each_job(
        &self,
        rows: Vec<JobRow>,
        context: &TransactionContext,
    ) -> impl Iterator<Item = StoredJob> {
        rows.into_iter().map(|row| {
            let is_shared_pause = context.pauses(row.group.as_ref());
            StoredJob::of_row(self, row, is_shared_pause, context.now)
        })
    }

    pub(super) async fn write(
        &self,
        session: &mut Session<'_>,
        jobs: Vec<StoredJob>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        jobs.into_iter().for_each(|job| changes.stage(job));
        self.flush(session, changes).await
    }

    /// Sends what has been staged to the database.
    pub(super) async fn flush(
        &self,
        session: &mut Session<'_>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        let workflow_changes = std::mem::take(&mut changes.workflow_changes);
        if !workflow_changes.is_empty() {
            Box::pin(self.advance_workflows(session, workflow_changes, changes)).await?;
        }
        changes.has_changes |= !changes.staged.is_empty();
        changes.has_lost_race |= !session.write_jobs(std::mem::take(&mut changes.staged)).await?;

        let earlier = std::mem::replace(&mut changes.recorded, changes.notices.len());
        let ended = changes.notices[earlier..].iter().filter_map(JobNotice::ended);
        let is_manual = |run: &RunRecord| run.info().trigger_id.is_none();
        let records: Vec<_> =
            ended.filter(|run| self.store.keeps_history || is_manual(run)).collect();
        changes.is_urgent |= records.iter().copied().any(is_manual);
        session.record_runs(records).await
    }

    /// Ends a caller's transaction. Other nodes are told of work that polling would find too late.
    pub(super) async fn commit_for_caller(
        &self,
        session: Session<'_>,
        mut changes: Changes,
    ) -> Result<(), Error> {
        changes.is_urgent |= self.is_near(changes.wake_at);
        self.commit(session, changes).await
    }

    pub(super) fn is_near(&self, wake_at: Option<Micros>) -> bool {
        wake_at.is_some_and(|at| at < self.now().wall + 2 * to_micros(self.store.poll_interval))
    }

    pub(super) async fn commit(
        &self,
        mut session: Session<'_>,
        changes: Changes,
    ) -> Result<(), Error> {
        if changes.is_urgent {
            session.notify().await?;
        }
        session.commit().await?;
        changes.notices.into_iter().for_each(|notice| self.publish(notice));
        changes.action_at.into_iter().for_each(|at| self.pending_actions.set(at));
        // Whether this node can run what was written, it finds out by claiming.
        if let Some(at) = changes.wake_at.filter(|_| self.is_near(changes.wake_at)) {
            self.polling.set_alarm(at);
        }
        Ok(())
    }

    /// Changes the selected jobs in one transaction, unless `act` fails.
    pub(super) async fn revise<T>(
        &self,
        selection: Selection<'_>,
        act: impl FnOnce(&mut Batch, &mut Changes) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut session = self.store.write().await?;
        let mut batch = self.lock(&mut session, selection).await?;
        let mut changes = Changes::default();
        let result = act(&mut batch, &mut changes);
        if result.is_err() {
            // That a row can't be read is worth writing down all the same.
            batch.jobs.retain(|job| job.fault.is_some());
        }
        let removed = batch.jobs.iter().filter(|job| job.is_redefined && !job.exists());
        let removed: Vec<_> = removed.map(|job| job.id().clone()).collect();
        session.release(&removed).await?;
        let code =
            removed.into_iter().filter_map(|id| Some((self.registration(&id)?, id))).collect();
        self.write(&mut session, batch.jobs, &mut changes).await?;
        self.commit_for_caller(session, changes).await?;
        self.let_go(code);
        result
    }
}
