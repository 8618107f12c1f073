//! A trigger's progress through its slots, and the misfire rule.
//!
//! A cursor only moves forward, so no slot comes twice, whatever the wall clock does.

use crate::error::TriggerError;
use crate::policy::{Arrival, Misfire, Policy, jitter};
use crate::time::{Deadline, Micros, Now, SECOND, Timeline, to_micros};
use crate::timetable::{History, Timetable};
use crate::trigger::{Kind, MAX_PREVIEW, Trigger, TriggerParts};
use crate::zone::Zone;

/// A user's schedule that waits for its runs is asked about missed slots only when one is this
/// late, so that in the usual case it is asked once for each run.
const STALL: Micros = SECOND;

/// Everything outside a cursor that its moves depend on.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Situation<'a> {
    pub trigger: &'a Trigger,
    pub job: &'a str,
    pub default_zone: Zone,
    pub now: Now,
}

/// A slot and, later by its jitter, the time its run is due. Both are wall times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Slot {
    pub scheduled: Micros,
    pub due: Micros,
}

/// What has come due on a trigger.
#[derive(Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Due {
    /// Slots to catch up on, oldest first, before `latest`.
    pub earlier: Vec<Slot>,
    pub latest: Option<Slot>,
    /// How many slots the misfire policy dropped.
    pub dropped: u64,
    /// Why the trigger has ended, if by a fault.
    pub fault: Option<TriggerError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// `slot` is to come, on this clock.
    Pending(Timeline),
    /// `slot` is the wall time of the last slot, whose run decides the next.
    AwaitingRun,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Cursor {
    pub(crate) slot: Micros,
    /// How long after the slot its run is due. It is fixed when the slot is, since a monotonic
    /// slot's wall time shifts between readings.
    pub(crate) jitter: Micros,
    pub(crate) runs: u32,
    /// It has started its `max_runs`. That can be undone, so the phase is kept.
    pub(crate) is_used_up: bool,
    pub(crate) phase: Phase,
}

impl Situation<'_> {
    #[inline]
    fn timetable(&self) -> Timetable<'_> {
        Timetable::new(self.trigger, self.default_zone)
    }

    #[inline]
    fn max_jitter(&self) -> Micros {
        self.trigger.options.as_ref().map_or(0, |options| options.jitter)
    }

    #[inline]
    fn slot(&self, scheduled: Micros) -> Slot {
        let delay = match self.max_jitter() {
            0 => 0,
            most => jitter(self.job, scheduled, most),
        };
        Slot { scheduled, due: scheduled + delay }
    }
}

#[doc(hidden)]
impl Cursor {
    pub const ENDED: Self =
        Self { slot: 0, jitter: 0, runs: 0, is_used_up: false, phase: Phase::Ended };

    /// Checks the trigger, and stands before its first slot.
    pub fn start(at: &Situation<'_>) -> Result<Self, TriggerError> {
        let timetable = at.timetable();
        let first = timetable.first(at.now.wall)?;
        let mut cursor = Self::ENDED;
        cursor.move_to(Some(first), timetable.steady_gap(true) == Some(first - at.now.wall), at);
        // An `at` in the past is due now, and no misfire: nothing was there to miss it.
        cursor.jitter = cursor.jitter.max(at.now.wall - first);
        Ok(cursor)
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended || self.is_used_up
    }

    #[inline]
    fn timeline(&self) -> Option<Timeline> {
        match self.phase {
            Phase::Pending(timeline) if !self.is_used_up => Some(timeline),
            _ => None,
        }
    }

    /// The next slot, when it is known.
    #[inline]
    pub fn next_slot(&self, at: &Situation<'_>) -> Option<Slot> {
        let timeline = self.timeline()?;
        let scheduled = at.now.wall_of(Deadline { timeline, at: self.slot });
        Some(Slot { scheduled, due: scheduled + self.jitter })
    }

