//! The day, month, weekday and year of an expression. A day is a count from 1970-01-01.

use chrono::Datelike;

use super::times::{has, lowest_from};
use crate::time::{date_of, weekday_of};

pub(super) const FIRST_YEAR: u32 = 1970;
pub(super) const LAST_YEAR: u32 = 2199;

pub(super) const ALL_DAYS: u32 = !1;
pub(super) const ALL_MONTHS: u16 = 0x1ffe;
pub(super) const ALL_WEEKDAYS: u8 = 0x7f;

/// The day-of-month field. Each set holds the values of `n` in one syntax, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct MonthDays {
    /// `n`
    pub plain: u32,
    /// `L-n`
    pub from_end: u32,
    /// `nW`
    pub nearest: u32,
    /// `L-nW`
    pub nearest_from_end: u32,
}

/// The weekday field, as sets in which bit 0 is Sunday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Weekdays {
    /// The weekdays that match in a month's first seven days, its second seven, and so on.
    pub by_week: [u8; 5],
    /// The weekdays that match in a month's last seven days.
    pub last: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Years([u64; 4]);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Dates {
    pub month_days: MonthDays,
    pub weekdays: Weekdays,
    /// Whether a day needs to match only one of the two day fields.
    pub either: bool,
    pub months: u16,
    pub years: Option<Box<Years>>,
}

impl Dates {
    /// The first matching day from `from` on, looking no further than the month of `limit`.
    #[inline]
    pub fn first_from(&self, from: i64, limit: i64) -> Option<i64> {
        if self.is_every_day() { Some(from) } else { self.search(from, limit) }
    }

    pub fn contains(&self, day: i64) -> bool {
        self.first_from(day, day) == Some(day)
    }

    fn is_every_day(&self) -> bool {
        self.month_days.plain == ALL_DAYS
            && self.weekdays.by_week == [ALL_WEEKDAYS; 5]
            && self.months == ALL_MONTHS
            && self.years.is_none()
    }

    fn search(&self, from: i64, limit: i64) -> Option<i64> {
        let date = date_of(from)?;
        let (mut year, mut month, mut day) = (date.year(), date.month(), date.day());
        let mut first = from - i64::from(day - 1);
        while first <= limit {
            let length = month_length(year, month);
            if has(self.months.into(), month)
                && self.years.as_ref().is_none_or(|years| years.contains(year))
                && let Some(found) = lowest_from(self.days_in(length, weekday_of(first)), day)
            {
                return Some(first + i64::from(found - 1));
            }
            first += i64::from(length);
            (year, month, day) = if month == 12 { (year + 1, 1, 1) } else { (year, month + 1, 1) };
        }
        None
    }

    /// The matching days of a month, given its length and the weekday of its first day.
    fn days_in(&self, length: u32, first_weekday: u32) -> u64 {
        let by_number = self.month_days.days_in(length, first_weekday);
        let by_weekday = self.weekdays.days_in(length, first_weekday);
        let days = if self.either { by_number | by_weekday } else { by_number & by_weekday };
        days & ((1 << length) - 1) << 1
    }
}

impl MonthDays {
    fn days_in(&self, length: u32, first_weekday: u32) -> u64 {
        if self.from_end | self.nearest | self.nearest_from_end == 0 {
            return self.plain.into();
        }
        let mirrored = |set: u32| u64::from(set.reverse_bits() >> (31 - length)) & !1;
        let mut days = u64::from(self.plain) | mirrored(self.from_end);
        let nearest = u64::from(self.nearest) | mirrored(self.nearest_from_end);
        let mut from = 1;
        while let Some(day) = lowest_from(nearest, from).filter(|day| *day <= length) {
            days |= 1
                << match (first_weekday + day - 1) % 7 {
                    6 if day == 1 => 3,
                    6 => day - 1,
                    0 if day == length => day - 2,
                    0 => day + 1,
                    _ => day,
                };
            from = day + 1;
        }
        days
    }
}

impl Weekdays {
    pub fn insert(&mut self, weekday: u32) {
        self.by_week = self.by_week.map(|set| set | 1 << weekday);
    }

    fn days_in(&self, length: u32, first_weekday: u32) -> u64 {
        let week_from = |day: u32, set: u8| {
            let twice = u64::from(set) << 7 | u64::from(set);
            (twice >> ((first_weekday + day - 1) % 7) & u64::from(ALL_WEEKDAYS)) << day
        };
        if self.by_week == [self.by_week[0]; 5] && self.last == 0 {
            const FIVE_WEEKS: u64 = 1 | 1 << 7 | 1 << 14 | 1 << 21 | 1 << 28;
            return week_from(1, self.by_week[0]) * FIVE_WEEKS;
        }
        let weeks = [1, 8, 15, 22, 29].into_iter().zip(self.by_week);
        weeks.fold(week_from(length - 6, self.last), |days, (day, set)| days | week_from(day, set))
    }
}

impl Years {
    pub fn insert(&mut self, year: u32) {
        let bit = year - FIRST_YEAR;
        self.0[bit as usize / 64] |= 1 << (bit % 64);
    }

    pub fn contains(&self, year: i32) -> bool {
        u32::try_from(year - FIRST_YEAR as i32)
            .is_ok_and(|bit| self.0.get(bit as usize / 64).is_some_and(|word| has(*word, bit % 64)))
    }
}

fn month_length(year: i32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
