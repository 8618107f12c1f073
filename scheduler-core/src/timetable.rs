//! The series of slots that a trigger describes. Every instant here is wall time.
//!
//! A *candidate* is what the schedule and its window give; a *slot* is a candidate that the
//! lifetime and calendars allow. An anchored rate keeps its candidates whatever its window, which
//! then excludes as a calendar does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::calendar::{Calendar, Verdict};
use crate::days::Days;
use crate::error::{TriggerError, TriggerErrorKind, panic_message};
use crate::schedule::TriggerContext;
use crate::time::{CENTURY, DAY, Micros, from_instant, to_instant};
use crate::trigger::{Custom, Kind, Options, Trigger};
use crate::window::{Opening, WeeklyWindow, Window};
use crate::zone::Zone;

/// Bounds every search, so that no calendar or schedule can hang the scheduler.
const MAX_ITERATIONS: u32 = 500_000;

/// The last microsecond that chrono can represent.
const END_OF_TIME: Micros = chrono::DateTime::<chrono::Utc>::MAX_UTC.timestamp_micros();

type SlotResult = Result<Option<Micros>, TriggerError>;

/// The start and end times of the run that ended most recently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct History {
    pub started: Micros,
    pub completed: Micros,
}

impl History {
    /// A skipped slot counts as a run that took no time.
    pub fn skipped_at(instant: Micros) -> Option<Self> {
        Some(Self { started: instant, completed: instant })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Timetable<'a> {
    trigger: &'a Trigger,
    options: Option<&'a Options>,
    pub zone: Zone,
}

impl<'a> Timetable<'a> {
    #[inline]
    pub fn new(trigger: &'a Trigger, default_zone: Zone) -> Self {
        let options = trigger.options.as_deref();
        let zone = match &trigger.kind {
            Kind::Cron(cron) => cron.zone(),
            _ => options.and_then(|options| options.zone),
        };
        Self { trigger, options, zone: zone.unwrap_or(default_zone) }
    }

    /// Checks the trigger and finds its first slot, which only an `at` can have in the past.
    pub fn first(self, now: Micros) -> Result<Micros, TriggerError> {
        self.trigger.check().map_err(TriggerErrorKind::Invalid)?;
        if self.end() < now {
            return Err(TriggerErrorKind::Ended(to_instant(self.end())).into());
        }
        let start = self.start();
        let candidate = match &self.trigger.kind {
            Kind::Cron(cron) => {
                match cron.slot_after(if start >= now { start - 1 } else { now }, self.zone) {
                    None if !cron.ever_matches() => {
                        return Err(TriggerErrorKind::NeverMatches(cron.to_string()).into());
                    }
                    next => next,
                }
            }
            Kind::Rate(interval) | Kind::Delay(interval) => {
                let first = start.max(now + interval.initial_delay);
                Some(self.hours().map_or(first, |hours| first.max(hours.opening_at(first).opens)))
            }
            Kind::Anchored(rate) => {
                // As with cron, a slot at this very instant may just have run, unless the series
                // or the lifetime begins with it.
                let least_delay = Micros::from(start.max(rate.anchor) < now);
                let from = start.max(now + rate.interval.initial_delay.max(least_delay));
                Some(rate.first_from(from, self.zone))
            }
            Kind::Disabled => None,
            Kind::At(instant) => Some(*instant),
            Kind::After(delay) => Some(now + delay),
            Kind::Custom(custom) if start < now => call_schedule(custom, now, None, None)?,
            // Asking from just before `start` lets a schedule with fixed times return `start`
            // itself.
            Kind::Custom(custom) => match call_schedule(custom, start - 1, None, None)? {
                Some(answer) if answer == start => Some(start),
                _ => call_schedule(custom, start, None, None)?,
            },
        };
        let slot = match candidate {
            Some(candidate) => self.slot_from(candidate, start)?,
            None => None,
        };
        Ok(slot.ok_or(TriggerErrorKind::NothingLeft)?)
    }

    /// The first slot at or after `from`, if the trigger has [fixed](crate::past::has_fixed_slots) ones.
    pub fn fixed_from(self, from: Micros) -> SlotResult {
        let from = from.max(self.start());
        let candidate = match &self.trigger.kind {
            Kind::Cron(cron) => cron.slot_after(from - 1, self.zone),
            Kind::Anchored(rate) => Some(rate.first_from(from, self.zone)),
            Kind::At(instant) => Some(*instant),
            _ => None,
        };
        candidate.map_or(Ok(None), |candidate| self.slot_from(candidate, from))
    }

    /// Whether no window or calendar leaves slots out.
    pub fn is_unbroken(self) -> bool {
        self.hours().is_none() && self.options.is_none_or(|options| options.calendars.is_empty())
    }

