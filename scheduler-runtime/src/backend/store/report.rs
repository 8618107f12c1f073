//! Writing to the store what has become of this node's runs. A report is kept until it is written.

use std::collections::{HashSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use scheduler_core::internal::{Micros, to_duration, to_instant};
use smol_str::SmolStr;
use tokio::sync::Notify;

use super::batch::Changes;
use super::job::StoredJob;
use super::runs::Completion;
use super::sql::locking::Selection;
use super::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::event::Event;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::run::FinishedRun;
use crate::support::backoff::Backoff;

#[derive(Default)]
pub(super) struct Outbox {
    reports: Mutex<VecDeque<Report>>,
    filled: Notify,
    taken: Notify,
}

impl Outbox {
    pub fn push(&self, report: Report) {
        self.reports.lock().push_back(report);
        self.filled.notify_one();
    }

    /// Claims that ran ahead of reports would only have more leased rows to pass over.
    pub async fn caught_up(&self) {
        while self.reports.lock().len() >= BATCH {
            self.taken.notified().await;
        }
    }
}

#[derive(Clone)]
pub(super) struct Report {
    pub job: SmolStr,
    pub fence: u64,
    /// Absent in a request for renewal.
    pub completion: Option<Completion>,
    /// It was accepted by a transaction that may have committed unseen.
    pub is_in_doubt: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Verdict {
    Accepted {
        is_cancelling: bool,
    },
    #[default]
    Refused,
    /// Another transaction has the job's row.
    Deferred,
}

impl Report {
    pub fn renew(job: SmolStr, fence: u64) -> Self {
        Self { job, fence, completion: None, is_in_doubt: false }
    }

    pub fn end(job: SmolStr, fence: u64, completion: Completion) -> Self {
        Self { job, fence, completion: Some(completion), is_in_doubt: false }
    }

    /// `until` is when a lease that is renewed now will end.
    fn judge(&self, job: &mut StoredJob, until: Micros) -> Verdict {
        let answer = match self.completion.clone() {
            Some(completion) => job.complete(self.fence, completion).then_some(false),
            None => job.renew(self.fence, until),
        };
        answer.map_or(Verdict::Refused, |is_cancelling| Verdict::Accepted { is_cancelling })
    }
}

/// The loops that write reports.
pub(super) struct Reporter<'a> {
    pub node: &'a StoreNode,
}

impl Reporter<'_> {
    pub(super) async fn write_reports(&self) {
        let longest = (self.node.store.lease / 20).min(Duration::from_secs(1));
        let mut backoff = Backoff::new(Duration::from_millis(1), longest);
        let mut reports = Vec::new();
        loop {
            let carried = reports.len();
            {
                let mut outbox = self.node.outbox.reports.lock();
                let count = outbox.len().min(self.node.batch_size.rows());
                reports.extend(outbox.drain(..count));
                self.node.outbox.taken.notify_one();
                if !outbox.is_empty() {
                    self.node.outbox.filled.notify_one();
                }
            }
            if reports.is_empty() {
                self.node.outbox.filled.notified().await;
                continue;
            }
            let has_new = reports.len() > carried;
            let result = self.write_batch(&mut reports).await;
            match result.inspect(|()| self.node.engine.failures.note_success(&Duty::Outcomes)) {
                Ok(()) if reports.is_empty() => backoff.reset(),
                Ok(()) => {
                    if has_new && carried == 0 {
                        backoff.reset();
                    }
                    _ = tokio::time::timeout(backoff.next(), self.node.outbox.filled.notified())
                        .await;
                }
                Err(error) if error.row_refusal().is_some() => {
                    self.node.refused.add_batch(std::mem::take(&mut reports));
                }
                Err(error) => {
                    self.node.batch_size.note_failure();
                    // So that they are written in batches still, and by whichever task can first.
                    reports
                        .drain(..)
                        .rev()
                        .for_each(|own| self.node.outbox.reports.lock().push_front(own));
                    self.node.note_failure(Duty::Outcomes, "report", &error);
                    tokio::time::sleep(backoff.next()).await;
                }
            }
        }
    }

    /// Leaves in `reports` those that have to be tried again. It waits for no row, since the
    /// application may hold one for as long as it likes.
    pub(super) async fn write_batch(&self, reports: &mut Vec<Report>) -> Result<(), Error> {
        let asked_at = self.node.now().steady;
        let mut session = self.node.reserved.write().await?;
        reports.sort_by(|a, b| a.job.cmp(&b.job));
        let mut ids: Vec<_> = reports.iter().map(|report| report.job.clone()).collect();
        ids.dedup();
        let rows = session.lock_jobs(Selection::FreeIds(&ids)).await?;
        let context = session.context(&rows, HashSet::new()).await?;

        let (mut changes, until) = (Changes::default(), context.now + self.node.lease());
        let mut verdicts = vec![Verdict::Deferred; reports.len()];
        for mut job in self.node.each_job(rows, &context) {
            let (id, first) =
                (job.id().clone(), reports.partition_point(|own| own.job < *job.id()));
            let own =
                reports.iter().zip(&mut verdicts).skip(first).take_while(|(own, _)| own.job == id);
            own.for_each(|(report, verdict)| {
                *verdict = job.contain(|job| report.judge(job, until))
            });
            changes.stage(job);
        }
        let unseen =
            reports.iter().zip(&verdicts).filter(|(_, verdict)| **verdict == Verdict::Deferred);
        let unseen: Vec<_> = unseen.map(|(report, _)| report.job.clone()).collect();
        if !unseen.is_empty() {
            let locked = session.existing_jobs(&unseen).await?;
            for (report, verdict) in reports.iter().zip(&mut verdicts) {
                if *verdict == Verdict::Deferred && !locked.contains(&report.job) {
                    *verdict = Verdict::Refused;
                }
            }
        }
        self.node.flush(&mut session, &mut changes).await?;
        // What a node that is leaving gives back, it won't claim itself.
        changes.is_urgent |=
            self.node.engine.shutdown.has_begun() && self.node.is_near(changes.wake_at);
        if let Err(error) = self.node.commit(session, changes).await {
            for (report, verdict) in reports.iter_mut().zip(verdicts) {
                report.is_in_doubt |= matches!(verdict, Verdict::Accepted { .. });
            }
            return Err(error);
        }

        self.node.batch_size.note_success(to_duration(self.node.now().steady - asked_at));
        let (mut ended, mut refused) = (Vec::new(), Vec::new());
        for (report, verdict) in std::mem::take(reports).into_iter().zip(verdicts) {
            match (verdict, &report.completion) {
                (Verdict::Deferred, _) => reports.push(report),
                (Verdict::Accepted { is_cancelling }, None) => {
                    self.node.note_renewal(report.fence, Some(is_cancelling), asked_at);
                }
                (Verdict::Refused, None) => self.node.note_renewal(report.fence, None, asked_at),
                (Verdict::Accepted { .. }, Some(_)) => ended.push(report.fence),
                (Verdict::Refused, Some(_)) => {
                    ended.push(report.fence);
                    refused.push(report);
                }
            }
        }
        for report in refused {
            _ = AssertUnwindSafe(self.tell_of_refusal(report)).catch_unwind().await;
        }
        self.node.leases.release(ended);
        Ok(())
    }

    async fn tell_of_refusal(&self, Report { job, fence, completion, is_in_doubt }: Report) {
        let (Some(Completion::Ended(ended)), Some((info, attempts))) =
            (completion, self.node.leases.info(fence))
        else {
            return;
        };
        let (job, outcome) = (job.as_str(), ended.outcome.to_string());
        if is_in_doubt {
            // It may have been refused only because it had been accepted already.
            let records = self.node.find_runs(&[info]).await.unwrap_or_default();
            match records.into_iter().find(|record| record.fence() == Some(fence)) {
                Some(record) => self.node.engine.events.emit(|| Event::of_end(record.run)),
                None => tracing::warn!(
                    job,
                    fence,
                    outcome,
                    "the store may not have taken the run's outcome"
                ),
            }
            return;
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
                attempts,
                ..FinishedRun::unstarted(info, Outcome::Cancelled(CancelReason::LeaseLost))
            })
        });
    }
}
