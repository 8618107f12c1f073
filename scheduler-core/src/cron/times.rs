//! The seconds, minutes and hours of an expression. A time of day is a count of seconds.

pub(super) const ALL_SIXTY: u64 = (1 << 60) - 1;

/// Bit `n` stands for the value `n`. No set is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Times {
    pub seconds: u64,
    pub minutes: u64,
    pub hours: u64,
}

impl Times {
    pub fn first(&self) -> u32 {
        join(
            self.hours.trailing_zeros(),
            self.minutes.trailing_zeros(),
            self.seconds.trailing_zeros(),
        )
    }

    /// The first match of the day at or after `time`.
    #[inline]
    pub fn first_from(&self, time: u32) -> Option<u32> {
        let (hour, minute, second) = split(time);
        if has(self.hours, hour) {
            if has(self.minutes, minute)
                && let Some(second) = lowest_from(self.seconds, second)
            {
                return Some(join(hour, minute, second));
            }
            if let Some(minute) = lowest_from(self.minutes, minute + 1) {
                return Some(join(hour, minute, self.seconds.trailing_zeros()));
            }
        }
        let hour = lowest_from(self.hours, hour + 1)?;
        Some(join(hour, self.minutes.trailing_zeros(), self.seconds.trailing_zeros()))
    }

    /// Given a `time` that matches, returns a later time before which every second matches.
    pub fn matches_until(&self, time: u32) -> u32 {
        let (hour, minute, second) = split(time);
        if self.seconds != ALL_SIXTY {
            time + (self.seconds >> second).trailing_ones()
        } else if self.minutes != ALL_SIXTY {
            join(hour, minute + (self.minutes >> minute).trailing_ones(), 0)
        } else {
            join(hour + (self.hours >> hour).trailing_ones(), 0, 0)
        }
    }

    /// How many matches of the day lie at or before `time`.
    pub fn count_through(&self, time: u32) -> u32 {
        let (hour, minute, second) = split(time);
        let per_minute = self.seconds.count_ones();
        let mut count = count_below(self.hours, hour) * self.minutes.count_ones() * per_minute;
        if has(self.hours, hour) {
            count += count_below(self.minutes, minute) * per_minute;
            if has(self.minutes, minute) {
                count += count_below(self.seconds, second + 1);
            }
        }
        count
    }

    /// The match of the day that has `earlier` matches before it.
    pub fn nth(&self, earlier: u32) -> u32 {
        let (per_minute, per_hour) = (self.seconds.count_ones(), self.minutes.count_ones());
        join(
            nth_lowest(self.hours, earlier / per_minute / per_hour),
            nth_lowest(self.minutes, earlier / per_minute % per_hour),
            nth_lowest(self.seconds, earlier % per_minute),
        )
    }
}

fn split(time: u32) -> (u32, u32, u32) {
    (time / 3600, time / 60 % 60, time % 60)
}

fn join(hour: u32, minute: u32, second: u32) -> u32 {
    hour * 3600 + minute * 60 + second
}

pub(super) fn has(set: u64, value: u32) -> bool {
    set >> value & 1 == 1
}

pub(super) fn lowest_from(set: u64, from: u32) -> Option<u32> {
    let rest = set >> from;
    (rest != 0).then(|| from + rest.trailing_zeros())
}

fn count_below(set: u64, value: u32) -> u32 {
    (set & ((1 << value) - 1)).count_ones()
}

fn nth_lowest(set: u64, earlier: u32) -> u32 {
    (0..earlier).fold(set, |rest, _| rest & (rest - 1)).trailing_zeros()
}
