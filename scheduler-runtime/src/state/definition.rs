//! Changes to one job: its definition, its triggers and its pauses.

use scheduler_core::Trigger;
use scheduler_core::internal::{Cursor, Now, TriggerParts};
use smallvec::SmallVec;

use super::edit::IfPresent;
use super::effects::{
    ActiveRuns, Effects, HandlerIdentity, HandlerOf, Notice, RunSignal, Storage, TimerOf,
};
use super::few::Few;
use super::job::{ActiveTrigger, JobMachine, Pauses, TriggerKey, situation, trigger_id};
use super::prepared::{Prepared, PreparedTrigger, check_trigger_count};
use crate::model::error::{Error, ErrorKind};
use crate::model::event::JobChange;
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::settings::Settings;
use crate::support::panics::drop_contained;

/// The user's values that a job has let go of. Their destructors may block or panic, so this is
/// dropped once no lock is held, and it contains the panic.
#[must_use]
pub(crate) struct Discarded<S: Storage>(Option<S::Handler>, Few<ActiveTrigger<S::Timer>>);

impl<S: Storage> Drop for Discarded<S> {
    fn drop(&mut self) {
        drop_contained((self.0.take(), std::mem::take(&mut self.1)));
    }
}

type Triggers<E> = Few<ActiveTrigger<TimerOf<E>>>;

impl<E: Effects> JobMachine<E> {
    /// Whether `new` may take the job's place, or its id if it has no definition.
    #[inline]
    pub(crate) fn check_put(
        &self,
        new: &Prepared<HandlerOf<E>>,
        if_present: &IfPresent,
        now: Now,
    ) -> Result<(), Error> {
        match if_present {
            IfPresent::Refuse if self.exists() => return Err(Error::job_exists(&new.id)),
            IfPresent::Edit(edit) => edit.check(self.snapshot(now))?,
            IfPresent::Refuse | IfPresent::Replace => {}
        }
        self.check_unbound()?;
        new.check_triggers(|new| {
            self.triggers.iter().any(|active| active.trigger.is_same_but_for_id_and_jitter(new))
        })
    }

    #[inline]
    pub(crate) fn put(
        &mut self,
        new: Prepared<HandlerOf<E>>,
        if_present: &IfPresent,
        is_shared_pause: bool,
        now: Now,
    ) -> Option<Discarded<E::Storage>> {
        if self.exists() {
            return Some(self.redefine(new, if_present, is_shared_pause, now));
        }
        self.define(new, is_shared_pause, now);
        None
    }

    /// Gives its definition to a job that has none.
    #[inline]
    pub(crate) fn define(&mut self, new: Prepared<HandlerOf<E>>, is_shared_pause: bool, now: Now) {
        (self.handler, self.settings) = (Some(new.handler), new.settings);
        self.forget_runs();
        self.unbind();
        self.pauses = Pauses { own: false, shared: is_shared_pause };
        self.notify(Notice::Changed(JobChange::Added));
        new.triggers.into_iter().for_each(|trigger| self.arm(trigger));
        self.expect_success(now);
    }

    /// Changes the job's definition. Triggers that are unchanged carry on untouched.
    fn redefine(
        &mut self,
        new: Prepared<HandlerOf<E>>,
        if_present: &IfPresent,
        is_shared_pause: bool,
        now: Now,
    ) -> Discarded<E::Storage> {
        let Prepared { handler, settings, triggers, .. } = new;
        self.unbind();
        let (old, new) = (Settings::or_default(&self.settings), Settings::or_default(&settings));
        let is_same_data =
            old.data == new.data && !matches!(if_present, IfPresent::Edit(edit) if edit.sets_data);
        let is_same_work = is_same_data
            && old.steps == new.steps
            && self.handler.as_ref().is_some_and(|old| old.is_same_function(&handler));
        let old_triggers = self.triggers.iter().map(|active| &active.trigger);
        let is_same = is_same_work
            && old == new
            && self.handler.as_ref().is_some_and(|old| old.has_same_middleware(&handler))
            && old_triggers.eq(triggers.iter().map(|new| &new.trigger));
        let is_no_longer_workflow = old.is_workflow() && !new.is_workflow();
        if !is_same_data {
            self.forget_saved_data();
            self.running.signal(RunSignal::DataReplaced);
        }
        self.settings = settings;
        let mut old = Discarded(self.handler.replace(handler), Few::None);
        if is_same {
            return old;
        }

        self.notify(Notice::Changed(JobChange::Updated));
        if is_no_longer_workflow {
            self.withdraw(SkipReason::Removed, now, |firing| firing.is_retry);
        }
        // A finished job starts afresh for new work, which would otherwise never run. An `at` has
        // had its one time, though, and an edit changes nothing but what it is given.
        let is_edit = matches!(if_present, IfPresent::Edit(_));
        let starts_afresh = self.is_finished() && !is_same_work && !is_edit;
        old.1 = std::mem::take(&mut self.triggers);
        self.replace_triggers(&mut old.1, triggers, starts_afresh, now);
        self.set_pauses(|pauses| pauses.shared = is_shared_pause, now);
        self.expect_success(now);
        self.dispatch();
        old
    }

