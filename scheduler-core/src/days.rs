use std::fmt;
use std::str::FromStr;

use chrono::Weekday;

use crate::error::ParseError;
use crate::text::{check_length, name_position, normalize, quoted};
use crate::time::weekday_of;

pub(crate) const WEEKDAY_NAMES: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// A set of weekdays, written as names, ranges and lists: `MON-FRI`, `sat, sun`, `Friday-Monday`.
///
/// It can also be collected from [`chrono::Weekday`] values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Days(pub(crate) u8);

impl Days {
    /// Every day of the week.
    pub const ALL: Self = Self(0b111_1111);
    /// Monday to Friday.
    pub const WEEKDAYS: Self = Self(0b011_1110);
    /// Saturday and Sunday.
    pub const WEEKEND: Self = Self(0b100_0001);

    pub(crate) const NONE: Self = Self(0);

    /// Whether `weekday` is in the set.
    pub fn contains(self, weekday: Weekday) -> bool {
        self.has(weekday.num_days_from_sunday())
    }

    /// Whether the set has the weekday of `day`, which is counted from 1970-01-01.
    pub(crate) fn contains_day(self, day: i64) -> bool {
        self.has(weekday_of(day))
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn has(self, from_sunday: u32) -> bool {
        self.0 >> from_sunday & 1 == 1
    }
}

impl FromIterator<Weekday> for Days {
    fn from_iter<I: IntoIterator<Item = Weekday>>(weekdays: I) -> Self {
        Self(weekdays.into_iter().fold(0, |set, weekday| set | 1 << weekday.num_days_from_sunday()))
    }
}

impl FromStr for Days {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        check_length("list of days", text)?;
        let weekday = |name: &str| {
            name_position(&WEEKDAY_NAMES, name.trim()).ok_or_else(|| {
                ParseError::new(format!(
                    "{} is not a weekday: write names, as in `MON-FRI` or `SAT,SUN` (numbers differ from one \
                     scheduler to the next)",
                    quoted(name.trim())
                ))
            })
        };
        let mut set = 0;
        let spaced = normalize(text).to_lowercase().replace(" to ", "-");
        let joined = spaced.split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let parts = joined.split(',').map(str::trim);
        for item in
            parts.flat_map(|part| part.split_whitespace().chain(part.is_empty().then_some(part)))
        {
            let item = match item {
                "weekdays" => "mon-fri",
                "weekend" | "weekends" => "sat-sun",
                "*" => "sun-sat",
                item => item,
            };
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (weekday(first)?, weekday(last)?);
            set = (0..=(last + 7 - first) % 7)
                .fold(set, |set, later| set | 1 << ((first + later) % 7));
        }
        Ok(Self(set))
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from_monday = (1..=7).map(|position| position % 7).filter(|weekday| self.has(*weekday));
        let names: Vec<_> = from_monday
            .map(|weekday| WEEKDAY_NAMES[weekday as usize][..3].to_uppercase())
            .collect();
        f.pad(&names.join(","))
    }
}

impl fmt::Debug for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Days({self})")
    }
}
