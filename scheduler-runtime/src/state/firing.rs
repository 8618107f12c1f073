//! From a trigger's due slot to the start of a run, and from the run's end back to its trigger.

use scheduler_core::TriggerError;
use scheduler_core::internal::{
    Admission, Arrival, Cursor, History, Micros, Now, Situation, Slot, TriggerParts,
};

use super::effects::{ActiveRuns, Effects, Notice, Queued, RunSignal};
use super::job::{ActiveTrigger, JobMachine, JobRecord, TriggerKey, situation, trigger_id};
use super::run::{Firing, QueuedRun, RunDetails, RunEnd};
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::settings::Settings;

impl<Timer> ActiveTrigger<Timer> {
    /// Makes the run for one of its slots.
    #[inline]
    pub fn run_for<Reply: Default>(&self, slot: Slot, serial: &mut u64) -> QueuedRun<Reply> {
        *serial += 1;
        let trigger = &self.trigger;
        let details = || RunDetails {
            trigger_id: Some(trigger_id(trigger).into()),
            data: trigger.given_data().cloned(),
            ..RunDetails::default()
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
            reply: Reply::default(),
        }
    }
}

impl<E: Effects> JobMachine<E> {
    /// Advances the trigger at `index`, and decides what its due slots come to. A run that this
    /// returns has started, and the backend must add it to the active runs under the same lock.
    #[inline(always)]
    pub fn fire(&mut self, index: usize, now: Now) -> Option<(Queued<E>, E::Permit)> {
        let history = self.history();
        let JobRecord { triggers, settings, serial, .. } = &mut *self.record;
        let (active, policy) = (&mut triggers[index], &Settings::or_default(settings).policy);
        let at = situation(&self.effects, &active.trigger, now);
        let due = active.cursor.take_due(&at, policy, history);
        let (timer, next) = (active.timer, active.cursor.deadline());
        let latest = due.latest.map(|slot| active.run_for(slot, serial));
        if let Some(next) = next {
            self.effects.move_timer(&self.record, timer, next);
        }

        if let Some(error) = due.fault {
            self.report_fault(index, error);
        }
        let (mut started, mut dropped) = (None, due.dropped);
        match latest {
            Some(latest) if due.earlier.is_empty() => started = self.admit(index, latest, now),
            Some(latest) => dropped += self.catch_up(index, due.earlier, latest, now),
            None => {}
        }
        if dropped > 0 {
            self.report_misfire(index, dropped, now);
        }
        started
    }

    /// Applies the overlap policy. A run that can't start here and now is queued.
    #[inline(always)]
    fn admit(&mut self, index: usize, run: Queued<E>, now: Now) -> Option<(Queued<E>, E::Permit)> {
        let waiting = self.waiting();
        let admission =
            match self.policy().admit(run.firing.arrival, self.running.count() + waiting) {
                Admission::Start => Admission::Start,
                _ => self.admit_beside_backfill(run.firing.arrival),
            };
        match admission {
            Admission::Start if waiting == 0 => {
                if let Some(permit) = self.effects.try_start(&self.record) {
                    self.count_start(Some(index), &run.firing, now);
                    return Some((run, permit));
                }
            }
            Admission::Start | Admission::Wait => {}
            Admission::Supersede => self.supersede(run.firing.trigger, now),
            Admission::Replace => {
                self.running.signal(RunSignal::Replaced);
                self.supersede(run.firing.trigger, now);
            }
            Admission::Skip => {
                self.end_unstarted(run, Outcome::Skipped(SkipReason::Overlap), now);
                return None;
            }
        }
        self.enqueue(run);
        None
    }

    /// Starts the first queued run that may start. The backend must add it to the active runs under
    /// the same lock.
    pub fn start_next(&mut self, now: Now) -> Option<Queued<E>> {
        let (position, _) = self.first_startable()?;
        let run = self.extra().queue.remove(position)?;
        self.extra().backfill_went_last = run.firing.is_backfill();
        self.count_start(self.position(&run.firing), &run.firing, now);
        Some(run)
    }

