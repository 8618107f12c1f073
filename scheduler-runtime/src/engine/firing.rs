//! The life of a firing under its job's lock: from a due seat to a started run, and its end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use scheduler_core::TriggerError;
use scheduler_core::internal::{
    Admission, Arrival, History, Now, Slot, TriggerParts, to_duration, to_instant,
};
use tokio::sync::OwnedSemaphorePermit;

use super::agenda::Seat;
use super::entry::{Armed, Entry, Locked, State, trigger_id};
use super::line::Request;
use super::record::{Control, Details, Extras, Firing, Run};
use super::shutdown::Fate;
use crate::event::Event;
use crate::handler::Callable;
use crate::job::Settings;
use crate::outcome::{Outcome, SkipReason};
use crate::run::FinishedRun;

/// A run that counts as going, and that its holder must poll at once.
pub(super) struct Start {
    pub run: Arc<Run>,
    pub handler: Arc<dyn Callable>,
}

/// How a run's task saw it end.
pub(super) struct Ending {
    pub outcome: Outcome,
    pub fate: Fate,
    pub was_slow: bool,
    pub now: Now,
}

impl Entry {
    /// Advances the trigger in `seat` and decides what its due slots come to.
    #[inline]
    pub(super) fn fire(self: &Arc<Self>, seat: Seat, now: Now) -> Option<Start> {
        let mut job = self.lock();
        // A paused job's seat is left unparked until the job is resumed.
        let index =
            job.triggers.iter().position(|armed| armed.seat == seat).filter(|_| job.may_start())?;
        let State { triggers, settings, stats, .. } = &mut *job;
        let Armed { trigger, cursor, .. } = &mut triggers[index];
        let policy = &Settings::or_default(settings).policy;
        let due = cursor.take_due(&self.situation(trigger, now), policy, stats.history());
        job.park(index, due.fault.map_or(Ok(()), Err), now);

        let mut dropped = due.dropped;
        let mut start = None;
        match due.latest {
            Some(latest) if due.earlier.is_empty() => {
                let request = job.request_for(index, latest);
                start = job.arrive(request, now);
            }
            Some(latest) => dropped += job.catch_up(index, due.earlier, latest, now),
            None => {}
        }
        if dropped > 0 {
            job.report_misfire(index, dropped);
        }
        job.release();
        start
    }

    /// Records the end of a run, and lets whatever waited for it go on.
    #[inline]
    pub(super) fn finish(self: &Arc<Self>, run: &Arc<Run>, ending: Ending) {
        let Ending { outcome, fate, was_slow, mut now } = ending;
        let engine = &self.engine;
        let duration = now.steady - run.started.steady;
        let (attempts, extras) = run.close();
        let Extras { reply, output, saved, .. } = extras.map(|extras| *extras).unwrap_or_default();

        let mut job = self.lock();
        job.running.retain(|going| !Arc::ptr_eq(going, run));
        job.is_slow = was_slow;
        job.stats.record(&outcome, run.started.wall, duration);
        if attempts > 1 {
            job.stats.troubles().retries += u64::from(attempts - 1);
        }
        // Data given by a `replace` during the run is newer than what the run saved.
        if saved.is_some()
            && outcome.is_success()
            && job.exists()
            && Settings::or_default(&job.settings).data == run.settings().data
        {
            job.extra().saved = saved;
        }
        #[cfg(feature = "metrics")]
        crate::metrics::ended(&run.label, &outcome, Some(to_duration(duration)));

        let is_stopping = engine.shutdown.has_begun();
        let wanted = reply.is_some() || is_stopping || engine.events.is_heard();
        let finished = wanted.then(|| FinishedRun {
            info: run.info(),
            outcome,
            started_at: Some(to_instant(run.started.wall)),
            duration: to_duration(duration),
            lateness: run.lateness(),
            attempts,
            output,
        });
        if let Some(finished) = finished {
            let for_ledger = is_stopping.then(|| finished.clone());
            job.publish(finished, reply);
            for_ledger.into_iter().for_each(|finished| engine.shutdown.record(finished, fate));
        }
        if run.firing.is_awaited {
            now = engine.clock.sync();
            job.follow_run(
                &run.firing,
                Some(History { started: now.wall - duration, completed: now.wall }),
                now,
            );
        }
        job.call_usher();
        job.release();
        engine.settling.wake();
    }
}

impl Run {
    /// Takes what only the end of the run needs. The token stays, for work that outlives it.
    #[inline]
    fn close(&self) -> (u32, Option<Box<Extras>>) {
        let mut control = self.control.lock();
        control.waker = None;
        let mut extras = control.extras.take();
        if let Some(token) = extras.as_mut().and_then(|extras| extras.token.take()) {
            control.extras().token = Some(token);
        }
        (control.attempts, extras)
    }
}

