//! Each named zone's clock changes, listed once so that a search needn't probe for them.

use std::sync::OnceLock;

use chrono_tz::{TZ_VARIANTS, Tz};

use crate::time::DAY_SECONDS;

/// 2100-01-01. chrono-tz knows no later change.
const END: i64 = 4_102_444_800;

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

/// The stretches from 1970 to `END`.
struct Table {
    stretches: Box<[Stretch]>,
    /// For each era, the stretch in which it begins.
    by_era: Box<[u16]>,
}

static TABLES: [OnceLock<Table>; TZ_VARIANTS.len()] =
    [const { OnceLock::new() }; TZ_VARIANTS.len()];

pub(crate) fn build(tz: Tz, offset_at: impl Fn(i64) -> i64) {
    let Some(table) = TABLES.get(tz as usize) else { return };
    table.get_or_init(|| {
        let mut stretches = Vec::new();
        let mut current = probe(0, &offset_at);
        while current.end < END {
            let offset = offset_at(current.end);
            if offset != current.offset {
                stretches.push(current);
                current = Stretch {
                    start: current.end,
                    offset,
                    offset_before: current.offset,
                    ..current
                };
            }
            current.end = end_of(current.end, offset, &offset_at);
        }
        stretches.push(current);
        let first_of = |era| stretches.partition_point(|stretch| stretch.end <= era * ERA) as u16;
        Table { by_era: (0..=END / ERA).map(first_of).collect(), stretches: stretches.into() }
    });
}

#[inline]
pub(crate) fn look_up(tz: Tz, instant: i64) -> Option<Stretch> {
    let Table { stretches, by_era } = TABLES.get(tz as usize)?.get()?;
    let first = *by_era.get(usize::try_from(instant.div_euclid(ERA)).ok()?)?;
    stretches[first.into()..].iter().find(|stretch| instant < stretch.end).copied()
}

/// The stretch around `instant`, as far as a stride each way.
pub(crate) fn probe(instant: i64, offset_at: impl Fn(i64) -> i64) -> Stretch {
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
