//! Writing to the store how this node's runs have ended. A report is kept until it is written.

use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use scheduler_core::internal::{to_duration, to_instant};
use tokio::sync::Notify;

use super::contention::PATIENCE;
use super::leased_run::Grant;
use crate::backend::store::run::lifecycle::{LeaseEnd, RunOwner};
use crate::backend::store::sql::history::{Recording, RunExit};
use crate::backend::store::sql::locking::count_within_budget;
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::notices::{JobNotice, StoreNotice};
use crate::backend::store::transaction::owners::Locking;
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::event::Event;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::run::FinishedRun;
use crate::support::backoff::Backoff;

/// With this many runs that need no record, it is worth a second try at the few that are waited for.
const WORTH_DELETING: usize = 64;

#[derive(Default)]
pub(crate) struct Outbox {
    reports: Mutex<VecDeque<Report>>,
    filled: Notify,
    taken: Notify,
    /// Those whose rows were locked.
    deferred: Mutex<Vec<Report>>,
    has_deferred: Notify,
}

impl Outbox {
    pub fn push(&self, report: Report) {
        self.reports.lock().push_back(report);
        self.filled.notify_one();
    }

    pub fn defer(&self, reports: Vec<Report>) {
        if !reports.is_empty() {
            self.deferred.lock().extend(reports);
            self.has_deferred.notify_one();
        }
    }

    /// Claims that ran ahead of reports would only have more leased rows to pass over.
    pub async fn caught_up(&self) {
        while self.reports.lock().len() >= BATCH {
            self.taken.notified().await;
        }
    }

    fn take(&self, most: usize) -> Vec<Report> {
        let mut reports = self.reports.lock();
        let count = count_within_budget(reports.iter().take(most).map(|report| report.bytes));
        let taken = reports.drain(..count).collect();
        self.taken.notify_one();
        if !reports.is_empty() {
            self.filled.notify_one();
        }
        taken
    }
}

#[derive(Clone)]
pub(crate) struct Report {
    pub grant: Arc<Grant>,
    pub end: LeaseEnd,
    /// The size of its output, its saved data and its error.
    bytes: usize,
    /// It was sent in a transaction that may have committed unseen.
    pub is_in_doubt: bool,
    /// How often its row has been found locked, and at which count the lock is next waited for.
    deferrals: (u32, u32),
}

impl Report {
    pub fn new(grant: Arc<Grant>, end: LeaseEnd) -> Self {
        let bytes = match &end {
            LeaseEnd::Ended(ended) => {
                ended.results.output.as_ref().map_or(0, |output| output.to_string().len())
                    + ended.results.saved.as_ref().map_or(0, |saved| saved.to_text().len())
                    + ended.outcome.error().map_or(0, str::len)
            }
            LeaseEnd::Unstarted | LeaseEnd::Abandoned => 0,
        };
        Self { grant, end, bytes, is_in_doubt: false, deferrals: (0, 2) }
    }

    /// Whether the run ends with it, and has succeeded.
    pub fn is_success(&self) -> bool {
        matches!(&self.end, LeaseEnd::Ended(own) if own.outcome.is_success() && own.waits.snooze.is_none())
    }

    /// Nothing that can have happened to an enqueued run since its claim matters if it succeeds, but for
    /// the loss of its lease. So its row needn't be read.
    fn unread_exit(&self) -> Option<RunExit> {
        let LeaseEnd::Ended(ended) = &self.end else { return None };
        let Grant { info, claimed, .. } = &*self.grant;
        let is_plain = info.is_enqueued() && !info.is_step() && self.is_success();
        let mut run = is_plain.then(|| claimed.clone())?;
        run.note_survival(ended.started);
        run.progress.attempts -= u32::from(!ended.was_attempted);
        let (flags, info, results) = (run.flags, info.clone(), ended.results.clone());
        let (_, record) = run.end(info, Outcome::Succeeded, results, ended.ended);
        Some(RunExit::of_enqueued(record, flags))
    }
}

/// The loops that write reports.
pub(crate) struct Reporter<'a> {
    pub node: &'a StoreNode,
}

