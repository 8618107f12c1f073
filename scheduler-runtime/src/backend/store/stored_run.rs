//! A stored job's run that has started and not ended.

use scheduler_core::internal::{Micros, Now, to_instant};
use smol_str::SmolStr;

use super::format::{StoredAttempt, StoredFiring, StoredLease};
use crate::model::outcome::CancelReason;
use crate::model::run::RunInfo;
use crate::model::status::{RunState, RunStatus};
use crate::state::effects::{ActiveRuns, RunSignal};
use crate::state::progress::{Conditions, RunPhase, RunProgress};
use crate::state::run::{Firing, JobRef, QueuedRun, RunDetails};

pub(super) struct StoredRun {
    pub firing: Firing,
    pub details: Option<Box<RunDetails>>,
    pub progress: RunProgress,
    pub started: Micros,
    pub lease: Option<StoredLease>,
    /// When its lease ends. For a workflow's run, when its attempt came due.
    pub lease_end: Micros,
    /// The node that made its last attempt, while it has no lease.
    pub last_node: Option<SmolStr>,
    pub is_cancelling: bool,
    /// Its job was removed.
    pub is_orphaned: bool,
    /// Its job has been given data since its attempt began.
    pub is_outdated: bool,
    pub is_workflow: bool,
}

impl StoredRun {
    /// A run whose first attempt is due at `now`.
    pub fn new(QueuedRun { firing, details, .. }: QueuedRun<()>, now: Micros) -> Self {
        let attempt = StoredAttempt { started: now, attempt: 1, until: now, ..Default::default() };
        Self::with(firing, details, attempt)
    }

    pub fn read((firing, attempt): (StoredFiring, StoredAttempt)) -> Self {
        let (firing, details) = firing.read();
        Self::with(firing, details, attempt)
    }

    fn with(firing: Firing, details: Option<Box<RunDetails>>, stored: StoredAttempt) -> Self {
        let mut progress = RunProgress {
            phase: RunPhase::Running,
            attempts: stored.attempt,
            crashes: stored.crashes,
            failure: stored.failure.map(Into::into),
        };
        if stored.lease.is_none() && !stored.is_orchestrating {
            progress.give_back(stored.until);
        }
        Self {
            firing,
            details,
            progress,
            started: stored.started,
            lease: stored.lease,
            lease_end: stored.until,
            last_node: stored.last_node,
            is_cancelling: stored.cancelling,
            is_orphaned: stored.orphaned,
            is_outdated: stored.outdated,
            is_workflow: stored.is_workflow,
        }
    }

    pub fn stored(&self) -> (StoredFiring, StoredAttempt) {
        let attempt = StoredAttempt {
            started: self.started,
            attempt: self.progress.attempt(),
            until: self.until(),
            lease: self.lease.clone(),
            last_node: self.last_node.clone(),
            failure: self.progress.failure.as_ref().map(Into::into),
            crashes: self.progress.crashes,
            cancelling: self.is_cancelling,
            orphaned: self.is_orphaned,
            outdated: self.is_outdated,
            is_workflow: self.is_workflow,
            is_orchestrating: self.is_orchestrating(),
        };
        (StoredFiring::new(&self.firing, self.details.as_deref()), attempt)
    }

    pub fn info(&self, job: JobRef<'_>) -> RunInfo {
        job.info_of(&self.firing, self.details.as_deref())
    }

    /// When its next attempt is due, or else when its lease ends.
    pub fn until(&self) -> Micros {
        self.progress.waits_until().unwrap_or(self.lease_end)
    }

    pub fn is_leased(&self) -> bool {
        self.lease.is_some()
    }

    /// Whether it waits for its next attempt.
    pub fn is_waiting(&self) -> bool {
        self.progress.waits_until().is_some()
    }

    /// Whether it is a workflow's run whose steps are under way. That takes no lease.
    pub fn is_orchestrating(&self) -> bool {
        !self.is_waiting() && !self.is_leased()
    }

    pub fn fence(&self) -> Option<u64> {
        self.lease.as_ref().map(|lease| lease.fence)
    }

    /// A pause is left out: it only keeps the run from being claimed.
    pub fn conditions(&self) -> Conditions {
        let cancel = self.is_cancelling.then_some(CancelReason::Requested);
        Conditions { cancel, is_orphaned: self.is_orphaned, is_paused: false }
    }
}

impl ActiveRuns for Vec<StoredRun> {
    fn count(&self) -> usize {
        self.len()
    }

    fn request_cancel(&mut self, number: u64) -> bool {
        let run = self.iter_mut().find(|run| run.firing.number == number);
        run.map(|run| run.is_cancelling = true).is_some()
    }

    fn signal(&mut self, signal: RunSignal) {
        for run in self {
            match signal {
                RunSignal::JobRemoved => run.is_orphaned = true,
                RunSignal::DataReplaced => run.is_outdated = true,
                RunSignal::JobResumed => {}
            }
        }
    }

    fn defies_pause(&self, number: u64) -> bool {
        self.iter().any(|run| run.firing.number == number && run.firing.defies_pause)
    }

    fn statuses(&self, job: JobRef<'_>, now: Now) -> Vec<RunStatus> {
        let status = |run: &StoredRun| {
            let (status, lease) =
                (run.progress.status(run.info(job), run.is_cancelling), &run.lease);
            let is_lost = run.is_leased() && run.lease_end <= now.wall;
            RunStatus {
                state: if is_lost { RunState::NodeLost } else { status.state },
                started_at: Some(to_instant(run.started)),
                holder: lease.as_ref().map(|lease| lease.node_id),
                node: lease.as_ref().map(|lease| &lease.node).or(run.last_node.as_ref()).cloned(),
                ..status
            }
        };
        self.iter().map(status).collect()
    }
}
