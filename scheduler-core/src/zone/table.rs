//! A named zone's clock changes, listed once so that a search needn't probe for them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::time::DAY_SECONDS;

/// 2100-01-01. Later changes are seldom asked for, so they are probed for and not listed.
const END: i64 = 4_102_444_800;

/// Dates and weekdays repeat after 400 years, and so does a zone's last rule.
const CYCLE: i64 = 146_097 * DAY_SECONDS;

/// Short enough to hold one clock change at most.
const STRIDE: i64 = 2 * DAY_SECONDS;

/// About three months, so that a look-up seldom passes over a stretch.
const ERA: i64 = 1 << 23;

/// A stretch of time in which the clock doesn't change. All in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub start: i64,
    pub end: i64,
    pub offset: i64,
    pub offset_before: i64,
}

pub(super) struct Table {
    rules: TimeZone,
    /// From 1970 to `END`.
    stretches: Box<[Stretch]>,
    /// For each era, the stretch in which it begins.
    by_era: Box<[u16]>,
}

impl Table {
    pub fn new(rules: TimeZone) -> Self {
        let mut stretches = Vec::new();
        let mut current = probe(0, |instant| offset_by(&rules, instant));
        for change in rules.following(Timestamp::UNIX_EPOCH) {
            let (start, offset) =
                (change.timestamp().as_second(), change.offset().seconds().into());
            if start >= END {
                break;
            }
            // Some transitions change only the abbreviation.
            if offset != current.offset {
                stretches.push(Stretch { end: start, ..current });
                current = Stretch { start, end: END, offset, offset_before: current.offset };
            }
        }
        stretches.push(Stretch { end: END, ..current });
        let first_of = |era| stretches.partition_point(|stretch| stretch.end <= era * ERA) as u16;
        Self { rules, by_era: (0..=END / ERA).map(first_of).collect(), stretches: stretches.into() }
    }

    #[inline]
    pub fn look_up(&self, instant: i64) -> Option<Stretch> {
        let first = *self.by_era.get(usize::try_from(instant.div_euclid(ERA)).ok()?)?;
        self.stretches[first.into()..].iter().find(|stretch| instant < stretch.end).copied()
    }

    pub fn offset_at(&self, instant: i64) -> i64 {
        self.look_up(instant).map_or_else(|| offset_by(&self.rules, instant), |own| own.offset)
    }
}

/// jiff's years end at 9999 and chrono's don't, so a far instant is moved back by whole cycles.
fn offset_by(rules: &TimeZone, instant: i64) -> i64 {
    let instant = if instant > 2 * CYCLE { CYCLE + instant % CYCLE } else { instant };
    rules.to_offset(Timestamp::from_second(instant).unwrap_or(Timestamp::MIN)).seconds().into()
}

/// The stretch around `instant`, as far as a stride each way.
pub(super) fn probe(instant: i64, offset_at: impl Fn(i64) -> i64) -> Stretch {
    let (offset, offset_before) = (offset_at(instant), offset_at(instant - STRIDE));
    let start = if offset == offset_before {
        instant - STRIDE
    } else {
        end_of(instant - STRIDE, offset_before, &offset_at)
    };
    Stretch { start, end: end_of(instant, offset, &offset_at), offset, offset_before }
}

/// The next change from `offset`, which is in force at `from`, or else the end of a stride.
fn end_of(mut from: i64, offset: i64, offset_at: impl Fn(i64) -> i64) -> i64 {
    let mut end = from + STRIDE;
    if offset_at(end) != offset {
        while end - from > 1 {
            let middle = from.midpoint(end);
            if offset_at(middle) == offset { from = middle } else { end = middle }
        }
    }
    end
}
