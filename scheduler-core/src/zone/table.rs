//! A named zone's clock changes, listed once so that a search needn't probe for them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::time::DAY_SECONDS;

/// 2100-01-01. Later changes are seldom asked for, so they are probed for and not listed.
const END: i64 = 4_102_444_800;

/// Dates and weekdays repeat after 400 years, and so does a zone's last rule.
const CYCLE: i64 = 146_097 * DAY_SECONDS;

/// The step of a probe, which is short enough to hold one clock change at most.
const STRIDE: i64 = 2 * DAY_SECONDS;

/// The width of an index bucket. It is about three months, so a look-up seldom has to skip a span.
const BUCKET: i64 = 1 << 23;

/// A span of time in which a zone's offset is constant. All fields are in seconds.
#[derive(Clone, Copy)]
pub(crate) struct OffsetSpan {
    pub start: i64,
    pub end: i64,
    pub offset: i64,
    pub offset_before: i64,
}

pub(super) struct TransitionTable {
    rules: TimeZone,
    /// The spans from 1970 to `END`.
    spans: Box<[OffsetSpan]>,
    /// For each bucket, the index of the span in which it begins.
    by_bucket: Box<[u16]>,
}

impl TransitionTable {
    pub fn new(rules: TimeZone) -> Self {
        let mut spans = Vec::new();
        let mut current = probe(0, |instant| offset_by(&rules, instant));
        for change in rules.following(Timestamp::UNIX_EPOCH) {
            let (start, offset) =
                (change.timestamp().as_second(), change.offset().seconds().into());
            if start >= END {
                break;
            }
            // Some transitions change only the abbreviation.
            if offset != current.offset {
                spans.push(OffsetSpan { end: start, ..current });
                current = OffsetSpan { start, end: END, offset, offset_before: current.offset };
            }
        }
        spans.push(OffsetSpan { end: END, ..current });
        let first_of = |bucket| spans.partition_point(|span| span.end <= bucket * BUCKET) as u16;
        Self { rules, by_bucket: (0..=END / BUCKET).map(first_of).collect(), spans: spans.into() }
    }

    #[inline]
    pub fn look_up(&self, instant: i64) -> Option<OffsetSpan> {
        let first = *self.by_bucket.get(usize::try_from(instant.div_euclid(BUCKET)).ok()?)?;
        self.spans[first.into()..].iter().find(|span| instant < span.end).copied()
    }

    pub fn offset_at(&self, instant: i64) -> i64 {
        self.look_up(instant).map_or_else(|| offset_by(&self.rules, instant), |span| span.offset)
    }
}

/// jiff's years end at 9999 and chrono's don't, so a far instant is moved back by whole cycles.
fn offset_by(rules: &TimeZone, instant: i64) -> i64 {
    let instant = if instant > 2 * CYCLE { CYCLE + instant % CYCLE } else { instant };
    rules.to_offset(Timestamp::from_second(instant).unwrap_or(Timestamp::MIN)).seconds().into()
}

/// Finds the span around `instant`, looking one stride each way at most.
pub(super) fn probe(instant: i64, offset_at: impl Fn(i64) -> i64) -> OffsetSpan {
    let (offset, offset_before) = (offset_at(instant), offset_at(instant - STRIDE));
    let start = if offset == offset_before {
        instant - STRIDE
    } else {
        end_of(instant - STRIDE, offset_before, &offset_at)
    };
    OffsetSpan { start, end: end_of(instant, offset, &offset_at), offset, offset_before }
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
