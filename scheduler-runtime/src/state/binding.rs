//! A job's binding to the object that it follows, and what a reading of that object does to the job.
//!
//! 1. A higher version always wins over a job's. But an object that is gone has no version, and a
//!    reading may be old by the time that it is applied.
//! 2. So a reading draws a [`Sequence`] before it begins, and a binding draws one whenever it is written.
//!    A reading with the higher sequence began after all that the binding rests on.
//! 3. Only such a reading may remove a job for being gone, or bring one back. For any other, the
//!    object is fetched again.
//! 4. A binding outlasts its job for a while, to keep an old reading from bringing it back, and to
//!    remember a plan that has run.
//! 5. A listing leaves no binding for what it leaves out, and bindings are forgotten. So a reading that is
//!    known to have been overtaken adds no job either.
//! 6. A listing may leave objects out by mistake. So a binding keeps what its job would need to carry
//!    on, and a later listing is enough to bring back what only a listing took away.

use scheduler_core::internal::Payload;

use scheduler_core::internal::{Arrival, Cursor, Micros, Now, Storable, TriggerParts, to_instant};
use scheduler_core::{Recovery, Trigger};
use smol_str::SmolStr;

use super::definition::Discarded;
use super::edit::IfPresent;
use super::effects::{Effects, HandlerOf, Notice, Storage};
use super::job::{ActiveTrigger, JobMachine, JobRecord};
use super::prepared::Prepared;
use super::run::Firing;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::source_object::HandledPlan;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sequence(pub u64);

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub began: Sequence,
    /// It is of one object, and not a listing.
    pub is_fetch: bool,
    /// A later one may have found the object gone, with no binding to say so.
    pub is_overtaken: bool,
}

pub(crate) struct Sighting<J> {
    pub job_id: SmolStr,
    pub seen: Seen<J>,
}

/// An object as it was read, with its version. `J` is the job that a live one asks for.
pub(crate) enum Seen<J> {
    Live(i64, J),
    Deleted(i64),
    Absent,
}

pub(crate) enum Response {
    Done,
    /// A job that still had runs to come is removed.
    Removed,
    /// The object has to be fetched.
    InDoubt,
    Refused {
        version: i64,
        why: String,
    },
}

/// What is kept of one source's objects.
#[derive(Default)]
pub(crate) struct Survey {
    /// Each object's id, and the version that its job is made from, unless it has to be made anew.
    pub versions: Vec<(SmolStr, Option<i64>)>,
    /// The ids of the jobs whose plans have yet to be marked, and may have ended elsewhere.
    pub unmarked: Vec<SmolStr>,
}

#[derive(Clone, Default)]
pub(crate) struct Binding {
    pub version: i64,
    /// A hash of the settings that the source gave the job, which a deploy may change.
    pub template_hash: i64,
    pub sequence: Sequence,
    /// The source has taken the job away, as opposed to a call of `remove`.
    pub is_gone: bool,
    /// It is gone only for having been left out of a listing.
    pub is_unlisted: bool,
    pub plan: Option<PlanRun>,
    pub kept: Option<Box<Kept>>,
}

/// What is kept of a job that its source has taken away, in case its object returns.
#[derive(Clone)]
pub(crate) struct Kept {
    /// The version that the job was made from.
    pub version: i64,
    pub is_paused: bool,
    pub saved: Option<Payload>,
    pub progress: Option<(Trigger, Cursor)>,
}

#[derive(Clone)]
pub(crate) struct PlanRun {
    pub number: u64,
    pub scheduled: Micros,
    /// Absent while it is running.
    pub outcome: Option<Outcome>,
    pub is_marked: bool,
}

/// What a sighting is applied under.
#[derive(Clone, Copy)]
pub(crate) struct ReadingTerms {
    pub reading: Reading,
    /// Drawn after the reading had ended.
    pub sequence: Sequence,
    pub template_hash: i64,
}

/// What to do about a sighting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Leave,
    /// Note that the binding is still true.
    Confirm,
    Put,
    Remove,
    Refetch,
    /// The id is another job's.
    Refuse,
}