    /// The slot that follows `slot`.
    #[inline(always)]
    pub fn after(self, slot: Micros, now: Micros, history: Option<History>) -> SlotResult {
        let candidate = match &self.trigger.kind {
            Kind::Cron(cron) => cron.slot_after(slot, self.zone),
            Kind::Rate(interval) => {
                Some(self.confine(slot, slot + interval.period, interval.period))
            }
            Kind::Delay(interval) => {
                let ended = history.map_or(now, |history| history.completed);
                // A window follows the wall clock, which may have stepped back during the run.
                let ended = if self.hours().is_some() { ended.max(slot) } else { ended };
                Some(self.confine(slot, ended + interval.period, interval.period))
            }
            Kind::Anchored(rate) => Some(rate.first_from(slot + 1, self.zone)),
            Kind::At(_) | Kind::After(_) | Kind::Disabled => None,
            Kind::Custom(custom) => call_schedule(custom, now, Some(slot), history)?,
        };
        match candidate {
            Some(candidate) if self.options.is_some() => self.slot_from(candidate, candidate),
            candidate => Ok(candidate.filter(|candidate| *candidate <= END_OF_TIME)),
        }
    }

    /// The first slot at or after `from`, in the series that goes through `candidate`.
    pub fn slot_from(self, mut candidate: Micros, mut from: Micros) -> SlotResult {
        let horizon = candidate.max(from) + CENTURY;
        for _ in 0..MAX_ITERATIONS {
            if candidate > self.end() {
                return Ok(None);
            } else if candidate > horizon {
                break;
            } else if candidate >= from {
                match self.verdict(candidate) {
                    Verdict::Clear { .. } => return Ok(Some(candidate)),
                    Verdict::Excluded { until } => from = until,
                }
            }
            let Some(later) = self.towards(candidate, from)? else { return Ok(None) };
            candidate = later;
        }
        Err(self
            .anchored_hours()
            .map_or(TriggerErrorKind::AllExcluded, |_| TriggerErrorKind::AnchorExcluded)
            .into())
    }

    /// Whether `slot`, which is one of `other`'s, is one of this trigger's too.
    pub fn shares(self, slot: Micros, other: Self) -> bool {
        let is_candidate = match &self.trigger.kind {
            Kind::Cron(cron) => cron.slot_after(slot - 1, self.zone) == Some(slot),
            Kind::Anchored(rate) => rate.first_from(slot, self.zone) == slot,
            // These count from when they were added, so only the same schedule has the same slots.
            kind => {
                *kind == other.trigger.kind
                    && self.hours().is_none_or(|hours| hours.opening_at(slot).opens <= slot)
            }
        };
        is_candidate && slot >= self.start() && self.slot_from(slot, slot) == Ok(Some(slot))
    }

    /// The first slot at or after `now`, skipping `slot` and those that follow it.
    pub fn resume(self, slot: Micros, now: Micros) -> SlotResult {
        if !matches!(self.trigger.kind, Kind::Custom(_)) {
            return self.slot_from(slot, now);
        }
        // The schedule is given the real time, so that one which counts from it needn't step
        // through the whole pause.
        let history = History::skipped_at(now);
        self.after(self.advance(slot, now - 1, u64::MAX, history).1, now, history)
    }

    /// A later candidate, no later than the first one at or after `from`.
    fn towards(self, candidate: Micros, from: Micros) -> SlotResult {
        Ok(match &self.trigger.kind {
            Kind::Cron(cron) => cron.slot_after(from - 1, self.zone),
            Kind::Rate(interval) | Kind::Delay(interval) => {
                let periods = (from - candidate + interval.period - 1) / interval.period;
                let next = candidate + periods * interval.period;
                Some(match self.hours().map(|hours| (hours, hours.opening_at(candidate))) {
                    Some((hours, opening)) if next > opening.closes => {
                        next_opening(hours, opening, interval.period).opens
                    }
                    _ => next,
                })
            }
            Kind::Anchored(rate) => Some(rate.first_from(from, self.zone)),
            Kind::At(_) | Kind::After(_) | Kind::Disabled => None,
            Kind::Custom(custom) => {
                call_schedule(custom, candidate, Some(candidate), History::skipped_at(candidate))?
            }
        })
    }

    /// Keeps `next`, which follows `slot`, inside the window.
    #[inline]
    fn confine(self, slot: Micros, next: Micros, period: Micros) -> Micros {
        let Some(hours) = self.hours() else { return next };
        let opening = hours.opening_at(slot);
        if next <= opening.closes {
            return next.max(opening.opens);
        }
        // The run before a delay may have ended after the window had opened again.
        let opens = next_opening(hours, opening, period).opens;
        if next - period < opens { opens } else { next.max(hours.opening_at(next).opens) }
    }