impl Reporter<'_> {
    fn backoff(&self) -> Backoff {
        let longest = (self.node.store.lease / 20).min(Duration::from_secs(1));
        Backoff::new(Duration::from_millis(1), longest)
    }

    pub(crate) async fn write_reports(&self) {
        let (node, outbox, mut backoff) = (self.node, &self.node.outbox, self.backoff());
        loop {
            let mut reports = outbox.take(node.batch_size.rows());
            if reports.is_empty() {
                outbox.filled.notified().await;
                continue;
            }
            match self.write_batch(&mut reports, Locking::Skip).await {
                Ok(()) => {
                    node.engine.failures.note_success(&Duty::Outcomes);
                    backoff.reset();
                    outbox.defer(reports);
                }
                Err(error) if error.row_refusal().is_some() => node.refused.add_batch(reports),
                Err(error) => {
                    node.batch_size.note_failure();
                    // So that they are written in batches still, and by whichever task can first.
                    reports.into_iter().rev().for_each(|own| outbox.reports.lock().push_front(own));
                    node.note_failure(Duty::Outcomes, "report", &error);
                    tokio::time::sleep(backoff.next()).await;
                }
            }
        }
    }

    /// Sends the reports whose rows were locked round again. Now and then it waits for the lock of a
    /// job, which may be [never free](super::contention).
    pub(crate) async fn write_deferred_reports(&self) {
        let (outbox, mut backoff) = (&self.node.outbox, self.backoff());
        loop {
            outbox.has_deferred.notified().await;
            let mut reports = std::mem::take(&mut *outbox.deferred.lock());
            if reports.iter().any(|report| report.deferrals.0 == 0) {
                backoff.reset();
            }
            reports.iter_mut().for_each(|report| report.deferrals.0 += 1);
            // One job a round, as the others' rows have mostly come free meanwhile.
            let due = reports.iter().filter(|own| own.deferrals.0 >= own.deferrals.1);
            if let Some(job) = due.filter_map(|own| own.grant.run.job.clone()).next() {
                let mut own: Vec<_> = reports
                    .extract_if(.., |own| own.grant.run.job.as_ref() == Some(&job))
                    .collect();
                _ = self.write_batch(&mut own, Locking::Wait).await;
                own.iter_mut().for_each(|own| own.deferrals.1 = own.deferrals.0.saturating_mul(2));
                reports.append(&mut own);
            } else {
                tokio::time::sleep(backoff.next()).await;
            }
            reports.into_iter().for_each(|report| outbox.push(report));
        }
    }

    /// Leaves in `reports` those that have to be tried again.
    pub(crate) async fn write_batch(
        &self,
        reports: &mut Vec<Report>,
        locking: Locking,
    ) -> Result<(), Error> {
        let (node, asked_at) = (self.node, self.node.now().steady);
        let mut session = match locking {
            Locking::Skip => node.reserved.write().await?,
            Locking::Wait => node.reserved.write_within(PATIENCE).await?,
        };
        let (mut exits, mut unrecorded, mut others) = (Vec::new(), Vec::new(), Vec::new());
        let may_delete = !node.store.keeps_history && reports.len() >= WORTH_DELETING;
        for report in reports.iter() {
            match report.unread_exit() {
                Some(exit)
                    if may_delete
                        && exit.recording == Recording::IfWanted
                        && report.deferrals.0 == 0 =>
                {
                    unrecorded.push((Arc::clone(&report.grant), exit));
                }
                Some(exit) => exits.push((Arc::clone(&report.grant), exit)),
                None => others.push(report),
            }
        }
        let mut changes = Changes::default();
        let (mut accepted, mut deferred) =
            self.complete(&mut session, &others, locking, &mut changes).await?;
        exits.sort_unstable_by_key(|(grant, _)| grant.info.id);
        let moved = session.end_runs(exits.iter().map(|(_, exit)| exit));
        let deleted = session.delete_unwatched_runs(&Vec::from_iter(
            unrecorded.iter().map(|(grant, _)| (grant.info.id, grant.fence)),
        ));
        let tentative = Vec::from_iter(unrecorded.iter().map(|(grant, _)| grant.fence));
        exits.append(&mut unrecorded);
        if reports.iter().any(|report| report.grant.claimed.limits.is_some()) {
            changes.tell_others(Urgency::Lanes);
        }
        // What a node that is leaving gives back, it won't claim itself.
        if node.engine.shutdown.has_begun() {
            node.share_work(&mut changes);
        }
        if let Err(error) = changes.finish(&mut session).await {
            accepted.extend(exits.iter().map(|(grant, _)| grant.fence));
            let sent = reports.iter_mut().filter(|report| accepted.contains(&report.grant.fence));
            sent.for_each(|report| report.is_in_doubt |= error.row_refusal().is_none());
            return Err(error);
        }
        accepted.extend(session.get(moved).await?);
        accepted.extend(session.get(deleted).await?);
        drop(session);
        deferred.extend(tentative.into_iter().filter(|fence| !accepted.contains(fence)));

        for (grant, exit) in exits.into_iter().filter(|(grant, _)| accepted.contains(&grant.fence))
        {
            let (job, label) = (grant.info.job_id.clone(), grant.label.clone());
            node.publish(JobNotice::new(job, label, StoreNotice::Ended(Box::new(exit))));
        }
        node.follow_up(changes);
        node.batch_size.note_success(to_duration(node.now().steady - asked_at));
        let written: Vec<_> =
            reports.extract_if(.., |own| !deferred.contains(&own.grant.fence)).collect();
        for refused in written.iter().filter(|report| !accepted.contains(&report.grant.fence)) {
            _ = AssertUnwindSafe(self.tell_of_refusal(refused)).catch_unwind().await;
        }
        node.leases.release(written.iter().map(|report| report.grant.fence));
        Ok(())
    }

    /// Applies reports to their runs. Returns the fences of those that it has accepted, and of those
    /// whose rows it couldn't have.
    async fn complete(
        &self,
        session: &mut Session<'_>,
        reports: &[&Report],
        locking: Locking,
        changes: &mut Changes,
    ) -> Result<(HashSet<u64>, HashSet<u64>), Error> {
        if reports.is_empty() {
            return Ok(Default::default());
        }
        let runs = Vec::from_iter(reports.iter().map(|report| report.grant.run.clone()));
        let owners = self.node.lock_owners(session, &runs, locking).await?;
        let deferred = reports.iter().filter(|own| owners.skipped.contains(&own.grant.run.id));
        let deferred = deferred.map(|report| report.grant.fence).collect();
        let places: HashMap<_, _> = reports.iter().map(|own| own.grant.fence).zip(0..).collect();
        let complete = |owner: &mut dyn RunOwner| {
            let own = owner.runs().iter().filter_map(|run| places.get(&run.fence()?).copied());
            let mut own: Vec<usize> = own.collect();
            own.sort_unstable();
            let own = own.into_iter().map(|place| reports[place]);
            let accepted = own.filter(|own| owner.complete(own.grant.fence, own.end.clone()));
            accepted.map(|report| report.grant.fence).collect()
        };
        let accepted = owners.change(self.node, session, changes, complete).await?;
        self.node.flush(session, changes).await?;
        Ok((accepted.into_iter().collect(), deferred))
    }

    async fn tell_of_refusal(&self, Report { grant, end, is_in_doubt, .. }: &Report) {
        let LeaseEnd::Ended(ended) = end else { return };
        let (info, fence) = (grant.info.clone(), grant.fence);
        let (job, outcome) = (grant.info.job_id(), ended.outcome.to_string());
        if *is_in_doubt || grant.may_be_completed.load(Relaxed) {
            // It may have been refused only because it had been accepted already, or a recovery found its success.
            let finding = async {
                let mut session = self.node.reserved.read().await?;
                let records = session.find_runs(&[info.id]);
                session.finish().await?;
                session.get(records).await
            };
            let records = finding.await.unwrap_or_default();
            if let Some(record) = records.into_iter().find(|own| own.fence() == Some(fence)) {
                return self.node.engine.events.emit(|| Event::of_end(record.run));
            } else if *is_in_doubt {
                return tracing::warn!(
                    job,
                    fence,
                    outcome,
                    "the store may not have taken the run's outcome"
                );
            }
        }
        tracing::warn!(
            job,
            fence,
            outcome,
            "the store refused the run's outcome, as its lease was lost"
        );
        self.node.engine.events.emit(|| {
            Event::of_end(FinishedRun {
                started_at: Some(to_instant(ended.started)),
                duration: to_duration(ended.ended - ended.started),
                lateness: to_duration(ended.started - info.scheduled_at.timestamp_micros()),
                attempts: grant.claimed.progress.attempt(),
                ..FinishedRun::unstarted(info, Outcome::Cancelled(CancelReason::LeaseLost))
            })
        });
    }
}
