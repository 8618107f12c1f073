//! Time as plain integers, so that the path of a firing does no calendar arithmetic.

use std::cell::Cell;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

/// Microseconds: a length of time, or a reading of one of the two clocks.
pub type Micros = i64;

pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const DAY_SECONDS: i64 = 86_400;
pub(crate) const DAY: Micros = DAY_SECONDS * SECOND;
pub(crate) const CENTURY: Micros = 36_525 * DAY;

/// The clock that a deadline follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Timeline {
    /// Counts from the Unix epoch, and can step either way.
    Wall,
    /// Counts from an arbitrary origin, and never steps.
    Steady,
}

/// A reading that one of the clocks has yet to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Deadline {
    pub timeline: Timeline,
    pub at: Micros,
}

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Now {
    pub wall: Micros,
    pub steady: Micros,
}

#[doc(hidden)]
impl Now {
    #[inline]
    pub fn on(self, timeline: Timeline) -> Micros {
        match timeline {
            Timeline::Wall => self.wall,
            Timeline::Steady => self.steady,
        }
    }

    /// The wall time of `deadline`, if the wall clock doesn't step.
    #[inline]
    pub fn wall_of(self, deadline: Deadline) -> Micros {
        deadline.at + (self.wall - self.on(deadline.timeline))
    }
}

/// Rounds up, so that nothing is early, and saturates.
#[inline]
pub fn to_micros(duration: Duration) -> Micros {
    let seconds = Micros::try_from(duration.as_secs()).unwrap_or(Micros::MAX);
    seconds.saturating_mul(SECOND).saturating_add(duration.subsec_nanos().div_ceil(1_000).into())
}

/// A negative length counts as zero.
#[inline]
pub fn to_duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.max(0).unsigned_abs())
}

/// Saturates at the ends of chrono's range.
#[inline]
pub fn to_instant(wall: Micros) -> DateTime<Utc> {
    let time = wall.rem_euclid(DAY) as u64;
    let (seconds, micros) = (time / SECOND as u64, time % SECOND as u64);
    let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds as u32, micros as u32 * 1_000);
    match date_of(wall.div_euclid(DAY)).zip(time) {
        Some((date, time)) => date.and_time(time).and_utc(),
        None if wall < 0 => DateTime::<Utc>::MIN_UTC,
        None => DateTime::<Utc>::MAX_UTC,
    }
}

/// Rounds up, so that nothing is early.
pub(crate) fn from_instant(instant: DateTime<Utc>) -> Micros {
    instant.timestamp_micros()
        + Micros::from(!instant.timestamp_subsec_nanos().is_multiple_of(1_000))
}

/// The weekday of a day counted from 1970-01-01, with Sunday as 0.
pub(crate) fn weekday_of(day: i64) -> u32 {
    (day + 4).rem_euclid(7) as u32
}

/// The date of a day counted from 1970-01-01.
#[inline]
pub(crate) fn date_of(day: i64) -> Option<NaiveDate> {
    const EPOCH_FROM_YEAR_ONE: i64 = 719_163;
    thread_local! {
        /// Caches the last conversion, since nearly every call is for today.
        static LAST: Cell<(i64, Option<NaiveDate>)> = const { Cell::new((i64::MIN, None)) };
    }
    if LAST.get().0 != day {
        let from_year_one = (day + EPOCH_FROM_YEAR_ONE).try_into().ok();
        LAST.set((day, from_year_one.and_then(NaiveDate::from_num_days_from_ce_opt)));
    }
    LAST.get().1
}
