//! A job's queue of runs that haven't started: how they join it, and how they leave it unstarted.

use std::collections::HashSet;

use scheduler_core::internal::{Admission, Arrival, History, Now, Payload, Slot, TriggerParts};
use serde_json::Value;

use super::effects::{ActiveRuns, Effects, Queued, Storage};
use super::job::{JobMachine, JobRecord, TriggerKey};
use super::run::{Firing, QueuedRun, RunDetails};
use crate::model::error::{Error, ErrorKind};
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::{FinishedRun, RunInfo};

const MAX_MANUAL_RUNS_WAITING: usize = 1024;

pub(super) type ReplyOf<E> = <<E as Effects>::Storage as Storage>::Reply;

/// A manual run that has been queued.
pub(crate) struct Requested {
    pub info: RunInfo,
    /// It has to wait for another run of its job.
    pub must_wait: bool,
}

/// The part of a long queue that a store has left in the database, so that a run costs the same
/// whatever waits behind it.
pub(crate) struct Unread {
    /// A firing that stands for all those with its arrival and its trigger, and how many they are.
    pub kinds: Vec<(Firing, usize)>,
    /// A rule has had to take some of them out. The store must start again, with the whole queue.
    pub is_needed: bool,
}

impl Unread {
    pub fn count(&self, select: impl Fn(&Firing) -> bool) -> usize {
        self.kinds.iter().filter(|(firing, _)| select(firing)).map(|(_, count)| count).sum()
    }
}

impl<E: Effects> JobMachine<E> {
    pub fn request_run(
        &mut self,
        data: Option<Value>,
        reply: ReplyOf<E>,
        now: Now,
    ) -> Result<Requested, Error> {
        let details = RunDetails { data: data.map(Into::into), ..RunDetails::default() };
        self.request_with(details, reply, now)
    }

    pub fn request_with(
        &mut self,
        details: RunDetails,
        reply: ReplyOf<E>,
        now: Now,
    ) -> Result<Requested, Error> {
        self.check_queue()?;
        let firing = Firing::manual(self.next_serial(), now.wall);
        Ok(self.request(firing, details, reply))
    }

    /// Asks for another attempt at a workflow's run that has ended, whose plan has its trigger and its data.
    pub fn request_workflow_retry(
        &mut self,
        run: &RunInfo,
        reply: ReplyOf<E>,
        now: Now,
    ) -> Result<Requested, Error> {
        self.check_is_own(run)?;
        if !self.settings().is_workflow() {
            return Err(Error::invalid(format!("job {:?} is no longer a workflow", self.id())));
        }
        self.request_retry(&RunInfo { trigger_id: None, ..run.clone() }, None, reply, now)
    }

    /// Queues a run that has ended again, with the `data` that it was asked for with, or else its trigger's.
    pub fn request_retry(
        &mut self,
        run: &RunInfo,
        data: Option<Payload>,
        reply: ReplyOf<E>,
        now: Now,
    ) -> Result<Requested, Error> {
        let data = self.data_for_retry(run, data)?;
        let firing = Firing { is_retry: true, ..Firing::within(run, run.id.number, now) };
        let (trigger_id, parent) = (run.trigger_id.clone(), run.parent.clone());
        Ok(self.request(
            firing,
            RunDetails { trigger_id, data, parent, ..RunDetails::default() },
            reply,
        ))
    }

    /// The data that a retry would have, unless it would be refused.
    pub fn data_for_retry(
        &self,
        run: &RunInfo,
        kept: Option<Payload>,
    ) -> Result<Option<Payload>, Error> {
        self.check_is_own(run)?;
        self.check_queue()?;
        let Some(id) = run.trigger_id().filter(|_| kept.is_none()) else { return Ok(kept) };
        let message = || {
            format!("run {} can't be retried, as its trigger {id:?} is gone with its data", run.id)
        };
        let position =
            self.position_of(id).ok_or_else(|| Error::new(ErrorKind::NotFound, message()))?;
        Ok(self.triggers[position].trigger.given_data().cloned())
    }

    fn check_is_own(&self, run: &RunInfo) -> Result<(), Error> {
        let removed = self.extra.as_ref().map_or(0, |extra| extra.removed_serial);
        let is_own = run.id.job == self.effects.job_key() && run.id.number > removed;
        is_own.then_some(()).ok_or_else(|| Error::job_of_run_removed(run.id))
    }

    fn check_queue(&self) -> Result<(), Error> {
        if self.count_queued(|firing| firing.arrival == Arrival::Manual) >= MAX_MANUAL_RUNS_WAITING
        {
            let id = self.id();
            let message =
                format!("job {id:?} has {MAX_MANUAL_RUNS_WAITING} manual runs waiting already");
            return Err(Error::new(ErrorKind::LineFull, message));
        }
        Ok(())
    }

