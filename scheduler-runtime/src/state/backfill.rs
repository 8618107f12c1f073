//! Running a job's past slots again.
//!
//! They wait in the job's queue as manual runs do, and touch no cursor. So that the schedule goes on meanwhile, they
//! never make a slot overlap, and take turns with the recurring slots that wait.

use std::ops::Range;

use scheduler_core::internal::{
    Admission, Arrival, Micros, Now, Slot, TriggerParts, has_fixed_slots, slots_from,
};
use scheduler_core::{Trigger, Zone};

use super::effects::{ActiveRuns, Effects, RunSignal, Storage};
use super::job::{JobMachine, JobRecord, trigger_id};
use super::queue::{ReplyOf, Requested};
use super::run::{Firing, QueuedRun, RunDetails};
use crate::model::error::{Error, ErrorKind};
use crate::model::outcome::{CancelReason, Outcome};

/// How many slots of one job may wait to be backfilled.
const MAX_SLOTS: usize = 10_000;

/// The slots of a job's triggers in `range` and up to `now`, in order, each with its trigger.
pub(crate) fn past_slots<'a>(
    job: &str,
    triggers: impl Iterator<Item = (&'a Trigger, Zone)>,
    range: Range<Micros>,
    now: Micros,
) -> Result<Vec<(Micros, &'a Trigger)>, Error> {
    let refusal = |why: &str| Error::invalid(format!("job {job:?} can't be backfilled: {why}"));
    let fixed = Vec::from_iter(triggers.filter(|(trigger, _)| has_fixed_slots(trigger)));
    if fixed.is_empty() {
        return Err(refusal(
            "it has no trigger whose past slots are known, as those of `cron`, `at` and an anchored `fixed_rate` are",
        ));
    } else if range.is_empty() {
        return Err(refusal("the range doesn't end after it begins"));
    } else if range.start < 0 || range.start > now {
        return Err(refusal("the range must begin between 1970 and now"));
    }
    let mut slots = Vec::new();
    for (trigger, zone) in fixed {
        for slot in slots_from(trigger, zone, range.start) {
            match slot? {
                slot if slot >= range.end || slot > now => break,
                _ if slots.len() == MAX_SLOTS => {
                    return Err(refusal("the range has more than 10,000 slots"));
                }
                slot => slots.push((slot, trigger)),
            }
        }
    }
    slots.sort_by_key(|(slot, _)| *slot);
    Ok(slots)
}

impl<S: Storage> JobRecord<S> {
    pub fn count_backfill(&self) -> usize {
        self.running.count_backfill() + self.count_queued(Firing::is_backfill)
    }
}

impl<E: Effects> JobMachine<E> {
    /// Queues all of the slots or none. `reply` is called for each, in order.
    pub fn backfill(
        &mut self,
        range: Range<Micros>,
        mut reply: impl FnMut() -> ReplyOf<E>,
        now: Now,
    ) -> Result<Vec<Requested>, Error> {
        let triggers = self.triggers.iter().map(|own| (&own.trigger, self.effects.default_zone()));
        let details = |(slot, trigger): (Micros, &Trigger)| {
            let (trigger_id, data) =
                (Some(trigger_id(trigger).into()), trigger.given_data().cloned());
            (slot, RunDetails { trigger_id, data, ..RunDetails::default() })
        };
        let slots = Vec::from_iter(
            past_slots(self.id(), triggers, range, now.wall)?.into_iter().map(details),
        );
        let waiting = self.count_queued(Firing::is_backfill);
        if waiting + slots.len() > MAX_SLOTS {
            let message = format!(
                "job {:?} has {waiting} slots waiting to be backfilled, and may have 10,000",
                self.id()
            );
            return Err(Error::new(ErrorKind::LineFull, message));
        }
        let request = |(scheduled, details)| {
            let (slot, arrival) = (Slot { scheduled, due: now.wall }, Arrival::Backfill);
            let firing = Firing { slot, arrival, ..Firing::manual(self.next_serial(), now.wall) };
            let must_wait = self.running.count() + self.waiting() >= self.policy().capacity();
            let info = self.job_ref().info_of(&firing, Some(&details));
            let run = QueuedRun { firing, details: Some(Box::new(details)), reply: reply() };
            self.extra().queue.push_back(run);
            Requested { info, must_wait }
        };
        let requested = slots.into_iter().map(request).collect();
        self.dispatch();
        Ok(requested)
    }

    /// Returns how many runs it has cancelled.
    pub fn cancel_backfill(&mut self, now: Now) -> usize {
        let count = self.count_backfill();
        for run in self.take_queued(Firing::is_backfill) {
            self.end_unstarted(run, Outcome::Cancelled(CancelReason::Requested), now);
        }
        self.running.signal(RunSignal::BackfillCancelled);
        count
    }

    /// Applies the overlap policy to a run that can't start at once.
    #[cold]
    pub(super) fn admit_beside_backfill(&self, arrival: Arrival) -> Admission {
        // Any other run that waits is behind the backfill, and no slot has to wait for it.
        let has_backfill = self.count_queued(Firing::is_backfill) > 0;
        let waiting = self.count_queued(|firing| !has_backfill || firing.is_recurring());
        let ahead = self.running.count() - self.running.count_backfill() + waiting;
        match self.policy().admit(arrival, ahead) {
            Admission::Start => Admission::Wait,
            admission => admission,
        }
    }
}
