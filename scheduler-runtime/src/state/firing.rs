//! The life of a firing under its job's lock: from a due seat to a started run, and its end.

use std::sync::Arc;

use parking_lot::Mutex;
use scheduler_core::TriggerError;
use scheduler_core::internal::{
    Admission, Arrival, Cursor, Deadline, History, Micros, Now, Situation, Slot, TriggerParts,
    to_duration,
};
use tokio::sync::OwnedSemaphorePermit;

use super::job::{ActiveTrigger, Entry, JobData, LastRun, Locked, TriggerKey, trigger_id};
use super::notice::Notice;
use super::queue::QueuedRun;
use crate::backend::memory::timer_queue::TimerKey;
use crate::environment::shutdown::ShutdownEffect;
use crate::handler::active_run::{ActiveRun, Firing};
use crate::handler::function::Callable;
use crate::handler::job::Settings;
use crate::handler::record::{Flag, RunControl, RunDetails, Running};
use crate::model::event::Event;
use crate::model::outcome::{Outcome, SkipReason};

/// A run that counts as going, and that its holder must poll at once.
pub(crate) struct Start {
    pub firing: Firing,
    pub record: Option<Arc<RunControl>>,
    pub handler: Arc<dyn Callable>,
}

/// How a run's task saw it end.
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub shutdown_effect: ShutdownEffect,
    pub pace: LastRun,
    pub now: Now,
}

impl Entry {
    /// Advances the trigger in `seat` and decides what its due slots come to.
    #[inline]
    pub(crate) fn fire(self: &Arc<Self>, timer: TimerKey, now: Now) -> Option<Start> {
        let mut job = self.lock();
        // A paused job's seat is left unparked until the job is resumed.
        if job.is_paused() || self.engine.shutdown.has_begun() {
            return None;
        }
        let index = job.triggers.iter().position(|active| active.timer == timer)?;
        let start = job.take_due(index, now);
        if start.is_none() {
            job.release();
        }
        start
    }
}

impl ActiveRun {
    /// Records the end of the run, and lets whatever waited for it go on.
    #[inline]
    pub(crate) fn finish(&mut self, ending: Ending) {
        #[cfg(feature = "_store")]
        if let Some(lease) = self.lease() {
            return self.hand_back(lease, ending);
        }
        let Some(entry) = &self.entry else { return };
        let engine = &entry.engine;
        let duration = ending.now.steady - self.started.steady;
        let mut job = entry.lock();
        if let Some(record) = job.running.remove(self.firing.number) {
            job.close(&record, &ending.outcome);
            self.record.get_or_insert(record);
        }
        if !self.record.as_ref().is_some_and(|record| record.is(Flag::Orphaned)) {
            job.pace = ending.pace;
            let (failed, started) = (self.failed_attempt(), self.started.wall);
            job.count(&ending.outcome, failed.as_ref(), self.attempts(), started, duration);
        }
        #[cfg(feature = "metrics")]
        {
            crate::environment::metrics::ended(job.label(), to_duration(duration));
            crate::environment::metrics::count(job.label(), &ending.outcome);
        }

        job.note_end(&self.firing, &ending.outcome, ending.now);
        if self.is_workflow() {
            engine.workflows.close(self.info().id, &ending.outcome, self.started.wall + duration);
        }
        let is_stopping = engine.shutdown.has_begun();
        if self.details().is_some()
            || is_stopping
            || engine.events.is_heard()
            || engine.history.is_kept()
        {
            job.report_end(self, ending, duration, is_stopping);
        }
        if self.firing.is_awaited {
            let now = engine.clock.sync();
            job.follow_run(
                &self.firing,
                Some(History { started: now.wall - duration, completed: now.wall }),
                now,
            );
        }
        job.dispatch();
        job.release();
        engine.start_barrier.wake();
    }
}

impl ActiveTrigger {
    #[inline]
    pub fn request(&self, slot: Slot, serial: &mut u64) -> QueuedRun {
        *serial += 1;
        let trigger = &self.trigger;
        let details = || RunDetails {
            trigger_id: Some(trigger_id(trigger).into()),
            data: trigger.given_data().cloned(),
            reply: Mutex::default(),
        };
        QueuedRun {
            firing: Firing {
                number: *serial,
                slot,
                arrival: trigger.arrival(),
                trigger: Some(self.key),
                is_awaited: trigger.follows_runs(),
                defies_pause: false,
                is_retry: false,
            },
            details: (trigger.given_id().is_some() || trigger.given_data().is_some())
                .then(|| Box::new(details())),
        }
    }
}