    fn request(&mut self, firing: Firing, details: RunDetails, reply: ReplyOf<E>) -> Requested {
        let ahead = self.running.count() + self.count_queued(|firing| !self.is_held_back(firing));
        let must_wait = self.policy().admit(Arrival::Manual, ahead) != Admission::Start;
        // Whoever asks for a run of a paused job means it to run. A workflow waits for the resume.
        let firing =
            Firing { defies_pause: self.is_paused() && details.parent.is_none(), ..firing };
        let details = Some(Box::new(details));
        let info = self.job_ref().info_of(&firing, details.as_deref());
        self.enqueue(QueuedRun { firing, details, reply });
        Requested { info, must_wait }
    }

    /// Queues missed slots, and returns how many older ones were dropped to keep to `max_catch_up`.
    #[cold]
    pub(super) fn catch_up(
        &mut self,
        index: usize,
        earlier: Vec<Slot>,
        mut latest: Queued<E>,
        now: Now,
    ) -> u64 {
        for slot in earlier {
            let JobRecord { triggers, serial, .. } = &mut *self.record;
            let mut run = triggers[index].run_for(slot, serial);
            (run.firing.arrival, run.firing.is_awaited) = (Arrival::CatchUp, false);
            self.enqueue(run);
        }
        let trigger = latest.firing.trigger;
        latest.firing.arrival = Arrival::CatchUp;
        self.enqueue(latest);

        let is_catching_up =
            |firing: &Firing| firing.arrival == Arrival::CatchUp && firing.trigger == trigger;
        let most = self.policy().max_catch_up as usize;
        if self.count_queued(is_catching_up) > most {
            self.need_unread(is_catching_up);
        }
        let numbers = self.queue().filter(|firing| is_catching_up(firing)).rev().skip(most);
        let excess: HashSet<_> = numbers.map(|firing| firing.number).collect();
        for run in self.take_queued(|firing| excess.contains(&firing.number)) {
            self.follow_run(&run.firing, History::skipped_at(now.wall), now);
        }
        excess.len() as u64
    }

    #[inline(never)]
    pub(super) fn enqueue(&mut self, run: Queued<E>) {
        self.extra().queue.push_back(run);
        self.dispatch();
    }

    /// Tells the backend if a queued run could start.
    #[inline]
    pub fn dispatch(&mut self) {
        if self.waiting() > 0 && self.first_startable().is_some() {
            self.effects.dispatch(&mut self.record);
        }
    }

    /// Skips the queued slots in favour of one from `trigger`. Another trigger's slot is spared if
    /// it is free to start, and only waits to be dispatched.
    #[inline(never)]
    pub(super) fn supersede(&mut self, trigger: Option<TriggerKey>, now: Now) {
        let next = self.first_startable().map(|(_, next)| next);
        let spared = next.filter(|next| next.trigger != trigger).map(|next| next.number);
        self.withdraw(SkipReason::Superseded, now, |firing| {
            firing.is_recurring() && Some(firing.number) != spared
        });
    }

    /// Skips the queued runs that `select` picks.
    #[inline(never)]
    pub fn withdraw(&mut self, reason: SkipReason, now: Now, select: impl Fn(&Firing) -> bool) {
        for run in self.take_queued(select) {
            self.end_unstarted(run, Outcome::Skipped(reason.clone()), now);
        }
    }

    /// Cancels a run, active or queued, and returns whether there was one.
    pub fn cancel(&mut self, number: u64, now: Now) -> bool {
        if self.running.request_cancel(number) {
            return true;
        }
        let position = self.queue().position(|firing| firing.number == number);
        let Some(run) = position.and_then(|position| self.extra().queue.remove(position)) else {
            return false;
        };
        self.end_unstarted(run, Outcome::Cancelled(CancelReason::Requested), now);
        true
    }

    #[inline(never)]
    pub(super) fn end_unstarted(&mut self, run: Queued<E>, outcome: Outcome, now: Now) {
        let firing = run.firing;
        self.failures().skipped += 1;
        if firing.arrival == Arrival::OneShot {
            self.note_plan_missed(firing.slot.scheduled, &outcome);
        }
        let info = self.job_ref().info_of(&firing, run.details.as_deref());
        self.effects.end_unstarted(&self.record, run, FinishedRun::unstarted(info, outcome), now);
        self.follow_run(&firing, History::skipped_at(now.wall), now);
    }

    fn need_unread(&mut self, select: impl Fn(&Firing) -> bool) {
        if let Some(unread) = self.extra.as_mut().and_then(|extra| extra.unread.as_mut()) {
            unread.is_needed |= unread.count(select) > 0;
        }
    }

    pub(super) fn take_queued(&mut self, select: impl Fn(&Firing) -> bool) -> Vec<Queued<E>> {
        self.need_unread(&select);
        let Some(extra) = &mut self.extra else { return Vec::new() };
        let (taken, kept): (Vec<_>, Vec<_>) =
            extra.queue.drain(..).partition(|run| select(&run.firing));
        extra.queue = kept.into();
        taken
    }
}