impl<J> Seen<J> {
    pub fn version(&self) -> Option<i64> {
        match self {
            Self::Live(version, _) | Self::Deleted(version) => Some(*version),
            Self::Absent => None,
        }
    }

    pub(crate) fn taken_id(&self) -> Response {
        self.refused("its id is that of a job which the source didn't make")
    }

    pub(crate) fn refused(&self, why: impl ToString) -> Response {
        Response::Refused { version: self.version().unwrap_or_default(), why: why.to_string() }
    }
}

impl Binding {
    /// Whether its plan is running, or has yet to be marked.
    pub fn is_owing(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| !plan.is_marked)
    }
}

impl<S: Storage> JobRecord<S> {
    #[inline]
    pub(crate) fn binding(&self) -> Option<&Binding> {
        self.extra.as_ref()?.binding.as_deref()
    }

    fn binding_mut(&mut self) -> Option<&mut Binding> {
        self.extra.as_mut()?.binding.as_deref_mut()
    }

    #[inline]
    pub(crate) fn unbind(&mut self) -> Option<Box<Binding>> {
        self.extra.as_mut()?.binding.take()
    }

    fn judge<J>(&self, seen: &Seen<J>, terms: ReadingTerms) -> Change {
        let Reading { began, is_fetch, is_overtaken } = terms.reading;
        let is_live = matches!(seen, Seen::Live(..));
        let Some(binding) = self.binding() else {
            return match (is_live, self.exists()) {
                (true, true) => Change::Refuse,
                (true, false) if is_overtaken => Change::Refetch,
                (true, false) => Change::Put,
                // A slow listing may be about to bring it.
                (false, false) if is_fetch => Change::Remove,
                (false, _) => Change::Leave,
            };
        };
        let if_newer = |step| if began > binding.sequence { step } else { Change::Refetch };
        let agreement = if is_fetch { Change::Confirm } else { Change::Leave };
        let (is_higher, is_lower) = seen.version().map_or((false, false), |version| {
            (version > binding.version, version < binding.version)
        });
        let is_known_gone = binding.is_gone && (!binding.is_unlisted || is_lower);
        match (is_live, self.exists()) {
            (_, true) if is_lower => Change::Leave,
            (true, true) if is_higher || binding.template_hash != terms.template_hash => {
                Change::Put
            }
            (true, true) => agreement,
            (false, true) if is_higher => Change::Remove,
            (false, true) => if_newer(Change::Remove),
            // The listing may have come from a cache.
            (true, false) if is_known_gone && !is_higher && !is_fetch => Change::Refetch,
            (true, false) if is_overtaken && is_higher => Change::Refetch,
            (true, false) => if_newer(Change::Put),
            (false, false) if is_fetch || !binding.is_gone => Change::Remove,
            (false, false) => Change::Leave,
        }
    }

    /// What the source is told of a change that is about to be made.
    fn response<J>(&self, change: Change, seen: &Seen<J>) -> Response {
        match change {
            Change::Refetch => Response::InDoubt,
            Change::Refuse => seen.taken_id(),
            Change::Remove if self.exists() && !self.is_finished() => Response::Removed,
            _ => Response::Done,
        }
    }

    /// A trigger whose next slot hangs on a run has no progress to keep, and nor has a one-shot
    /// that has come due, which its plan answers for. A user's schedule is let go of with its job.
    fn kept(&self) -> Option<Box<Kept>> {
        let has_progress = |active: &&ActiveTrigger<_>| {
            let has_ended =
                active.cursor.has_ended() && active.trigger.arrival() != Arrival::OneShot;
            (has_ended || active.cursor.deadline().is_some()) && !active.trigger.is_custom()
        };
        let active = self.triggers.first().filter(has_progress);
        Some(Box::new(Kept {
            version: self.binding()?.version,
            is_paused: self.pauses.own,
            saved: self.extra.as_ref()?.saved.clone(),
            progress: active.map(|active| (active.trigger.clone(), active.cursor)),
        }))
    }