    /// When the next runs are due, 10,000 at most, if each starts on time and takes none.
    pub fn coming(&self, at: &Situation<'_>, count: usize) -> Vec<Micros> {
        let timetable = at.timetable();
        let left =
            at.trigger.max_runs_allowed().map_or(u32::MAX, |most| most.saturating_sub(self.runs));
        // Slots that are overdue collapse into one.
        let following = |last: &Slot| {
            let now = last.scheduled.max(at.now.wall);
            let after = |slot| timetable.after(slot, now, History::skipped_at(now)).ok().flatten();
            let latest =
                timetable.advance(last.scheduled, now, u64::MAX, History::skipped_at(now)).1;
            after(latest).map(|next| at.slot(next))
        };
        let slots = std::iter::successors(self.next_slot(at), following);
        slots.take(count.min(left as usize).min(MAX_PREVIEW)).map(|slot| slot.due).collect()
    }

    /// When to call [`take_due`](Self::take_due).
    #[inline]
    pub fn deadline(&self) -> Option<Deadline> {
        let timeline = self.timeline()?;
        Some(Deadline { timeline, at: self.slot + self.jitter })
    }

    /// Moves past every slot that is due, and says which of them to run. Calling it early is harmless.
    #[inline]
    pub fn take_due(
        &mut self,
        at: &Situation<'_>,
        policy: &Policy,
        history: Option<History>,
    ) -> Due {
        let mut due = Due::default();
        let now = at.now.wall;
        let Some(mut slot) = self.next_slot(at).filter(|slot| slot.due <= now) else { return due };
        let timetable = at.timetable();

        if self.phase == Phase::Pending(Timeline::Steady) && at.trigger.options.is_some() {
            // A step of the wall clock may have carried the slot past the end or into a calendar.
            let allowed = timetable.slot_from(slot.scheduled, slot.scheduled);
            if allowed != Ok(Some(slot.scheduled)) {
                due.fault = self.follow(allowed, None, at).err();
                return due;
            }
        }

        let follows_runs = at.trigger.follows_runs();
        let may_have_missed = matches!(at.trigger.kind, Kind::Custom(_)) && now - slot.due > STALL;
        let mut next = if !follows_runs || may_have_missed {
            timetable.after(slot.scheduled, now, history)
        } else {
            Ok(None)
        };
        // With jitter longer than the period, slots come due out of order though none is late.
        if matches!(next, Ok(Some(next)) if at.slot(next).due <= now)
            && now > slot.scheduled + at.max_jitter()
        {
            slot = collapse(slot, at, policy, history, &mut due);
            next = timetable.after(slot.scheduled, now, history);
        }
        if follows_runs {
            *self = Self { slot: slot.scheduled, phase: Phase::AwaitingRun, ..*self };
        } else {
            due.fault = self.follow(next, Some(slot.scheduled), at).err();
        }

        if policy.misfire == Misfire::Skip && now - slot.due > to_micros(policy.misfire_grace) {
            due.dropped += 1;
            due.fault = due.fault.or(self.run_ended(at, History::skipped_at(now)).err());
        } else {
            due.latest = Some(slot);
        }
        due
    }

    /// Counts a run, and returns whether it was the last that the trigger allows.
    #[inline]
    pub fn run_started(&mut self, trigger: &Trigger) -> bool {
        self.runs = self.runs.saturating_add(1);
        self.is_used_up = trigger.max_runs_allowed().is_some_and(|most| self.runs >= most);
        self.is_used_up
    }

    /// Takes back the count of a run that was skipped after all.
    pub fn run_skipped(&mut self, at: &Situation<'_>) -> Result<(), TriggerError> {
        self.runs = self.runs.saturating_sub(1);
        if std::mem::take(&mut self.is_used_up) { self.resume(at) } else { Ok(()) }
    }

    /// Finds the next slot of a trigger that waited for its last slot's run to end or be skipped.
    pub fn run_ended(
        &mut self,
        at: &Situation<'_>,
        history: Option<History>,
    ) -> Result<(), TriggerError> {
        if self.phase != Phase::AwaitingRun {
            return Ok(());
        }
        let ended = history.map_or(at.now.wall, |history| history.completed);
        self.follow(at.timetable().after(self.slot, at.now.wall, history), Some(ended), at)
    }

