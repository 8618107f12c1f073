//! What an expression means, and the search for its next instant. Instants are Unix seconds;
//! a "local" time is the same count, read off a zone's clock.

use super::dates::Dates;
use super::times::Times;
use crate::time::DAY_SECONDS;
use crate::zone::Zone;

/// Every combination of month, length and first weekday recurs within 40 years, so a pattern with
/// no match in that time has none at all.
const SEARCH_DAYS: i64 = 41 * 366;

/// The day after the last that a year field can name.
const END_OF_YEARS: i64 = 84_006;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub times: Times,
    pub dates: Dates,
    /// Whether the minute or hour field starts with `*`. Across a clock change, a wildcard pattern
    /// keeps the interval between its firings, and any other keeps their number.
    pub is_wildcard: bool,
}

impl Pattern {
    #[inline]
    pub fn next_after(&self, after: i64, zone: Zone) -> Option<i64> {
        let (after, limit) = if self.dates.years.is_some() {
            // A year field names nothing before 1970.
            (after.max(-DAY_SECONDS), END_OF_YEARS)
        } else {
            (after, after / DAY_SECONDS + SEARCH_DAYS)
        };
        if zone == Zone::UTC {
            self.next_local(after, limit)
        } else {
            self.next_in_zone(after, zone, limit)
        }
    }

    #[inline]
    fn next_local(&self, after: i64, limit: i64) -> Option<i64> {
        let today = (after + 1).div_euclid(DAY_SECONDS);
        let time_today = self.times.first_from((after + 1).rem_euclid(DAY_SECONDS) as u32);
        let day = self.dates.first_from(today + i64::from(time_today.is_none()), limit)?;
        let time = time_today.filter(|_| day == today).unwrap_or_else(|| self.times.first());
        Some(day * DAY_SECONDS + i64::from(time))
    }

    /// Searches each span between clock changes in turn.
    fn next_in_zone(&self, after: i64, zone: Zone, limit: i64) -> Option<i64> {
        let mut from = after + 1;
        // The start and result of the last search, which the next span can often reuse.
        let mut searched: Option<(i64, i64)> = None;
        loop {
            let span = zone.span_at(from);
            // A pattern with fixed times searches from the local time at which the last span ended.
            // So it finds the matches inside a gap, and skips the second pass of a repeated hour.
            let previous_end = span.start + span.offset_before;
            let first = match self.is_wildcard {
                true => from + span.offset,
                false if from == span.start => previous_end,
                false => previous_end.max(from + span.offset),
            };
            let local = match searched {
                Some((earlier, found)) if (earlier..=found).contains(&first) => Some(found),
                _ => self.next_local(first - 1, limit),
            };
            match local {
                Some(local) if local - span.offset < span.end => {
                    return Some(from.max(local - span.offset));
                }
                // With no match left, give up only after a day: a repeated hour could bring the
                // last matches back.
                None if span.end - after > DAY_SECONDS => return None,
                _ => (from, searched) = (span.end, local.map(|local| (first, local))),
            }
        }
    }

    /// Skips up to `max_count` firings after the firing `from`, none later than `limit`, without
    /// visiting each. It stops early at the end of a day or at a clock change. Returns how many it
    /// skipped, and the last of them.
    pub fn skip_ahead(&self, from: i64, limit: i64, max_count: u64, zone: Zone) -> (u64, i64) {
        let local = zone.day_at(from);
        if limit <= from || !self.dates.contains(local.day) {
            return (0, from);
        }
        let last_time = local.second + (limit.min(local.end - 1) - from) as u32;
        let before = self.times.count_through(local.second);
        match max_count.min((self.times.count_through(last_time) - before).into()) {
            0 => (0, from),
            count => {
                (count, from + i64::from(self.times.nth(before + count as u32 - 1) - local.second))
            }
        }
    }
}