    fn confirm(&mut self, terms: ReadingTerms) {
        self.binding_mut().into_iter().for_each(|binding| binding.sequence = terms.sequence);
    }

    pub(crate) fn note_marked(&mut self, marked: &HandledPlan) {
        let plan = self.binding_mut().and_then(|binding| binding.plan.as_mut());
        if let Some(plan) = plan.filter(|plan| plan.number == marked.number) {
            plan.is_marked = true;
        }
    }

    /// The binding that goes with `new`. A plan that has had its run doesn't get another for that time.
    fn binding_for<J>(
        &self,
        new: &mut Prepared<S::Handler>,
        seen: &Seen<J>,
        terms: ReadingTerms,
    ) -> Box<Binding> {
        let (version, ReadingTerms { sequence, template_hash, .. }) =
            (seen.version().unwrap_or_default(), terms);
        let is_same_version = self.binding().is_some_and(|binding| binding.version == version);
        let plan = self.binding().and_then(|binding| binding.plan.clone()).filter(|plan| {
            let is_that_plan = |trigger: &Trigger| {
                // A delay names no time, and the job that had it may have been removed.
                let is_same_delay = is_same_version && trigger.arrival() == Arrival::OneShot;
                trigger.fixed_instant().map_or(is_same_delay, |at| at == plan.scheduled)
                    || self.triggers.iter().any(|old| old.trigger.is_same_but_for_id(trigger))
            };
            let same = new.triggers.iter_mut().find(|new| is_that_plan(&new.trigger));
            same.map(|same| same.expire("it has had its run".into())).is_some()
        });
        let kept = self.binding().and_then(|binding| binding.kept.clone());
        Box::new(Binding {
            version,
            template_hash,
            sequence,
            is_gone: false,
            is_unlisted: false,
            plan,
            kept,
        })
    }

    /// Called as a run starts.
    #[inline(always)]
    pub(crate) fn note_plan_start(&mut self, firing: &Firing) {
        if firing.arrival == Arrival::OneShot {
            self.open_plan(firing.number, firing.slot.scheduled);
        }
    }

    #[inline(never)]
    fn open_plan(&mut self, number: u64, scheduled: Micros) {
        if let Some(binding) = self.binding_mut() {
            binding.plan = Some(PlanRun { number, scheduled, outcome: None, is_marked: false });
        }
    }

    /// Whether a plan that ended so has been dealt with, for better or worse.
    fn is_handled(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Skipped(reason) => matches!(reason, SkipReason::Vetoed(_)),
            Outcome::Cancelled(CancelReason::Shutdown | CancelReason::LeaseLost) => {
                self.policy().recovery == Recovery::Abandon
            }
            _ => true,
        }
    }
}

impl<E: Effects> JobMachine<E> {
    /// Refuses a change by hand, which the source would neither know of nor keep.
    pub(crate) fn check_unbound(&self) -> Result<(), Error> {
        if self.binding().is_none() || !self.exists() {
            return Ok(());
        }
        Err(Error::follows_source(self.id()))
    }

    /// Brings the job into line with a sighting of its object. `prepare` makes the job of a live
    /// object if it is needed, and says whether its group or the whole scheduler is paused.
    pub(crate) fn follow<J>(
        &mut self,
        seen: &Seen<J>,
        terms: ReadingTerms,
        now: Now,
        prepare: impl FnOnce() -> Result<(Prepared<HandlerOf<E>>, bool), Error>,
    ) -> (Change, Response, Option<Discarded<E::Storage>>) {
        let change = self.judge(seen, terms);
        let (response, mut discarded) = (self.response(change, seen), None);
        match change {
            Change::Put => {
                let (mut new, is_shared_pause) = match prepare() {
                    Ok(prepared) => prepared,
                    Err(error) => return (Change::Leave, seen.refused(error), None),
                };
                let binding = self.binding_for(&mut new, seen, terms);
                discarded = self.put(new, &IfPresent::Replace, is_shared_pause, now);
                self.bind(binding, now);
            }
            Change::Remove => discarded = self.take_away(seen, terms, now),
            Change::Confirm => self.confirm(terms),
            Change::Leave | Change::Refetch | Change::Refuse => {}
        }
        (change, response, discarded)
    }