    /// Arms the `new` triggers, and leaves in `old` those that none of them carries on.
    fn replace_triggers(
        &mut self,
        old: &mut Triggers<E>,
        new: SmallVec<[PreparedTrigger; 1]>,
        starts_afresh: bool,
        now: Now,
    ) {
        let is_at = |trigger: &Trigger| trigger.fixed_instant().is_some();
        // Ids aren't compared: a default id is a position, which changes as triggers come and go.
        // Unchanged triggers are paired first, so that a changed one can't take their place.
        let mut pairs: SmallVec<[_; 1]> = (new.into_iter())
            .map(|new| {
                let may_carry_on = !starts_afresh || is_at(&new.trigger);
                (
                    old.remove(|old| may_carry_on && old.trigger.is_same_but_for_id(&new.trigger)),
                    new,
                )
            })
            .collect();
        // Jitter moves runs and not slots, so a trigger keeps its place when only that changes.
        for (kept, new) in pairs.iter_mut().filter(|(kept, _)| kept.is_none()) {
            *kept = old.remove(|old| {
                (!old.cursor.has_ended() || is_at(&old.trigger))
                    && old.trigger.is_same_but_for_id_and_jitter(&new.trigger)
            });
            if let Some(kept) = kept {
                kept.cursor.change_jitter(&situation(&self.effects, &new.trigger, now));
            }
        }
        for (kept, mut new) in pairs {
            if let Some(kept) = kept {
                let has_moved = kept.trigger != new.trigger;
                self.triggers.push(ActiveTrigger { trigger: new.trigger, ..kept });
                if has_moved {
                    self.reset_timer(self.triggers.len() - 1, Ok(()));
                }
                continue;
            }
            // A slot that waits out its jitter has come already, so a fresh cursor would miss it.
            for old in old.iter_mut() {
                let (from, to) = (
                    situation(&self.effects, &old.trigger, now),
                    situation(&self.effects, &new.trigger, now),
                );
                if let Some(cursor) = old.cursor.hand_over(&from, &to) {
                    (new.cursor, old.cursor) = (cursor, Cursor::ENDED);
                    break;
                }
            }
            // A trigger keeps its pause through a change, as a job does.
            let has_its_id = |old: &&ActiveTrigger<_>| trigger_id(&old.trigger) == new.id();
            new.cursor.is_paused =
                old.iter().find(has_its_id).is_some_and(|old| old.cursor.is_paused);
            self.arm(new);
        }
        for old in old.iter() {
            self.disarm(old, now);
            let lost = old.cursor.delayed_slot(&situation(&self.effects, &old.trigger, now));
            if let Some(slot) = lost.filter(|_| !self.is_paused()) {
                let run = old.run_for(slot, &mut self.serial);
                self.end_unstarted(run, Outcome::Skipped(SkipReason::Removed), now);
            }
        }
    }

    /// Takes the job out of service. Its active runs carry on.
    pub(crate) fn undefine(&mut self, reason: SkipReason, now: Now) -> Discarded<E::Storage> {
        let triggers = std::mem::take(&mut self.triggers);
        self.withdraw(reason, now, |_| true);
        triggers.iter().for_each(|active| self.disarm(active, now));
        self.forget_saved_data();
        self.is_declared = false;
        self.running.signal(RunSignal::JobRemoved);
        self.settings = None;
        self.expect_success(now);
        Discarded(self.handler.take(), triggers)
    }

    pub(crate) fn remove(&mut self, now: Now) -> Discarded<E::Storage> {
        let discarded = self.undefine(SkipReason::Removed, now);
        if self.running.count() > 0 {
            self.extra().removed_serial = self.serial;
        }
        self.notify(Notice::Changed(JobChange::Removed));
        discarded
    }

    fn forget_saved_data(&mut self) {
        if let Some(extra) = &mut self.extra {
            extra.saved = None;
        }
    }

