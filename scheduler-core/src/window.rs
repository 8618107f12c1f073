use std::fmt;
use std::str::FromStr;

use chrono::{NaiveTime, TimeDelta, Timelike};

use crate::calendar::Verdict;
use crate::days::Days;
use crate::error::ParseError;
use crate::text::{check_length, normalize, quoted};
use crate::time::{DAY, DAY_SECONDS, Micros, SECOND};
use crate::zone::Zone;

const WHOLE_DAY: u32 = DAY_SECONDS as u32;
const NEXT_DAY: &str = "+1d";

/// Hours of the local day, both ends included: `09:00-17:30`, `9am-5pm`, `22:00:30-06:00`.
///
/// A window may cross midnight, and belongs to the day on which it opens. One of 24 hours is
/// `00:00-24:00` or `09:00-09:00+1d`. An end that falls in a repeated hour means its first pass; a
/// window that would open in a gap opens at the gap's end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Window {
    /// Seconds from midnight.
    opens: u32,
    /// Seconds from the same midnight: after `opens`, by a day at most.
    closes: u32,
}

/// One day's window as real instants, both ends included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opening {
    pub day: i64,
    pub opens: Micros,
    pub closes: Micros,
}

/// A window that opens on certain weekdays. `days` is never empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WeeklyWindow {
    pub window: Window,
    pub days: Days,
    pub zone: Zone,
}

impl Window {
    pub(crate) const ALL_DAY: Self = Self { opens: 0, closes: WHOLE_DAY };

    /// The hours from `opens` to `closes`, to the second. Equal times mean a full 24 hours.
    pub fn new(opens: NaiveTime, closes: NaiveTime) -> Self {
        Self::from_seconds(opens.num_seconds_from_midnight(), closes.num_seconds_from_midnight())
    }

    /// The times that [`new`](Self::new) takes.
    pub(crate) fn ends(self) -> (NaiveTime, NaiveTime) {
        let time = |seconds: u32| NaiveTime::MIN + TimeDelta::seconds(seconds.into());
        (time(self.opens), time(self.closes))
    }

    fn from_seconds(opens: u32, closes: u32) -> Self {
        Self { opens, closes: if closes > opens { closes } else { closes + WHOLE_DAY } }
    }

    /// Excludes `at` if the wall clock is inside the window then.
    pub(crate) fn verdict(self, at: Micros, zone: Zone) -> Verdict {
        let local = zone.day_at(at.div_euclid(SECOND));
        let time = Micros::from(local.second) * SECOND + at.rem_euclid(SECOND);
        let open_for = (time - Micros::from(self.opens) * SECOND).rem_euclid(DAY);
        let length = Micros::from(self.closes - self.opens) * SECOND;
        let until = |later: Micros| (at + later).min(local.end * SECOND);
        if open_for <= length {
            Verdict::Excluded { until: until(length - open_for + 1) }
        } else {
            Verdict::Clear { until: until(DAY - open_for) }
        }
    }
}

impl WeeklyWindow {
    /// The first opening on or after `day`.
    pub fn opening_from(self, day: i64) -> Opening {
        let day = (day..day + 7).find(|day| self.days.contains_day(*day)).unwrap_or(day);
        let instant =
            |time: u32| self.zone.first_instant(day * DAY_SECONDS + i64::from(time)) * SECOND;
        let Window { opens, closes } = self.window;
        // A full day stops just short of the next one's opening.
        let closes = if closes - opens == WHOLE_DAY {
            instant(closes) - 1
        } else {
            // An end inside a gap is the last second before it.
            instant(closes).min(instant(closes + 1) - SECOND)
        };
        let first = instant(opens);
        if closes < first && first == instant(opens + WHOLE_DAY) {
            // The zone skipped this date, and the gap ends as the next date's window opens.
            return self.opening_from(day + 1);
        }
        Opening { day, opens: first, closes: closes.max(first) }
    }

    /// Excludes the time between openings.
    pub fn verdict(self, at: Micros) -> Verdict {
        match self.opening_at(at) {
            Opening { opens, .. } if at < opens => Verdict::Excluded { until: opens },
            Opening { closes, .. } => Verdict::Clear { until: closes + 1 },
        }
    }

    /// The opening that holds `at`, or else the next one.
    pub fn opening_at(self, at: Micros) -> Opening {
        let mut opening = self.opening_from(self.zone.day_at(at.div_euclid(SECOND)).day - 1);
        while opening.closes < at {
            opening = self.opening_from(opening.day + 1);
        }
        opening
    }
}

impl FromStr for Window {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        check_length("window", text)?;
        let refuse =
            |why: &str| ParseError::new(format!("{} is not a window: {why}", quoted(text)));
        let clean = normalize(text).to_lowercase().replace("to", "-");
        let next_day = clean.trim_end().strip_suffix(NEXT_DAY);
        let clean = next_day.unwrap_or(&clean);
        let ends = clean.split_once('-').map(|(opens, closes)| (opens.trim(), closes.trim()));
        let Some((opens, closes)) =
            ends.and_then(|(opens, closes)| time_of_day(opens).zip(time_of_day(closes)))
        else {
            return Err(refuse(
                "write two times of day, as in `09:00-17:30` (seconds are optional)",
            ));
        };
        if ends.is_some_and(|(opens, closes)| opens.ends_with('m') != closes.ends_with('m')) {
            return Err(refuse("put `am` or `pm` on both ends or on neither"));
        }
        if next_day.is_some() {
            return (closes <= opens && opens < WHOLE_DAY)
                .then(|| Self::from_seconds(opens, closes))
                .ok_or_else(|| refuse("it would be longer than 24 hours"));
        }
        let has_bare_end =
            ends.is_some_and(|(_, end)| !end.starts_with('0') && !end.ends_with('m'));
        if has_bare_end && closes < opens && opens < 13 * 3600 && closes < 10 * 3600 {
            return Err(refuse(
                "it would close the next morning; write `am` and `pm`, or two-digit hours as in `09:00-17:00`",
            ));
        }
        if opens == closes {
            return Err(refuse(
                "its ends are equal, which could mean one instant or all day; for all day write `00:00-24:00`",
            ));
        }
        Ok(Self::from_seconds(opens % WHOLE_DAY, closes % WHOLE_DAY))
    }
}

/// Seconds from midnight, up to and including `24:00`.
fn time_of_day(text: &str) -> Option<u32> {
    let half_day = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(mark, hours)| Some((text.strip_suffix(mark)?, hours)));
    let numbers: Vec<u8> = half_day
        .map_or(text, |(time, _)| time)
        .split(':')
        .map(|part| part.trim().parse().ok())
        .collect::<Option<_>>()?;
    let [mut hour, minute, second] =
        std::array::from_fn(|position| numbers.get(position).copied().map_or(0, u32::from));
    if let Some((_, hours)) = half_day {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + hours)?;
    }
    let time = hour * 3600 + minute * 60 + second;
    (numbers.len() <= 3 && minute < 60 && second < 60 && time <= WHOLE_DAY).then_some(time)
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = |time: u32| match time % 60 {
            0 => format!("{:02}:{:02}", time / 3600, time / 60 % 60),
            second => format!("{:02}:{:02}:{second:02}", time / 3600, time / 60 % 60),
        };
        let closes = if self.closes > WHOLE_DAY { self.closes - WHOLE_DAY } else { self.closes };
        let day = if closes == self.opens { NEXT_DAY } else { "" };
        f.pad(&format!("{}-{}{day}", clock(self.opens), clock(closes)))
    }
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Window({self})")
    }
}