    /// Removes the job, if there is one, and leaves a binding that says so.
    fn take_away<J>(
        &mut self,
        seen: &Seen<J>,
        terms: ReadingTerms,
        now: Now,
    ) -> Option<Discarded<E::Storage>> {
        let kept = self.exists().then(|| self.kept()).flatten();
        let discarded = self.exists().then(|| self.remove(now));
        let binding = self.extra().binding.get_or_insert_default();
        binding.kept = kept.or(binding.kept.take());
        binding.is_unlisted = matches!(seen, Seen::Absent) && !terms.reading.is_fetch;
        binding.version =
            seen.version().map_or(binding.version, |version| version.max(binding.version));
        (binding.sequence, binding.is_gone) = (terms.sequence, true);
        discarded
    }

    /// Binds a job that has just been put to its object, and gives it back what was kept of it. An
    /// object that returns unchanged was missing by mistake, so its missed slots are misfires.
    fn bind(&mut self, mut binding: Box<Binding>, now: Now) {
        let (kept, version) = (binding.kept.take(), binding.version);
        self.extra().binding = Some(binding);
        let Some(kept) = kept else { return };
        let is_unchanged = kept.version == version;
        self.extra().saved = kept.saved.filter(|_| is_unchanged);
        self.move_cursors(now, |cursor, _, at| match &kept.progress {
            Some((trigger, old)) if trigger.is_same_but_for_id(at.trigger) => {
                *cursor = *old;
                if is_unchanged { Ok(()) } else { cursor.resume(at) }
            }
            _ => Ok(()),
        });
        self.set_pauses(|pauses| pauses.own = kept.is_paused, now);
    }

    /// Called as a run that had started ends.
    #[inline(always)]
    pub(crate) fn note_plan_end(&mut self, firing: &Firing, outcome: &Outcome, now: Now) {
        if firing.arrival == Arrival::OneShot && self.binding().is_some() {
            self.end_plan_run(firing.number, outcome, now);
        }
    }

    /// An object that was deleted and restored during its run got a spent trigger. If that run
    /// doesn't count after all, the trigger is owed another.
    #[inline(never)]
    fn end_plan_run(&mut self, number: u64, outcome: &Outcome, now: Now) {
        if self.is_handled(outcome) {
            self.close_plan(number, outcome);
        } else if self
            .binding_mut()
            .and_then(|binding| binding.plan.take_if(|own| own.number == number))
            .is_some()
        {
            self.move_cursors(now, |cursor, _, at| Cursor::start(at).map(|first| *cursor = first));
        }
    }

    /// Called when a one-shot's slot will have no run.
    #[inline(never)]
    pub(crate) fn note_plan_missed(&mut self, scheduled: Micros, outcome: &Outcome) {
        if self.binding().is_some() && self.is_handled(outcome) {
            let number = self.next_serial();
            self.open_plan(number, scheduled);
            self.close_plan(number, outcome);
        }
    }

    fn close_plan(&mut self, number: u64, outcome: &Outcome) {
        let plan = self.binding_mut().and_then(|binding| binding.plan.as_mut());
        if let Some(plan) = plan.filter(|plan| plan.number == number) {
            plan.outcome = Some(outcome.clone());
            self.notify(Notice::PlanEnded);
        }
    }

    pub(crate) fn unmarked_plan(&self) -> Option<HandledPlan> {
        let binding = self.binding()?;
        let plan = binding.plan.as_ref().filter(|plan| !plan.is_marked)?;
        Some(HandledPlan {
            outcome: plan.outcome.clone()?,
            job_id: self.id().clone(),
            number: plan.number,
            version: binding.version,
            scheduled_at: to_instant(plan.scheduled),
        })
    }
}