    /// A trigger that has ended gives way to one that wants its id or its place. A disabled
    /// trigger is left out, as it is from a new job.
    pub fn add_trigger(
        &mut self,
        trigger: Trigger,
        now: Now,
    ) -> Result<(String, Discarded<E::Storage>), Error> {
        self.check_unbound()?;
        let refuse = |fault| Error::invalid(format!("job {:?}: {fault}", self.id()));
        let holder =
            |id: &str| self.triggers.iter().find(|active| trigger_id(&active.trigger) == id);
        let is_spent = |active: &&ActiveTrigger<_>| {
            active.cursor.has_ended()
                && self.queue().all(|firing| firing.trigger != Some(active.key))
        };
        let count = check_trigger_count(self.triggers.len() + 1);
        let gives_way = match trigger.given_id().and_then(holder) {
            Some(holder) => Some(Some(holder).filter(is_spent).ok_or_else(|| {
                let message = format!(
                    "job {:?} has a trigger {:?} already",
                    self.id(),
                    trigger_id(&holder.trigger)
                );
                Error::new(ErrorKind::AlreadyExists, message)
            })?),
            None => count
                .err()
                .map(|fault| self.triggers.iter().find(is_spent).ok_or_else(|| refuse(fault)))
                .transpose()?,
        };
        let gives_way = gives_way.map(|active| active.key);

        let position = (self.triggers.len()..)
            .find(|position| holder(&position.to_string()).is_none())
            .unwrap_or_default();
        let new = PreparedTrigger::new(
            trigger,
            position,
            self.id(),
            self.policy(),
            self.effects.default_zone(),
            now,
        )
        .map_err(refuse)?;
        new.check_not_expired().map_err(refuse)?;
        let id = new.id().to_owned();
        if new.trigger.is_disabled() {
            return Ok((id, Discarded(None, Few::None)));
        }
        let discarded = self.take_trigger(|active| Some(active.key) == gives_way, now);
        self.arm(new);
        self.expect_success(now);
        self.notify(Notice::Changed(JobChange::Updated));
        Ok((id, discarded.unwrap_or(Discarded(None, Few::None))))
    }

    pub fn remove_trigger(&mut self, id: &str, now: Now) -> Result<Discarded<E::Storage>, Error> {
        self.check_unbound()?;
        let discarded = self.take_trigger(|active| trigger_id(&active.trigger) == id, now);
        let discarded = discarded.inspect(|_| self.notify(Notice::Changed(JobChange::Updated)));
        discarded.ok_or_else(|| self.no_trigger(id))
    }

    /// Pauses or resumes one trigger, by the rules for a whole job's slots.
    pub fn set_trigger_paused(&mut self, id: &str, is_paused: bool, now: Now) -> Result<(), Error> {
        let index = self.position_of(id).ok_or_else(|| self.no_trigger(id))?;
        let ActiveTrigger { trigger, cursor, key, .. } = &mut self.record.triggers[index];
        if std::mem::replace(&mut cursor.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        let (key, moved) = (Some(*key), cursor.resume(&situation(&self.effects, trigger, now)));
        self.reset_timer(index, moved);
        self.withdraw(SkipReason::Paused, now, |firing| {
            is_paused && firing.trigger == key && firing.is_dropped_by_pause(true)
        });
        self.notify(Notice::Changed(JobChange::Updated));
        Ok(())
    }

    fn no_trigger(&self, id: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("job {:?} has no trigger {id:?}", self.id()))
    }

    fn take_trigger(
        &mut self,
        select: impl Fn(&ActiveTrigger<TimerOf<E>>) -> bool,
        now: Now,
    ) -> Option<Discarded<E::Storage>> {
        let active = self.triggers.remove(select)?;
        self.disarm(&active, now);
        Some(Discarded(None, Few::One(active)))
    }

    fn arm(&mut self, new: PreparedTrigger) {
        let timer = self.effects.add_timer(&self.record, new.cursor.deadline());
        let key = TriggerKey(self.next_serial() as u32);
        self.triggers.push(ActiveTrigger { trigger: new.trigger, cursor: new.cursor, timer, key });
    }

    fn disarm(&mut self, active: &ActiveTrigger<TimerOf<E>>, now: Now) {
        self.effects.remove_timer(&self.record, active.timer);
        self.withdraw(SkipReason::Removed, now, |firing| firing.trigger == Some(active.key));
    }

    /// Changes which pauses apply, and acts if that pauses or resumes the job.
    pub(crate) fn set_pauses(&mut self, change: impl FnOnce(&mut Pauses), now: Now) {
        let was_paused = self.is_paused();
        change(&mut self.pauses);
        if self.is_paused() && !was_paused {
            self.notify(Notice::Changed(JobChange::Paused));
            self.withdraw(SkipReason::Paused, now, |firing| firing.is_dropped_by_pause(true));
        } else if was_paused && !self.is_paused() {
            self.notify(Notice::Changed(JobChange::Resumed));
            self.move_cursors(now, |cursor, _, at| cursor.resume(at));
            for request in self.extra.iter_mut().flat_map(|extra| &mut extra.queue) {
                request.firing.defies_pause = false;
            }
            self.running.signal(RunSignal::JobResumed);
            self.note_resume(now);
            self.dispatch();
        }
    }
}
