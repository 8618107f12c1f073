//! The leases that this node has, and what it does as they age.
//!
//! Their times are counted on the monotonic clock, from before the database was asked, so the node
//! always believes that a lease ends earlier than it does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::internal::{Micros, to_duration};
use smol_str::SmolStr;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::StoreNode;
use super::job::StoredJob;
use super::leased_run::LeasedRun;
use super::report::Report;
use crate::environment::run_control::Flag;
use crate::executor::attempts::GRACE;
use crate::model::run::RunInfo;

/// How long before the end of its lease a run that can't be renewed is cancelled, at most.
const MARGIN: Micros = 3_000_000;

/// By fence.
#[derive(Default)]
pub(super) struct Leases {
    held: Mutex<HashMap<u64, HeldLease>>,
    written: Notify,
}

pub(super) struct HeldLease {
    run: Arc<LeasedRun>,
    /// When the lease was last asked for.
    since: Micros,
    stage: Stage,
    renewal: Renewal,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// Its end has yet to be written.
    Ended,
    /// The database refuses its end. The lease is kept meanwhile, or the run would be repeated.
    EndRefused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Renewal {
    Granted,
    Requested,
    Denied,
}

impl Leases {
    /// Whether this node is about to write of one of the job's runs, so that a claim would decide
    /// on what is out of date.
    pub fn has_report_for(&self, job: &StoredJob) -> bool {
        job.machine.running.iter().any(|run| {
            let stage = run.fence().and_then(|fence| Some(self.held.lock().get(&fence)?.stage));
            stage.is_some_and(|stage| stage != Stage::Running || run.until() <= job.now.wall)
        })
    }

    pub fn mark_ended(&self, fence: u64) {
        self.held.lock().entry(fence).and_modify(|held| held.stage = Stage::Ended);
    }

    pub fn mark_end_refused(&self, fence: u64) {
        self.held.lock().entry(fence).and_modify(|held| held.stage = Stage::EndRefused);
    }

    pub fn info(&self, fence: u64) -> Option<(RunInfo, u32)> {
        let run = Arc::clone(&self.held.lock().get(&fence)?.run);
        Some((run.info.clone(), run.control.lease.as_ref()?.attempt))
    }

    /// Forgets the runs whose ends are written.
    pub fn release(&self, fences: impl IntoIterator<Item = u64>) {
        let mut held = self.held.lock();
        let released: Vec<_> = fences.into_iter().map(|fence| held.remove(&fence)).collect();
        drop(held);
        drop(released);
        self.written.notify_waiters();
    }

    pub fn unwritten(&self) -> usize {
        self.held.lock().values().filter(|held| held.stage != Stage::Running).count()
    }

    pub async fn all_written(&self) {
        loop {
            let written = self.written.notified();
            if self.unwritten() == 0 {
                return;
            }
            written.await;
        }
    }

    pub fn runs(&self) -> Vec<Arc<LeasedRun>> {
        self.held.lock().values().map(|held| Arc::clone(&held.run)).collect()
    }

    pub fn take_all(&self) -> HashMap<u64, HeldLease> {
        std::mem::take(&mut self.held.lock())
    }
}

impl StoreNode {
    /// Queues a report for writing.
    pub(super) fn report(&self, report: Report) {
        if report.completion.is_some() {
            self.leases.mark_ended(report.fence);
        }
        self.outbox.push(report);
    }

    fn margin(&self) -> Micros {
        MARGIN.min(self.lease() / 4)
    }

    /// How long a run has to wind up within that margin.
    pub(super) fn grace(&self) -> Duration {
        GRACE.min(to_duration(self.margin() / 2))
    }

    /// Returns when the run must stop, unless its lease is renewed.
    pub(super) fn hold_lease(
        &self,
        run: &Arc<LeasedRun>,
        permit: OwnedSemaphorePermit,
        since: Micros,
    ) -> Micros {
        let (stage, renewal) = (Stage::Running, Renewal::Granted);
        let held = HeldLease { run: Arc::clone(run), since, stage, renewal, _permit: permit };
        self.leases.held.lock().insert(run.fence, held);
        since + self.lease() - self.margin()
    }

    /// Asks for renewals, and stops the runs that haven't got one in time.
    pub(super) async fn keep_leases(&self) {
        let (lease, margin) = (self.lease(), self.margin());
        loop {
            let now = self.now().steady;
            // A lease that is taken meanwhile has nothing due for a third of its length.
            let mut next = now + lease / 6;
            let mut is_past = |at: Micros| {
                next = if at > now { next.min(at) } else { next };
                at <= now
            };
            let (mut reports, mut losing) = (Vec::new(), Vec::new());
            for (fence, held) in self.leases.held.lock().iter_mut() {
                let is_kept = held.stage != Stage::Ended && held.renewal == Renewal::Granted;
                if is_kept && is_past(held.since + lease / 3) {
                    held.renewal = Renewal::Requested;
                    reports.push(Report::renew(held.run.job_id.clone(), *fence));
                }
                if held.stage == Stage::Running && is_past(held.since + lease - margin) {
                    losing.extend(
                        Some(Arc::clone(&held.run.control)).filter(|own| !own.is(Flag::LEASE_LOST)),
                    );
                }
            }
            reports.into_iter().for_each(|report| self.report(report));
            losing.iter().for_each(|control| control.stop(Flag::LEASE_LOST));
            tokio::time::sleep_until(self.engine.clock.instant_of(next)).await;
        }
    }

    /// Renews the leases of these jobs now, which is how the node learns of a cancel request.
    pub(super) fn check_on(&self, jobs: &[SmolStr]) {
        if jobs.is_empty() {
            return;
        }
        let mut reports = Vec::new();
        for (fence, held) in self.leases.held.lock().iter_mut() {
            if (held.stage, held.renewal) == (Stage::Running, Renewal::Granted)
                && !held.run.control.is(Flag::CANCEL_REQUESTED)
                && jobs.contains(&held.run.job_id)
            {
                held.renewal = Renewal::Requested;
                reports.push(Report::renew(held.run.job_id.clone(), *fence));
            }
        }
        reports.into_iter().for_each(|report| self.report(report));
    }

    /// `answer` is whether the run is asked to stop, or `None` if its lease is lost.
    pub(super) fn note_renewal(&self, fence: u64, answer: Option<bool>, asked_at: Micros) {
        let mut leases = self.leases.held.lock();
        let Some(held) = leases.get_mut(&fence) else { return };
        (held.renewal, held.since) = match answer {
            Some(_) => (Renewal::Granted, asked_at),
            None => (Renewal::Denied, held.since),
        };
        if held.stage != Stage::Running {
            return;
        }
        let control = Arc::clone(&held.run.control);
        drop(leases);
        match answer {
            Some(false) => {}
            Some(true) => control.stop(Flag::CANCEL_REQUESTED),
            None => control.stop(Flag::LEASE_LOST),
        }
    }
}
