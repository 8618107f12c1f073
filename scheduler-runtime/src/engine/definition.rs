//! Changes to one job: its definition, its triggers and its pauses.

use std::sync::Arc;

use scheduler_core::Trigger;
use scheduler_core::internal::{Arrival, Now, TriggerParts};
use smallvec::SmallVec;

use super::entry::{Armed, Holds, Locked, TriggerKey, trigger_id};
use super::prepared::{Prepared, PreparedTrigger, check_trigger_count};
use super::stats::Stats;
use crate::error::{Error, ErrorKind};
use crate::event::JobChange;
use crate::job::Settings;
use crate::outcome::SkipReason;

impl Locked<'_> {
    /// Makes `new` the job's definition. Triggers that are unchanged carry on untouched.
    pub(super) fn define(&mut self, new: Prepared, is_shared_pause: bool, now: Now) {
        let Prepared { handler, settings, triggers, .. } = new;
        let old_handler = self.handler.replace(Arc::clone(&handler));
        let (old, new) = (Settings::or_default(&self.settings), Settings::or_default(&settings));
        let keeps_data = old.data == new.data;
        let is_same = old_handler.as_ref().is_some_and(|old| {
            (old.function(), old.name()) == (handler.function(), handler.name())
        }) && old == new
            && self
                .triggers
                .iter()
                .map(|armed| &armed.trigger)
                .eq(triggers.iter().map(|new| &new.trigger));
        self.settings = settings;
        if let Some(extra) = self.extra.as_mut().filter(|_| !keeps_data) {
            extra.saved = None;
        }
        if old_handler.is_none() {
            self.stats = Stats::default();
            self.holds = Holds { own: false, shared: is_shared_pause };
            self.announce(JobChange::Added);
        } else if is_same {
            return;
        } else {
            self.announce(JobChange::Updated);
        }

        let mut old = std::mem::take(&mut self.triggers);
        for new in triggers {
            match old.iter().position(|armed| armed.trigger == new.trigger) {
                Some(position) => self.triggers.push(old.remove(position)),
                None => self.arm(new, now),
            }
        }
        self.disarm(old, now);
        self.hold(|holds| holds.shared = is_shared_pause, now);
        self.call_usher();
    }

    /// Takes the job out of service. Runs that are going carry on.
    pub(super) fn undefine(&mut self, reason: SkipReason, now: Now) {
        let triggers = std::mem::take(&mut self.triggers);
        self.withdraw(reason, now, |_| true);
        self.disarm(triggers, now);
        (self.handler, self.settings, self.is_declared) = (None, None, false);
        if let Some(extra) = &mut self.extra {
            extra.saved = None;
        }
        self.running.iter().for_each(|run| run.nudge());
    }

    pub fn add_trigger(&mut self, trigger: Trigger, now: Now) -> Result<String, Error> {
        let job = &self.entry.id;
        let is_taken =
            |id: &str| self.triggers.iter().any(|armed| trigger_id(&armed.trigger) == id);
        if let Some(id) = trigger.given_id().filter(|id| is_taken(id)) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("job {job:?} has a trigger {id:?} already"),
            ));
        }
        let position = (self.triggers.len()..)
            .find(|position| !is_taken(&position.to_string()))
            .unwrap_or_default();
        let new = check_trigger_count(self.triggers.len() + 1)
            .and_then(|()| {
                PreparedTrigger::new(trigger, position, job, self.policy(), self.engine().zone, now)
            })
            .and_then(|new| new.check_not_expired().map(|()| new))
            .map_err(|fault| Error::invalid(format!("job {job:?}: {fault}")))?;
        let id = new.id().to_owned();
        self.arm(new, now);
        self.announce(JobChange::Updated);
        Ok(id)
    }

    pub fn remove_trigger(&mut self, id: &str, now: Now) -> Result<(), Error> {
        let position = self.triggers.iter().position(|armed| trigger_id(&armed.trigger) == id);
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("job {:?} has no trigger {id:?}", self.entry.id),
            )
        };
        let position = position.ok_or_else(missing)?;
        let armed = self.triggers.remove(position);
        self.disarm(SmallVec::from_buf([armed]), now);
        self.announce(JobChange::Updated);
        Ok(())
    }

    fn arm(&mut self, new: PreparedTrigger, now: Now) {
        let seat = self.agenda().reserve(Arc::clone(self.entry));
        let key = TriggerKey(self.next_serial() as u32);
        self.triggers.push(Armed { trigger: new.trigger, cursor: new.cursor, seat, key });
        self.park(self.triggers.len() - 1, Ok(()), now);
    }

    fn disarm(&mut self, triggers: SmallVec<[Armed; 1]>, now: Now) {
        for armed in triggers {
            self.agenda().vacate(armed.seat);
            self.withdraw(SkipReason::Removed, now, |firing| firing.trigger == Some(armed.key));
        }
    }

    /// Changes which pauses apply, and acts if that pauses or resumes the job.
    pub(super) fn hold(&mut self, change: impl FnOnce(&mut Holds), now: Now) {
        let was_paused = self.is_paused();
        change(&mut self.holds);
        if self.is_paused() && !was_paused {
            self.announce(JobChange::Paused);
            self.withdraw(SkipReason::Paused, now, |firing| {
                matches!(firing.arrival, Arrival::Recurring(_))
            });
        } else if was_paused && !self.is_paused() {
            self.announce(JobChange::Resumed);
            let entry = self.entry;
            for index in 0..self.triggers.len() {
                let Armed { trigger, cursor, .. } = &mut self.triggers[index];
                let moved = cursor.resume(&entry.situation(trigger, now));
                self.park(index, moved, now);
            }
            self.extra
                .iter_mut()
                .flat_map(|extra| &mut extra.line)
                .for_each(|request| request.firing.defies_pause = false);
            self.running.iter().for_each(|run| run.nudge());
            self.call_usher();
        }
    }
}
