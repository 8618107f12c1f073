//! A fixed rate whose slots count from a given instant, and so follow the wall clock.

use std::ops::RangeInclusive;

use chrono::Datelike;

use crate::time::{DAY, Micros, SECOND, to_instant};
use crate::trigger::Interval;
use crate::zone::Zone;

/// The years that can be written as text. The bound also keeps the arithmetic from overflowing.
const YEARS: RangeInclusive<i32> = 0..=9999;

/// The greatest difference between two UTC offsets of one zone.
const MAX_SHIFT: Micros = 2 * DAY;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Anchored {
    pub interval: Interval,
    pub anchor: Micros,
}

impl Anchored {
    pub fn check(&self) -> Result<(), String> {
        self.interval.check("fixed_rate")?;
        match to_instant(self.anchor).year() {
            year if YEARS.contains(&year) => Ok(()),
            year => Err(format!("`anchor` must be in a year from 0 to 9999, not {year}")),
        }
    }

    /// Whether the period is whole days, which are counted on the zone's clock.
    pub fn keeps_local_time(&self) -> bool {
        self.interval.period % DAY == 0
    }

    /// The first instant of the series at or after `from`. The series begins at the anchor.
    pub fn first_from(&self, from: Micros, zone: Zone) -> Micros {
        let Self { interval: Interval { period, .. }, anchor } = *self;
        if from <= anchor {
            return anchor;
        } else if !self.keeps_local_time() {
            return from + (anchor - from).rem_euclid(period);
        }
        let (second, fraction) = (anchor.div_euclid(SECOND), anchor.rem_euclid(SECOND));
        let local = second + zone.offset_at(second);
        let mut count = ((from - anchor - MAX_SHIFT) / period).max(1);
        loop {
            let slot = zone.first_instant(local + count * (period / SECOND)) * SECOND + fraction;
            if slot >= from {
                return slot;
            }
            count += 1;
        }
    }
}
