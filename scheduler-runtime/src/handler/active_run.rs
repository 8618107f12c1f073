//! A run as its task and its contexts hold it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use scheduler_core::internal::{
    Arrival, Micros, Now, Slot, merge_data, to_duration, to_instant, unmerge_data,
};
use serde_json::Value;
use smol_str::SmolStr;
use tokio_util::sync::CancellationToken;

use super::job::Settings;
use super::record::{Flag, Lease, RunControl, RunDetails};
use crate::backend::engine::Engine;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::StepRole;
use crate::model::run::{FinishedRun, RunId, RunInfo};
use crate::state::job::{Entry, FIRST_TRIGGER_ID, Locked, TriggerKey};

/// Why a run is wanted, and for when.
#[derive(Clone, Copy)]
pub(crate) struct Firing {
    pub(crate) number: u64,
    pub slot: Slot,
    pub(crate) arrival: Arrival,
    pub(crate) trigger: Option<TriggerKey>,
    /// Its trigger finds its next slot when this run ends.
    pub(crate) is_awaited: bool,
    /// It was asked for while the job was paused, so that pause doesn't hold it.
    pub(crate) defies_pause: bool,
    /// It takes up a workflow's run that has ended, and has that run's number and slot.
    pub(crate) is_retry: bool,
}

#[derive(Clone)]
pub(crate) struct ActiveRun {
    /// Absent in a context made for a test.
    pub(crate) entry: Option<Arc<Entry>>,
    pub firing: Firing,
    pub started: Now,
    /// Absent if the run had none when this copy was made. Its job has it if it has one now.
    pub(crate) record: Option<Arc<RunControl>>,
}

impl Firing {
    pub(crate) fn manual(number: u64, now: Micros) -> Self {
        let slot = Slot { scheduled: now, due: now };
        Self {
            number,
            slot,
            arrival: Arrival::Manual,
            trigger: None,
            is_awaited: false,
            defies_pause: false,
            is_retry: false,
        }
    }

    /// A manual run that is due now, and is for the same slot as `run`.
    pub(crate) fn within(run: &RunInfo, number: u64, now: Now) -> Self {
        let slot = Slot { scheduled: run.scheduled_at.timestamp_micros(), due: now.wall };
        Self { slot, ..Self::manual(number, now.wall) }
    }

    pub(crate) fn is_recurring(&self) -> bool {
        matches!(self.arrival, Arrival::Recurring(_))
    }
}

/// A run without details comes from a trigger that is first in its job and has no id of its own.
fn trigger_id(details: Option<&RunDetails>) -> Option<&str> {
    details.map_or(Some(FIRST_TRIGGER_ID), |details| details.trigger_id.as_deref())
}

fn run_info(job_id: &str, id: RunId, scheduled: Micros, details: Option<&RunDetails>) -> RunInfo {
    let trigger_id = trigger_id(details).map(SmolStr::new);
    RunInfo {
        id,
        job_id: job_id.into(),
        trigger_id,
        scheduled_at: to_instant(scheduled),
        step: None,
    }
}

impl Entry {
    /// `key` is a stored job's.
    fn run_id(&self, key: Option<u64>, number: u64) -> RunId {
        RunId { job: key.unwrap_or_else(|| self.engine.hash(&self.id)), number }
    }
}

impl Locked<'_> {
    pub(crate) fn run_info(
        &self,
        number: u64,
        scheduled: Micros,
        details: Option<&RunDetails>,
    ) -> RunInfo {
        if let Some(role) = self.role() {
            return role.info.clone();
        }
        let id = self.entry.run_id(self.journal().map(|journal| journal.key), number);
        run_info(&self.entry.id, id, scheduled, details)
    }

    pub(crate) fn info_of(&self, record: &RunControl) -> RunInfo {
        let mut info = self.run_info(record.number, record.scheduled, record.details.as_deref());
        info.id.job = record.lease.as_ref().map_or(info.id.job, |lease| lease.key);
        info
    }
}

impl ActiveRun {
    pub fn detached(now: Micros) -> Self {
        let firing = Firing::manual(now.unsigned_abs(), now);
        Self {
            entry: None,
            firing,
            started: Now { wall: now, steady: 0 },
            record: Some(Arc::default()),
        }
    }