    /// Passes over the recurring slots that came while the job was paused.
    pub fn resume(&mut self, at: &Situation<'_>) -> Result<(), TriggerError> {
        let now = at.now.wall;
        let is_recurring = at.trigger.arrival() != Arrival::OneShot;
        let Some(slot) = self.next_slot(at).filter(|slot| is_recurring && slot.due < now) else {
            return Ok(());
        };
        let timetable = at.timetable();
        let next = timetable.resume(slot.scheduled, now);
        // A rate keeps its clock, unless a calendar has moved it by more than a period.
        let since =
            next.as_ref().ok().and_then(|next| Some((*next)? - timetable.steady_gap(false)?));
        self.follow(next, since.filter(|since| *since <= now), at)
    }

    /// Keeps the next slot, and gives it the jitter of `at`'s trigger. If that much time has passed
    /// already, the run is due now, and is no later than it was.
    pub fn change_jitter(&mut self, at: &Situation<'_>) {
        if let Some(Slot { scheduled, .. }) = self.next_slot(at) {
            let waited = self.jitter.min(at.now.wall - scheduled);
            self.jitter = waited.max(at.slot(scheduled).due - scheduled);
        }
    }

    /// The next slot, if its time has come and jitter has put its run off.
    pub fn delayed_slot(&self, at: &Situation<'_>) -> Option<Slot> {
        let is_delayed = |slot: &Slot| slot.scheduled <= at.now.wall && slot.scheduled < slot.due;
        self.next_slot(at).filter(|slot| at.max_jitter() > 0 && is_delayed(slot))
    }

    /// A cursor for the trigger that replaces `old`'s, if that has the [delayed
    /// slot](Self::delayed_slot) too. It starts at that slot, and has counted no runs.
    pub fn hand_over(&self, old: &Situation<'_>, new: &Situation<'_>) -> Option<Self> {
        let Slot { scheduled, .. } = self.delayed_slot(old)?;
        let timetable = new.timetable();
        timetable.shares(scheduled, old.timetable()).then(|| {
            let mut cursor = Self { runs: 0, ..*self };
            if timetable.steady_gap(true).is_none() {
                (cursor.slot, cursor.phase) = (scheduled, Phase::Pending(Timeline::Wall));
            }
            cursor.change_jitter(new);
            cursor
        })
    }

    /// Moves to `next`, on the monotonic clock if it is exactly one period after `since`.
    #[inline]
    fn follow(
        &mut self,
        next: Result<Option<Micros>, TriggerError>,
        since: Option<Micros>,
        at: &Situation<'_>,
    ) -> Result<(), TriggerError> {
        self.phase = Phase::Ended;
        let next = next?;
        let steady_next =
            since.zip(at.timetable().steady_gap(false)).map(|(since, gap)| since + gap);
        self.move_to(next, next == steady_next, at);
        Ok(())
    }

    #[inline]
    fn move_to(&mut self, slot: Option<Micros>, is_steady: bool, at: &Situation<'_>) {
        let timeline = if is_steady { Timeline::Steady } else { Timeline::Wall };
        if let Some(slot) = slot {
            self.slot = slot - (at.now.wall - at.now.on(timeline));
            self.jitter = at.slot(slot).due - slot;
            self.phase = Phase::Pending(timeline);
        }
    }
}

/// Applies the misfire policy to `first` and the slots due after it, and returns the latest.
#[cold]
fn collapse(
    first: Slot,
    at: &Situation<'_>,
    policy: &Policy,
    history: Option<History>,
    due: &mut Due,
) -> Slot {
    let (timetable, now) = (at.timetable(), at.now.wall);
    let advance = |from, most| timetable.advance(from, now, most, history);
    let surely_due = now - at.max_jitter();
    let (mut later, mut latest) = timetable.advance(first.scheduled, surely_due, u64::MAX, history);
    // Each slot after those is due or not by its own jitter, and none overtakes an earlier one.
    while let (1, next) = advance(latest, 1)
        && next > surely_due
        && at.slot(next).due <= now
    {
        (later, latest) = (later + 1, next);
    }
    let kept = if policy.misfire == Misfire::CatchUp {
        later.min(u64::from(policy.max_catch_up) - 1)
    } else {
        0
    };
    due.dropped = later - kept;
    if kept > 0 {
        let oldest = advance(first.scheduled, due.dropped).1;
        let slots = std::iter::successors(Some(oldest), |slot| Some(advance(*slot, 1).1));
        due.earlier = slots.take(kept as usize).map(|slot| at.slot(slot)).collect();
    }
    if later == 0 { first } else { at.slot(latest) }
}
