//! What an expression means, and the search for its next instant. Instants are Unix seconds;
//! a "local" time is the same count, read off a zone's clock.

use super::dates::Dates;
use super::times::Times;
use crate::time::DAY_SECONDS;
use crate::zone::Zone;

/// A month of a given length and first weekday comes round within 40 years, so a pattern with
/// no match in that time has none at all.
const SEARCH_DAYS: i64 = 41 * 366;

/// The day after the last that a year field can name.
const END_OF_YEARS: i64 = 84_006;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub times: Times,
    pub dates: Dates,
    /// The minute or hour field starts with `*`: the job keeps its rhythm through a clock
    /// change, where any other keeps its count.
    pub rhythmic: bool,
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

    /// Searches each stretch between clock changes in turn.
    fn next_in_zone(&self, after: i64, zone: Zone, limit: i64) -> Option<i64> {
        let mut from = after + 1;
        // Where the last search began and what it found, which often holds for the next.
        let mut searched: Option<(i64, i64)> = None;
        loop {
            let stretch = zone.stretch_at(from);
            // A fixed time carries on from where the clock left off: it takes in a gap, and
            // passes over the second half of a repeat.
            let left_off = stretch.start + stretch.offset_before;
            let first = match self.rhythmic {
                true => from + stretch.offset,
                false if from == stretch.start => left_off,
                false => left_off.max(from + stretch.offset),
            };
            let local = match searched {
                Some((earlier, found)) if (earlier..=found).contains(&first) => Some(found),
                _ => self.next_local(first - 1, limit),
            };
            match local {
                Some(local) if local - stretch.offset < stretch.end => {
                    return Some(from.max(local - stretch.offset));
                }
                // The last matches of all may yet come round again, in a repeated hour.
                None if stretch.end - after > DAY_SECONDS => return None,
                _ => (from, searched) = (stretch.end, local.map(|local| (first, local))),
            }
        }
    }

    /// Moves from the firing `from` over at most `most` later ones, none after `limit`, without
    /// visiting each. It stops short at the end of a day or a clock change. Returns how many it
    /// passed and where it landed.
    pub fn leap(&self, from: i64, limit: i64, most: u64, zone: Zone) -> (u64, i64) {
        let local = zone.day_at(from);
        if limit <= from || !self.dates.contains(local.day) {
            return (0, from);
        }
        let last_time = local.second + (limit.min(local.end - 1) - from) as u32;
        let before = self.times.count_through(local.second);
        match most.min((self.times.count_through(last_time) - before).into()) {
            0 => (0, from),
            count => {
                (count, from + i64::from(self.times.nth(before + count as u32 - 1) - local.second))
            }
        }
    }
}