    /// The run's record, made now if need be. Unless this copy holds it, that locks the job.
    pub(crate) fn record(&self) -> Cow<'_, Arc<RunControl>> {
        self.record.as_ref().map(Cow::Borrowed).unwrap_or_else(|| {
            let active = self
                .entry
                .as_ref()
                .and_then(|entry| entry.lock().running.find(self.firing.number).cloned());
            Cow::Owned(active.unwrap_or_default())
        })
    }

    /// A copy that holds the record.
    pub(crate) fn recorded(&self) -> Self {
        Self { entry: self.entry.clone(), record: Some(self.record().into_owned()), ..*self }
    }

    #[inline]
    pub fn engine(&self) -> Option<&Arc<Engine>> {
        self.entry.as_ref().map(|entry| &entry.engine)
    }

    pub fn job_id(&self) -> &str {
        let own = self.entry.as_ref().map_or("test", |entry| &entry.id);
        self.role().map_or(own, |role| role.info.job_id())
    }

    #[inline]
    pub fn role(&self) -> Option<&StepRole> {
        self.settings().step.as_deref()
    }

    pub fn step(&self) -> Option<&str> {
        self.role()?.info.step()
    }

    /// A workflow's run lasts as long as its steps, whatever it is asked.
    #[inline]
    pub fn is_workflow(&self) -> bool {
        self.settings().steps.is_some()
    }

    pub fn is_stored(&self) -> bool {
        self.lease().is_some()
    }

    pub(crate) fn details(&self) -> Option<&RunDetails> {
        self.record.as_ref()?.details.as_deref()
    }

    #[inline]
    pub(crate) fn lease(&self) -> Option<&Lease> {
        self.record.as_ref()?.lease.as_deref()
    }

    pub fn fence(&self) -> u64 {
        self.lease().map_or(self.firing.number, |lease| lease.fence)
    }

    /// The number of the first attempt that is made here.
    pub fn first_attempt(&self) -> u32 {
        self.lease().map_or(1, |lease| lease.attempt)
    }

    pub fn trigger_id(&self) -> Option<&str> {
        let own = self.firing.trigger.and(trigger_id(self.details()));
        self.role().map_or(own, |role| role.info.trigger_id())
    }

    pub fn info(&self) -> RunInfo {
        if let Some(role) = self.role() {
            return role.info.clone();
        }
        let Firing { number, slot, .. } = self.firing;
        match &self.entry {
            Some(entry) => {
                let id = entry.run_id(self.lease().map(|lease| lease.key), number);
                run_info(&entry.id, id, slot.scheduled, self.details())
            }
            None => RunInfo {
                id: RunId { job: 0, number },
                job_id: self.job_id().into(),
                trigger_id: None,
                scheduled_at: to_instant(slot.scheduled),
                step: None,
            },
        }
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        Settings::or_default(self.record.as_ref().map_or(&None, |record| &record.settings))
    }

    pub(crate) fn lateness(&self) -> Duration {
        to_duration(self.started.wall - self.firing.slot.due)
    }

    #[inline]
    pub fn attempts(&self) -> u32 {
        let layered = self.record.as_ref().filter(|record| record.is(Flag::Layered));
        layered.map_or(1, |record| record.attempts.load(Relaxed))
    }

    /// The job's data, and what the trigger or request lays over it.
    fn layers_of_data(&self) -> (Option<&Value>, Option<&Value>) {
        let base = self.record.as_ref().and_then(|record| record.job_data.as_deref());
        (base, self.details().and_then(|details| details.data.as_deref()))
    }

    pub fn data(&self) -> Cow<'_, Value> {
        let (base, over) = self.layers_of_data();
        merge_data(base, over)
    }

    pub fn save_data(&self, mut data: Value) {
        if let (base, Some(over)) = self.layers_of_data() {
            unmerge_data(&mut data, base.unwrap_or(&Value::Null), over);
        }
        self.record().extras().saved = Some(Arc::new(data));
    }

    pub fn stop_retrying(&self) {
        self.record().set(Flag::LastAttempt, true);
    }

    pub fn output(&self) -> Option<Arc<Value>> {
        self.record().used_extras()?.output.clone()
    }

    pub fn set_output(&self, output: Value) {
        self.record().extras().output = Some(Arc::new(output));
    }

    pub fn token(&self) -> CancellationToken {
        self.record().token(self.engine().map(Arc::as_ref))
    }

    /// Each cause is set before the token is cancelled, so whoever sees the token finds it here.
    pub fn cancel_reason(&self) -> Option<CancelReason> {
        let record = self.record();
        match self.engine() {
            _ if record.is(Flag::CancelRequested) => Some(CancelReason::Requested),
            _ if record.is(Flag::LeaseLost) => Some(CancelReason::LeaseLost),
            Some(engine) => engine.shutdown.has_begun().then_some(CancelReason::Shutdown),
            None => self.token().is_cancelled().then_some(CancelReason::Requested),
        }
    }

    pub(crate) fn finished(&self, outcome: Outcome, duration: Duration) -> FinishedRun {
        FinishedRun {
            info: self.info(),
            outcome,
            started_at: Some(to_instant(self.started.wall)),
            duration,
            lateness: self.lateness(),
            attempts: self.attempts(),
            output: self.record.as_ref().and_then(|_| self.output()),
            earlier_error: None,
            is_workflow: self.is_workflow(),
        }
        .after(self.failed_attempt().as_ref())
    }

    #[inline]
    pub(crate) fn failed_attempt(&self) -> Option<Outcome> {
        self.record.as_ref()?.failed_attempt()
    }

    pub(crate) fn mark_begun(&self) {
        let record = self.record();
        if !record.is(Flag::Begun) {
            record.set(Flag::Begun, true);
            self.engine().inspect(|engine| engine.start_barrier.wake());
        }
    }
}