    /// Counts a run towards the `max_runs` of the trigger at `index`.
    #[inline(always)]
    fn count_start(&mut self, index: Option<usize>, firing: &Firing, now: Now) {
        self.note_plan_start(firing);
        let active = index.and_then(|index| self.triggers.get_mut(index));
        if active.is_some_and(|active| active.cursor.run_started(&active.trigger)) {
            let ended = firing.trigger;
            self.withdraw(SkipReason::MaxRuns, now, move |queued| queued.trigger == ended);
        }
    }

    /// Counts the end of a run that the backend has taken out of the active runs, and lets what
    /// waited for it go on. A fixed delay is counted from `completed`.
    #[inline(always)]
    pub fn end_run(&mut self, firing: &Firing, end: &mut RunEnd, completed: Micros, now: Now) {
        if !end.is_orphaned {
            self.count(end);
            if end.saved.is_some() && end.outcome.is_success() {
                self.extra().saved = end.saved.take();
            }
        }
        if matches!(end.outcome, Outcome::Skipped(_)) {
            self.move_cursor(firing, now, Cursor::run_skipped);
        }
        self.note_plan_end(firing, &end.outcome, now);
        self.follow_run(
            firing,
            Some(History { started: completed - end.duration, completed }),
            now,
        );
        if !end.is_orphaned && end.outcome.is_success() {
            self.note_success(completed);
        }
        self.dispatch();
    }

    /// Advances a trigger that was waiting for `firing` to end or be skipped.
    #[inline]
    pub(super) fn follow_run(&mut self, firing: &Firing, history: Option<History>, now: Now) {
        if firing.is_awaited {
            self.move_cursor(firing, now, |cursor, at| cursor.run_ended(at, history));
        }
    }

    pub fn move_cursors(
        &mut self,
        now: Now,
        step: impl Fn(&mut Cursor, TriggerKey, &Situation<'_>) -> Result<(), TriggerError>,
    ) {
        for index in 0..self.triggers.len() {
            let ActiveTrigger { trigger, cursor, key, .. } = &mut self.record.triggers[index];
            let moved = step(cursor, *key, &situation(&self.effects, trigger, now));
            self.reset_timer(index, moved);
        }
    }

    #[inline(never)]
    fn move_cursor(
        &mut self,
        firing: &Firing,
        now: Now,
        step: impl FnOnce(&mut Cursor, &Situation<'_>) -> Result<(), TriggerError>,
    ) {
        let Some(index) = self.position(firing) else { return };
        let ActiveTrigger { trigger, cursor, .. } = &mut self.record.triggers[index];
        let moved = step(cursor, &situation(&self.effects, trigger, now));
        self.reset_timer(index, moved);
    }

    /// Sets a trigger's timer after a move of its cursor, or reports why the cursor couldn't move.
    pub(super) fn reset_timer(&mut self, index: usize, moved: Result<(), TriggerError>) {
        let ActiveTrigger { cursor, timer, .. } = &self.record.triggers[index];
        match (moved, cursor.deadline()) {
            (Ok(()), Some(deadline)) => self.effects.move_timer(&self.record, *timer, deadline),
            (Ok(()), None) => {}
            (Err(error), _) => self.report_fault(index, error),
        }
    }

    #[cold]
    fn report_misfire(&mut self, index: usize, dropped: u64, now: Now) {
        self.failures().misfired += dropped;
        let trigger = self.triggers[index].trigger.clone();
        self.notify(Notice::Misfired { trigger: trigger_id(&trigger).into(), dropped });
        if trigger.arrival() == Arrival::OneShot {
            let outcome = Outcome::failed("its time had passed, and the misfire policy dropped it");
            self.note_plan_missed(trigger.fixed_instant().unwrap_or(now.wall), &outcome);
        }
    }

    #[cold]
    fn report_fault(&mut self, index: usize, error: TriggerError) {
        let trigger = trigger_id(&self.triggers[index].trigger).into();
        self.notify(Notice::TriggerFailed { trigger, error });
    }
}