impl Locked<'_> {
    /// Advances a trigger, and decides what its due slots come to. A stored job's all join the line.
    #[inline(always)]
    pub(crate) fn take_due(&mut self, index: usize, now: Now) -> Option<Start> {
        let (entry, history) = (self.entry, self.history());
        let JobData { triggers, settings, serial, .. } = &mut **self;
        let (active, policy) = (&mut triggers[index], &Settings::or_default(settings).policy);
        let due = active.cursor.take_due(&entry.situation(&active.trigger, now), policy, history);
        let (timer, next) = (active.timer, active.cursor.deadline());
        let latest = due.latest.map(|slot| active.request(slot, serial));
        self.park_at(timer, next);

        if let Some(error) = due.fault {
            self.report_fault(index, error);
        }
        let mut dropped = due.dropped;
        let mut start = None;
        match latest {
            Some(latest) if due.earlier.is_empty() => start = self.arrive(index, latest, now),
            Some(latest) => dropped += self.catch_up(index, due.earlier, latest, now),
            None => {}
        }
        if dropped > 0 {
            self.report_misfire(index, dropped, now);
        }
        start
    }

    /// Seats a trigger at its next deadline after a move of its cursor, or reports why it has none.
    pub(crate) fn park(&mut self, index: usize, moved: Result<(), TriggerError>) {
        let ActiveTrigger { cursor, timer, .. } = &self.triggers[index];
        match moved {
            Ok(()) => self.park_at(*timer, cursor.deadline()),
            Err(error) => self.report_fault(index, error),
        }
    }

    #[inline]
    fn park_at(&self, timer: TimerKey, deadline: Option<Deadline>) {
        let deadline = deadline.filter(|_| timer != TimerKey::NONE);
        let is_earliest = deadline.is_some_and(|deadline| self.timer_queue().park(timer, deadline));
        if is_earliest {
            self.engine().wake_driver();
        }
    }

    /// What the outcome of a run that had started means for its trigger.
    #[inline(always)]
    pub(crate) fn note_end(&mut self, firing: &Firing, outcome: &Outcome, now: Now) {
        if matches!(outcome, Outcome::Skipped(_)) {
            self.move_cursor(firing, now, Cursor::run_skipped);
        }
        self.note_plan_end(firing, outcome, now);
    }

    /// Advances a trigger that was waiting for `firing` to end or be skipped.
    pub(crate) fn follow_run(&mut self, firing: &Firing, history: Option<History>, now: Now) {
        if firing.is_awaited {
            self.move_cursor(firing, now, |cursor, at| cursor.run_ended(at, history));
        }
    }

    pub(crate) fn move_cursors(
        &mut self,
        now: Now,
        step: impl Fn(&mut Cursor, TriggerKey, &Situation<'_>) -> Result<(), TriggerError>,
    ) {
        let entry = self.entry;
        for index in 0..self.triggers.len() {
            let ActiveTrigger { trigger, cursor, key, .. } = &mut self.triggers[index];
            let moved = step(cursor, *key, &entry.situation(trigger, now));
            self.park(index, moved);
        }
    }

    #[inline(never)]
    pub(crate) fn move_cursor(
        &mut self,
        firing: &Firing,
        now: Now,
        step: impl FnOnce(&mut Cursor, &Situation<'_>) -> Result<(), TriggerError>,
    ) {
        let Some(index) = self.position(firing) else { return };
        let entry = self.entry;
        let ActiveTrigger { trigger, cursor, .. } = &mut self.triggers[index];
        let moved = step(cursor, &entry.situation(trigger, now));
        self.park(index, moved);
    }

    /// Applies the overlap policy. A run that can't start here and now joins the line.
    #[inline]
    fn arrive(&mut self, trigger: usize, request: QueuedRun, now: Now) -> Option<Start> {
        let waiting = self.waiting();
        match self.policy().admit(request.firing.arrival, self.running.len() + waiting) {
            Admission::Start
                if waiting == 0 && self.pace != LastRun::Slow && self.journal().is_none() =>
            {
                let run_permits = self.engine().run_permits.clone();
                if let Ok(permit) =
                    run_permits.map(|run_permits| run_permits.try_acquire_owned()).transpose()
                {
                    return self.start(Some(trigger), request, permit, now);
                }
            }
            Admission::Start | Admission::Wait => {}
            Admission::Supersede => self.supersede(request.firing.trigger, now),
            Admission::Skip => {
                self.turn_away(request, Outcome::Skipped(SkipReason::Overlap), now);
                return None;
            }
        }
        self.enqueue(request);
        None
    }

    /// `trigger` is the position of the request's trigger.
    #[inline(always)]
    pub(crate) fn start(
        &mut self,
        trigger: Option<usize>,
        request: QueuedRun,
        permit: Option<OwnedSemaphorePermit>,
        now: Now,
    ) -> Option<Start> {
        let QueuedRun { firing, details } = request;
        let handler = Arc::clone(self.handler.as_ref()?);
        self.count_start(trigger, &firing, now);
        let (number, scheduled) = (firing.number, firing.slot.scheduled);
        let has_nothing_to_record = details.is_none()
            && permit.is_none()
            && self.settings.is_none()
            && self.data().is_none();
        let record =
            if has_nothing_to_record && self.pace == LastRun::Quick && self.running.is_empty() {
                self.running = Running::Unrecorded { number, scheduled };
                None
            } else {
                Some(self.open(number, scheduled, details, permit))
            };

        #[cfg(feature = "metrics")]
        crate::environment::metrics::started(self.label(), to_duration(now.wall - firing.slot.due));
        Some(Start { firing, record, handler })
    }

    /// Counts a run towards its trigger's `max_runs`.
    #[inline(always)]
    pub(crate) fn count_start(&mut self, trigger: Option<usize>, firing: &Firing, now: Now) {
        self.note_plan_start(firing);
        let active = trigger.and_then(|index| self.triggers.get_mut(index));
        if active.is_some_and(|active| active.cursor.run_started(&active.trigger)) {
            let ended = firing.trigger;
            self.withdraw(SkipReason::MaxRuns, now, move |waiting| waiting.trigger == ended);
        }
    }

    #[inline(never)]
    fn open(
        &mut self,
        number: u64,
        scheduled: Micros,
        details: Option<Box<RunDetails>>,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Arc<RunControl> {
        let mut record = RunControl::new(number, scheduled);
        (record.details, record.settings, record.job_data) =
            (details, self.settings.clone(), self.data().cloned());
        if permit.is_some() {
            record.extras().permit = permit;
        }
        let record = Arc::new(record);
        self.running.records().push(Arc::clone(&record));
        record
    }

    /// Gives back the run's room, and keeps the data that it saved.
    fn close(&mut self, record: &RunControl, outcome: &Outcome) {
        let Some(mut extras) = record.used_extras() else { return };
        extras.permit = None;
        // Data given by a `replace` during the run is newer than what the run saved.
        let is_current = || {
            Settings::or_default(&self.settings).data == Settings::or_default(&record.settings).data
        };
        if extras.saved.is_some()
            && outcome.is_success()
            && !record.is(Flag::Orphaned)
            && is_current()
        {
            self.extra().saved = extras.saved.take();
        }
    }

    #[inline(never)]
    fn report_end(&self, run: &ActiveRun, ending: Ending, duration: Micros, is_stopping: bool) {
        let finished = run.finished(ending.outcome, to_duration(duration));
        self.engine().history.record(&finished, run.started.wall + duration);
        self.engine().events.emit(|| Event::of_end(finished.clone()));
        if let Some(details) = run.details() {
            details.answer(&finished);
        }
        if is_stopping {
            self.engine().shutdown.record(finished, ending.shutdown_effect);
        }
    }

    #[cold]
    fn report_misfire(&mut self, index: usize, dropped: u64, now: Now) {
        self.failures().misfired += dropped;
        let trigger = self.triggers[index].trigger.clone();
        self.tell(Notice::Misfired { trigger: trigger_id(&trigger).into(), dropped });
        if trigger.arrival() == Arrival::OneShot {
            let outcome = Outcome::failed("its time had passed, and the misfire policy dropped it");
            self.note_plan_missed(trigger.fixed_instant().unwrap_or(now.wall), &outcome);
        }
    }

    #[cold]
    fn report_fault(&mut self, index: usize, error: TriggerError) {
        let trigger = trigger_id(&self.triggers[index].trigger).into();
        self.tell(Notice::Faulted { trigger, error });
    }
}
