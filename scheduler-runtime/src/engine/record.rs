//! The record of a run, which its job, its task and its contexts share.
//!
//! It is one small allocation. The token, the output and the rest are made when first asked for.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::internal::{Arrival, Micros, Now, Slot, merge_data, to_duration, to_instant};
use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::Engine;
use super::entry::{Entry, TriggerKey};
use crate::job::Settings;
use crate::outcome::CancelReason;
use crate::run::{FinishedRun, RunId, RunInfo};

/// Why a run is wanted, and for when.
pub(crate) struct Firing {
    pub(super) number: u64,
    pub slot: Slot,
    pub(super) arrival: Arrival,
    pub(super) trigger: Option<TriggerKey>,
    /// Its trigger finds its next slot when this run ends.
    pub(super) is_awaited: bool,
    /// It was asked for while the job was paused, so that pause doesn't hold it.
    pub(super) defies_pause: bool,
    pub(super) details: Option<Box<Details>>,
}

/// What a firing takes from its trigger or request, if that has more than the defaults.
pub(super) struct Details {
    pub trigger_id: Option<SmolStr>,
    pub data: Option<Arc<Value>>,
}

pub(crate) struct Run {
    /// Absent in a context made for a test.
    pub(super) entry: Option<Arc<Entry>>,
    pub firing: Firing,
    pub started: Now,
    /// The job's settings and data as they were at the start.
    pub(super) settings: Option<Arc<Settings>>,
    pub(super) job_data: Option<Arc<Value>>,
    #[cfg(feature = "metrics")]
    pub(super) label: SmolStr,
    /// The attempt's own code has been reached.
    pub(super) has_begun: AtomicBool,
    /// Something in `control` may bear on when the run ends.
    pub(super) is_alerted: AtomicBool,
    pub(super) control: Mutex<Control>,
}

#[derive(Default)]
pub(super) struct Control {
    /// Wakes the run's task.
    pub waker: Option<Waker>,
    pub is_cancel_requested: bool,
    /// Shutdown has stopped waiting.
    pub is_overdue: bool,
    /// A plain function is running, or about to.
    pub is_on_thread: bool,
    pub attempts: u32,
    pub extras: Option<Box<Extras>>,
}

#[derive(Default)]
pub(super) struct Extras {
    pub token: Option<CancellationToken>,
    pub permit: Option<OwnedSemaphorePermit>,
    pub reply: Option<oneshot::Sender<FinishedRun>>,
    pub output: Option<Arc<Value>>,
    pub saved: Option<Arc<Value>>,
    /// Tells a run that is between attempts that its job was resumed or removed.
    pub nudge: Option<Arc<Notify>>,
}

impl Firing {
    pub fn trigger_id(&self) -> Option<&str> {
        let given = self.details.as_ref().and_then(|details| details.trigger_id.as_deref());
        self.trigger.map(|_| given.unwrap_or("0"))
    }

    pub(super) fn info(&self, entry: &Entry) -> RunInfo {
        self.info_for(entry.id.clone(), entry.engine.hash(&entry.id))
    }

    fn info_for(&self, job_id: SmolStr, job_hash: u64) -> RunInfo {
        RunInfo {
            id: RunId { job: job_hash, number: self.number },
            job_id,
            trigger_id: self.trigger_id().map(SmolStr::new),
            scheduled_at: to_instant(self.slot.scheduled),
        }
    }

    pub(super) fn manual(number: u64, now: Micros) -> Self {
        let slot = Slot { scheduled: now, due: now };
        Self {
            number,
            slot,
            arrival: Arrival::Manual,
            trigger: None,
            is_awaited: false,
            defies_pause: false,
            details: None,
        }
    }
}

impl Control {
    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}

