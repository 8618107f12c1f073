//! How much of a limit one key has used, and so whether another run may start.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Limit;
use crate::time::{Micros, to_micros};

/// A rate above this keeps its starts by this many parts of its period, and not one by one. Each is
/// counted from the end of its part, which can only make the next later.
const PARTS: u32 = 256;

/// What a limit allows at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Room {
    /// Nothing, until a run ends or the limit is changed.
    Full,
    /// Nothing before this time.
    From(Micros),
    /// This many starts, and at least one.
    For(u32),
}

#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Usage {
    pub running: u32,
    pub starts: Starts,
}

/// The starts that may still count towards a rate, as times and counts, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
#[doc(hidden)]
pub struct Starts(VecDeque<(Micros, u32)>);

#[doc(hidden)]
impl Room {
    pub const UNLIMITED: Self = Self::For(u32::MAX);

    /// What both allow.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Full, _) | (_, Self::Full) => Self::Full,
            (Self::From(one), Self::From(other)) => Self::From(one.max(other)),
            (Self::From(at), _) | (_, Self::From(at)) => Self::From(at),
            (Self::For(one), Self::For(other)) => Self::For(one.min(other)),
        }
    }

    pub fn starts(self) -> usize {
        if let Self::For(starts) = self { starts as usize } else { 0 }
    }
}

#[doc(hidden)]
impl Usage {
    pub fn room(&self, limit: &Limit, now: Micros) -> Room {
        match limit.concurrency.map_or(u32::MAX, |most| most.saturating_sub(self.running)) {
            0 => Room::Full,
            free => Room::For(free).and(self.starts.room(limit, now)),
        }
    }

    /// Counts a run that is let through at `now`, and that will have started by `by`.
    pub fn start(&mut self, limit: &Limit, now: Micros, by: Micros) {
        self.running = self.running.saturating_add(1);
        let (Some((most, period)), starts) = (limit.rate, &mut self.starts.0) else { return };
        let period = to_micros(period);
        while starts.front().is_some_and(|(at, _)| at.saturating_add(period) <= now) {
            starts.pop_front();
        }
        let part = if most > PARTS { (period / Micros::from(PARTS)).max(1) } else { 1 };
        let by = by.saturating_add((-by).rem_euclid(part));
        match starts.back_mut() {
            Some((last, count)) if *last >= by => *count = count.saturating_add(1),
            _ => starts.push_back((by, 1)),
        }
    }
}

#[doc(hidden)]
impl Starts {
    fn room(&self, limit: &Limit, now: Micros) -> Room {
        let Some((mut free, period)) = limit.rate else { return Room::UNLIMITED };
        let ends =
            self.0.iter().rev().map(|(at, count)| (at.saturating_add(to_micros(period)), count));
        for (end, count) in ends.take_while(|(end, _)| *end > now) {
            if *count >= free && !limit.is_closed() {
                return Room::From(end);
            }
            free = free.saturating_sub(*count);
        }
        if free == 0 { Room::Full } else { Room::For(free) }
    }

    /// When none of them counts any longer.
    pub fn expiry(&self, limit: &Limit) -> Option<Micros> {
        Some(self.0.back()?.0.saturating_add(to_micros(limit.rate?.1)))
    }
}