impl Locked<'_> {
    #[inline]
    fn may_start(&self) -> bool {
        !self.is_paused() && !self.engine().shutdown.has_begun()
    }

    /// Seats a trigger at its next deadline after a move of its cursor, or reports why it has none.
    #[inline]
    pub(super) fn park(&mut self, index: usize, moved: Result<(), TriggerError>, now: Now) {
        let Armed { trigger, cursor, seat, .. } = &self.triggers[index];
        if let Err(error) = moved {
            self.report_fault(index, error);
        } else if let Some(deadline) = cursor.deadline(&self.entry.situation(trigger, now)) {
            let is_earliest = self.agenda().park(*seat, deadline);
            if is_earliest {
                self.engine().replan.notify_one();
                self.engine().share_last_woken();
            }
        }
    }

    /// Advances a trigger that was waiting for `firing` to end or be skipped.
    pub(super) fn follow_run(&mut self, firing: &Firing, history: Option<History>, now: Now) {
        let Some(index) =
            firing.trigger.filter(|_| firing.is_awaited).and_then(|key| self.position(key))
        else {
            return;
        };
        let entry = self.entry;
        let Armed { trigger, cursor, .. } = &mut self.triggers[index];
        let moved = cursor.run_ended(&entry.situation(trigger, now), history);
        self.park(index, moved, now);
    }

    #[inline]
    pub(super) fn request_for(&mut self, index: usize, slot: Slot) -> Request {
        let number = self.next_serial();
        let Armed { trigger, key, .. } = &self.triggers[index];
        let (trigger_id, data) = (trigger.given_id(), trigger.given_data());
        let details = (trigger_id.is_some() || data.is_some()).then(|| {
            Box::new(Details { trigger_id: trigger_id.map(Into::into), data: data.cloned() })
        });
        let (arrival, is_awaited) = (trigger.arrival(), trigger.follows_runs());
        let firing = Firing {
            number,
            slot,
            arrival,
            trigger: Some(*key),
            is_awaited,
            defies_pause: false,
            details,
        };
        Request { firing, reply: None }
    }

    /// Applies the overlap policy. A run that can't start here and now joins the line.
    #[inline]
    fn arrive(&mut self, request: Request, now: Now) -> Option<Start> {
        match self.policy().admit(request.firing.arrival, self.running.len() + self.waiting()) {
            Admission::Start if self.waiting() == 0 && !self.is_slow => {
                let gate = self.engine().gate.clone();
                if let Ok(permit) = gate.map(|gate| gate.try_acquire_owned()).transpose() {
                    return self.start(request, permit, now);
                }
            }
            Admission::Start | Admission::Wait => {}
            Admission::Supersede => self.withdraw(SkipReason::Superseded, now, |firing| {
                matches!(firing.arrival, Arrival::Recurring(_))
            }),
            Admission::Skip => {
                self.turn_away(request, Outcome::Skipped(SkipReason::Overlap), now);
                return None;
            }
        }
        self.join_line(request);
        None
    }

    #[inline]
    pub(super) fn start(
        &mut self,
        request: Request,
        permit: Option<OwnedSemaphorePermit>,
        now: Now,
    ) -> Option<Start> {
        let Request { firing, reply } = request;
        let handler = Arc::clone(self.handler.as_ref()?);
        if let Some(index) = firing.trigger.and_then(|key| self.position(key)) {
            let Armed { trigger, cursor, .. } = &mut self.triggers[index];
            if cursor.run_started(trigger) {
                self.withdraw(SkipReason::MaxRuns, now, |waiting| {
                    waiting.trigger == firing.trigger
                });
            }
        }
        let extras = (permit.is_some() || reply.is_some())
            .then(|| Box::new(Extras { permit, reply, ..Extras::default() }));
        let run = Arc::new(Run {
            entry: Some(Arc::clone(self.entry)),
            firing,
            started: now,
            settings: self.settings.clone(),
            job_data: self.data().cloned(),
            #[cfg(feature = "metrics")]
            label: self.label(),
            has_begun: AtomicBool::new(false),
            is_alerted: AtomicBool::new(false),
            control: Mutex::new(Control { attempts: 1, extras, ..Control::default() }),
        });
        #[cfg(feature = "metrics")]
        crate::metrics::started(&run.label, run.lateness());
        self.running.push(Arc::clone(&run));
        Some(Start { run, handler })
    }

    #[cold]
    fn report_misfire(&mut self, index: usize, dropped: u64) {
        self.stats.troubles().misfired += dropped;
        #[cfg(feature = "metrics")]
        crate::metrics::misfired(&self.label(), dropped);
        let (job, trigger) = (self.entry.id.as_str(), trigger_id(&self.triggers[index].trigger));
        tracing::info!(job, trigger, dropped, "slots were missed");
        self.engine().events.emit(|| Event::Misfired {
            job_id: job.into(),
            trigger_id: trigger.into(),
            dropped,
        });
    }

    #[cold]
    fn report_fault(&self, index: usize, error: TriggerError) {
        let (job, trigger) = (self.entry.id.as_str(), trigger_id(&self.triggers[index].trigger));
        tracing::error!(job, trigger, error = error.to_string(), "the trigger has ended");
        self.engine().events.emit(|| Event::TriggerFailed {
            job_id: job.into(),
            trigger_id: trigger.into(),
            error,
        });
    }
}