impl Run {
    pub fn detached(now: Micros) -> Self {
        Self {
            entry: None,
            firing: Firing::manual(now.unsigned_abs(), now),
            started: Now { wall: now, steady: 0 },
            settings: None,
            job_data: None,
            #[cfg(feature = "metrics")]
            label: SmolStr::default(),
            has_begun: AtomicBool::new(true),
            is_alerted: AtomicBool::new(false),
            control: Mutex::default(),
        }
    }

    #[inline]
    pub fn engine(&self) -> Option<&Arc<Engine>> {
        self.entry.as_ref().map(|entry| &entry.engine)
    }

    pub fn job_id(&self) -> &str {
        self.entry.as_ref().map_or("test", |entry| &entry.id)
    }

    pub fn id(&self) -> RunId {
        RunId {
            job: self.engine().map_or(0, |engine| engine.hash(self.job_id())),
            number: self.firing.number,
        }
    }

    pub fn info(&self) -> RunInfo {
        match &self.entry {
            Some(entry) => self.firing.info(entry),
            None => self.firing.info_for(self.job_id().into(), 0),
        }
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        Settings::or_default(&self.settings)
    }

    pub(super) fn lateness(&self) -> Duration {
        to_duration(self.started.wall - self.firing.slot.due)
    }

    pub fn data(&self) -> Cow<'_, Value> {
        let over = self.firing.details.as_ref().and_then(|details| details.data.as_deref());
        match (self.job_data.as_deref(), over) {
            (Some(base), Some(over)) => {
                let mut merged = base.clone();
                merge_data(&mut merged, over);
                Cow::Owned(merged)
            }
            (base, over) => Cow::Borrowed(base.or(over).unwrap_or(&Value::Null)),
        }
    }

    pub fn attempts(&self) -> u32 {
        self.control.lock().attempts
    }

    pub fn output(&self) -> Option<Arc<Value>> {
        self.control.lock().extras.as_ref()?.output.clone()
    }

    pub fn set_output(&self, output: Value) {
        self.control.lock().extras().output = Some(Arc::new(output));
    }

    pub fn save_data(&self, data: Value) {
        self.control.lock().extras().saved = Some(Arc::new(data));
    }

    /// A child of the scheduler's own token, so that it outlasts the run for work that does.
    pub fn token(&self) -> CancellationToken {
        let new = || {
            self.engine()
                .map_or_else(CancellationToken::new, |engine| engine.shutdown.child_token())
        };
        self.control.lock().extras().token.get_or_insert_with(new).clone()
    }

    pub fn cancel_reason(&self) -> Option<CancelReason> {
        let control = self.control.lock();
        // Read first: shutdown raises its flag before it cancels tokens.
        let is_cancelled = control
            .extras
            .as_ref()
            .and_then(|extras| extras.token.as_ref())
            .is_some_and(CancellationToken::is_cancelled);
        if !control.is_cancel_requested
            && self.engine().is_some_and(|engine| engine.shutdown.has_begun())
        {
            return Some(CancelReason::Shutdown);
        }
        (control.is_cancel_requested || is_cancelled).then_some(CancelReason::Requested)
    }

    pub(super) fn request_cancel(&self) {
        self.alert(|control| control.is_cancel_requested = true);
        self.token().cancel();
    }

    /// Changes something that the run's task must look at, and wakes it.
    pub(super) fn alert(&self, change: impl FnOnce(&mut Control)) {
        let mut control = self.control.lock();
        change(&mut control);
        self.is_alerted.store(true, Ordering::Release);
        let waker = control.waker.clone();
        drop(control);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn nudge(&self) {
        if let Some(nudge) =
            self.control.lock().extras.as_ref().and_then(|extras| extras.nudge.as_ref())
        {
            nudge.notify_one();
        }
    }

    #[inline]
    pub(super) fn mark_begun(&self) {
        if !self.has_begun.load(Ordering::Relaxed) {
            self.has_begun.store(true, Ordering::SeqCst);
            self.engine().inspect(|engine| engine.settling.wake());
        }
    }
}