    /// Skips up to `max_count` slots after `slot`, none later than `limit`, by arithmetic where it
    /// can. Returns how many it skipped, and the slot that it reached.
    pub fn advance(
        self,
        mut slot: Micros,
        limit: Micros,
        max_count: u64,
        history: Option<History>,
    ) -> (u64, Micros) {
        let mut passed = 0;
        for _ in 0..MAX_ITERATIONS {
            let (count, reached) = self.skip_ahead(slot, limit, max_count - passed);
            (passed, slot) = (passed + count, reached);
            match self.after(slot, limit, history) {
                Ok(Some(next)) if next <= limit && passed < max_count => {
                    (passed, slot) = (passed + 1, next)
                }
                _ => break,
            }
        }
        (passed, slot)
    }

    /// The part of [`advance`](Self::advance) that arithmetic can do.
    fn skip_ahead(self, slot: Micros, limit: Micros, max_count: u64) -> (u64, Micros) {
        let Verdict::Clear { until } = self.verdict(slot) else { return (0, slot) };
        let limit = limit.min(until - 1).min(self.end());
        let by_period = |period: Micros, limit: Micros| {
            let count = max_count.min(((limit - slot).max(0) / period).unsigned_abs());
            (count, slot + count as Micros * period)
        };
        match &self.trigger.kind {
            Kind::Cron(cron) => cron.skip_ahead(slot, limit, max_count, self.zone),
            Kind::Rate(interval) => {
                let limit =
                    self.hours().map_or(limit, |hours| limit.min(hours.opening_at(slot).closes));
                by_period(interval.period, limit)
            }
            Kind::Anchored(rate) if !rate.keeps_local_time() => {
                by_period(rate.interval.period, limit)
            }
            _ => (0, slot),
        }
    }

    /// The delay to the first slot, or between slots, for a trigger on the monotonic clock. A slot
    /// at any other distance was placed by the wall clock, and follows that clock.
    #[inline]
    pub fn steady_gap(self, is_first: bool) -> Option<Micros> {
        match self.trigger.kind {
            Kind::Rate(interval) | Kind::Delay(interval) if self.hours().is_none() => {
                Some(if is_first { interval.initial_delay } else { interval.period })
            }
            Kind::After(delay) => Some(delay),
            _ => None,
        }
    }

    #[inline]
    fn hours(self) -> Option<WeeklyWindow> {
        let Options { window, days, .. } = self.options?;
        (window.is_some() || days.is_some()).then(|| WeeklyWindow {
            window: window.unwrap_or(Window::ALL_DAY),
            days: days.unwrap_or(Days::ALL),
            zone: self.zone,
        })
    }

    fn anchored_hours(self) -> Option<WeeklyWindow> {
        matches!(self.trigger.kind, Kind::Anchored(_)).then(|| self.hours())?
    }

    fn start(self) -> Micros {
        self.options.and_then(|options| options.start).unwrap_or(Micros::MIN + 1)
    }

    fn end(self) -> Micros {
        self.options.and_then(|options| options.end).map_or(END_OF_TIME, |end| end.min(END_OF_TIME))
    }

    fn verdict(self, at: Micros) -> Verdict {
        let calendars: &[Calendar] = self.options.map_or(&[], |options| &options.calendars);
        let by_hours =
            self.anchored_hours().map_or(Verdict::ALWAYS_CLEAR, |hours| hours.verdict(at));
        calendars
            .iter()
            .map(|calendar| calendar.verdict(at, self.zone))
            .fold(by_hours, Verdict::combine)
    }
}

/// The opening that follows `opening`. A period of more than a day skips whole days.
fn next_opening(hours: WeeklyWindow, opening: Opening, period: Micros) -> Opening {
    hours.opening_from(opening.day + (period + DAY - 1) / DAY)
}

fn call_schedule(
    custom: &Custom,
    now: Micros,
    last: Option<Micros>,
    history: Option<History>,
) -> SlotResult {
    let context = TriggerContext {
        now: to_instant(now),
        last_scheduled_at: last.map(to_instant),
        last_started_at: history.map(|history| to_instant(history.started)),
        last_ended_at: history.map(|history| to_instant(history.completed)),
    };
    let answer = catch_unwind(AssertUnwindSafe(|| custom.schedule.next(&context)))
        .map_err(|panic| TriggerErrorKind::Panicked(panic_message(panic)))?;
    match (answer, context.last_scheduled_at) {
        (Some(answer), Some(last)) if answer <= last => {
            Err(TriggerErrorKind::NotAdvancing { answer, last }.into())
        }
        _ => Ok(answer.map(from_instant)),
    }
}
