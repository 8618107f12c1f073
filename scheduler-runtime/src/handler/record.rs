//! What a run's task, its contexts and its job share.
//!
//! A run of a job with default settings has no record until someone needs one, and most such runs
//! end first. Until then its job holds just enough to make it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use scheduler_core::internal::{Micros, to_instant};
use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::job::Settings;
use crate::backend::engine::Engine;
use crate::model::outcome::Outcome;
use crate::model::run::{FinishedRun, RunInfo};
use crate::model::status::{RunState, RunStatus};
use crate::state::few::Few;

#[derive(Default)]
pub(crate) struct RunControl {
    pub(crate) number: u64,
    pub(crate) scheduled: Micros,
    pub(crate) details: Option<Box<RunDetails>>,
    /// The job's settings and data as they were at the start.
    pub(crate) settings: Option<Arc<Settings>>,
    pub(crate) job_data: Option<Arc<Value>>,
    pub(crate) lease: Option<Box<Lease>>,
    /// Unset if the record was made for someone else during the run's first poll.
    pub(crate) started: OnceLock<Micros>,
    flags: AtomicU8,
    /// Counted only in a run that has layers. Any other has one attempt.
    pub(crate) attempts: AtomicU32,
    /// Wakes the run's task.
    pub(crate) waker: AtomicWaker,
    extras: OnceLock<Box<Mutex<Extras>>>,
}

/// What a run takes from its request, or from a trigger that has an id or data.
pub(crate) struct RunDetails {
    /// Absent for a manual run.
    pub trigger_id: Option<SmolStr>,
    pub data: Option<Arc<Value>>,
    pub reply: Mutex<Option<oneshot::Sender<FinishedRun>>>,
}

/// This node's claim on one attempt of a stored job's run.
pub(crate) struct Lease {
    /// The half of the run's id that names the job.
    pub key: u64,
    pub fence: u64,
    pub attempt: u32,
    /// How long the run has to wind up if the lease is lost.
    pub grace: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    /// The attempt's own code has been reached.
    Begun = 1,
    CancelRequested = 2,
    /// Shutdown has stopped waiting.
    Overdue = 4,
    /// A plain function is running, or about to.
    OnThread = 8,
    /// Its job was removed. Any job that now has the same id is another.
    Orphaned = 16,
    /// The body is the middleware and retry loop, and not the handler itself.
    Layered = 32,
    /// Its lease is about to end, or has been taken.
    LeaseLost = 64,
    /// No attempt is to follow this one, whatever middleware makes of its outcome.
    LastAttempt = 128,
}

#[derive(Default)]
pub(crate) struct Extras {
    token: Option<CancellationToken>,
    pub permit: Option<OwnedSemaphorePermit>,
    pub output: Option<Arc<Value>>,
    pub saved: Option<Arc<Value>>,
    /// Tells a run that waits for an attempt that its job was resumed or removed.
    pub wake_waiter: Option<Arc<Notify>>,
    /// Its next attempt waits for the job to be resumed.
    pub is_held: bool,
    /// How its latest attempt to fail ended.
    pub failed_attempt: Option<Outcome>,
    /// When its next attempt is due, while it waits for that.
    pub next_attempt_at: Option<Micros>,
}

/// A job's runs that are going, oldest first.
#[derive(Default)]
pub(crate) enum Running {
    /// Unlike an empty list, it leaves nothing to drop when a run starts.
    #[default]
    Idle,
    /// One run, in its first poll.
    Unrecorded {
        number: u64,
        scheduled: Micros,
    },
    Recorded(Few<Arc<RunControl>>),
}

impl RunDetails {
    /// Tells whoever asked for the run that it has ended.
    pub fn answer(&self, finished: &FinishedRun) {
        if let Some(reply) = self.reply.lock().take() {
            _ = reply.send(finished.clone());
        }
    }
}

impl RunControl {
    pub(crate) fn new(number: u64, scheduled: Micros) -> Self {
        Self { number, scheduled, ..Self::default() }
    }

    pub(crate) fn extras(&self) -> MutexGuard<'_, Extras> {
        self.extras.get_or_init(Box::default).lock()
    }

    pub(crate) fn used_extras(&self) -> Option<MutexGuard<'_, Extras>> {
        self.extras.get().map(|extras| extras.lock())
    }

    /// A child of the scheduler's own token, so that it outlasts the run for work that does.
    pub(crate) fn token(&self, engine: Option<&Engine>) -> CancellationToken {
        let new =
            || engine.map_or_else(CancellationToken::new, |engine| engine.shutdown.child_token());
        self.extras().token.get_or_insert_with(new).clone()
    }

    pub(crate) fn is(&self, flag: Flag) -> bool {
        self.flags.load(SeqCst) & flag as u8 != 0
    }

    pub(crate) fn is_asked_to_stop(&self) -> bool {
        self.flags.load(SeqCst) & (Flag::CancelRequested as u8 | Flag::LeaseLost as u8) != 0
    }

    pub(crate) fn set(&self, flag: Flag, is_set: bool) {
        if is_set {
            self.flags.fetch_or(flag as u8, SeqCst);
        } else {
            self.flags.fetch_and(!(flag as u8), SeqCst);
        }
    }

    /// Changes a flag that the run's task must look at, and wakes it.
    pub(crate) fn alert(&self, flag: Flag, is_set: bool) {
        self.set(flag, is_set);
        self.waker.wake();
    }

    #[inline]
    pub(crate) fn failed_attempt(&self) -> Option<Outcome> {
        self.used_extras()?.failed_attempt.clone()
    }

    /// For a run in memory.
    pub(crate) fn status(&self, info: RunInfo) -> RunStatus {
        let next_attempt_at = self.used_extras().and_then(|extras| extras.next_attempt_at);
        let is_retrying = next_attempt_at.is_some();
        RunStatus {
            info,
            state: if is_retrying { RunState::Retrying } else { RunState::Running },
            attempt: self.attempts.load(SeqCst).max(1).saturating_add(is_retrying.into()),
            started_at: self.started.get().copied().map(to_instant),
            node: None,
            holder: None,
            failed_attempt: self.failed_attempt(),
            next_attempt_at: next_attempt_at.map(to_instant),
            is_cancelling: self.is(Flag::CancelRequested),
        }
    }

    pub(crate) fn wake_waiter(&self) {
        if let Some(wake_waiter) = self.used_extras().and_then(|extras| extras.wake_waiter.clone())
        {
            wake_waiter.notify_one();
        }
    }
}

impl Running {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Idle => 0,
            Self::Unrecorded { .. } => 1,
            Self::Recorded(records) => records.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Gives a record to the run that has none.
    pub fn records(&mut self) -> &mut Few<Arc<RunControl>> {
        match self {
            Self::Recorded(records) => records,
            Self::Idle => {
                *self = Self::Recorded(Few::None);
                self.records()
            }
            &mut Self::Unrecorded { number, scheduled } => {
                *self = Self::Recorded(Few::One(Arc::new(RunControl::new(number, scheduled))));
                self.records()
            }
        }
    }

    pub fn find(&mut self, number: u64) -> Option<&Arc<RunControl>> {
        self.records().iter().find(|record| record.number == number)
    }

    /// Takes a run out, and returns its record if it ever got one.
    #[inline]
    pub fn remove(&mut self, ended: u64) -> Option<Arc<RunControl>> {
        match self {
            Self::Recorded(records) => return records.remove(|record| record.number == ended),
            Self::Idle | Self::Unrecorded { .. } => *self = Self::Idle,
        }
        None
    }
}
