//! The grammar of one field: a list of values, ranges and steps, and the day fields' own forms.

use std::ops::Range;

use super::Dialect;
use super::dates::{FIRST_YEAR, LAST_YEAR, MonthDays, Weekdays};
use crate::days::WEEKDAY_NAMES;
use crate::error::ParseError;
use crate::text::{name_position, quoted};

pub(crate) const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

const SATURDAY: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Second,
    Minute,
    Hour,
    MonthDay,
    Month,
    Weekday(Dialect),
    Year,
}

/// A field's text, and the byte at which it starts in the expression.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// What is wrong with one item of a list.
enum ItemError {
    Value,
    Step,
    Backwards,
}

impl Field {
    /// The least and greatest numbers that may be written.
    pub fn bounds(self) -> (u32, u32) {
        match self {
            Self::Second | Self::Minute => (0, 59),
            Self::Hour => (0, 23),
            Self::MonthDay => (1, 31),
            Self::Month => (1, 12),
            Self::Weekday(Dialect::Quartz) => (1, 7),
            Self::Weekday(_) => (0, 7),
            Self::Year => (FIRST_YEAR, LAST_YEAR),
        }
    }

    /// Calls `insert` with each number that a field of plain values, ranges and steps stands for.
    pub fn values(self, token: Token<'_>, mut insert: impl FnMut(u32)) -> Result<(), ParseError> {
        self.each_item(token, |item| self.expand(item, &mut insert))
    }

    pub fn set(self, token: Token<'_>) -> Result<u64, ParseError> {
        let mut set = 0;
        self.values(token, |value| set |= 1 << value)?;
        Ok(set)
    }

    fn each_item(
        self,
        token: Token<'_>,
        mut read: impl FnMut(&str) -> Result<(), ItemError>,
    ) -> Result<(), ParseError> {
        let mut start = token.start;
        for item in token.text.split(',') {
            if item.is_empty() {
                let message = format!(
                    "the {} field {} has an empty item; remove the extra comma, and write a list without spaces",
                    self.name(),
                    quoted(token.text)
                );
                return Err(ParseError::new(message).at(token.span()));
            }
            read(&item.to_ascii_uppercase())
                .map_err(|error| self.explain(item, error).at(start..start + item.len()))?;
            start += item.len() + 1;
        }
        Ok(())
    }

    fn expand(self, item: &str, insert: &mut impl FnMut(u32)) -> Result<(), ItemError> {
        let (min, max) = self.bounds();
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => {
                (range, Some(number(step, 1, u32::MAX).map_err(|_| ItemError::Step)?))
            }
            None => (item, None),
        };
        let is_day = matches!(self, Self::MonthDay | Self::Weekday(_));
        let (first, last) = if range == "*" || range.is_empty() || (range == "?" && is_day) {
            // Spring's week runs from Monday, although it also reads 0 as Sunday.
            (if self == Self::Weekday(Dialect::Spring) { 1 } else { min }, max)
        } else if let Some((first, last)) = range.split_once('-') {
            (self.value(first)?, self.value(last)?)
        } else {
            let first = self.value(range)?;
            (first, if step.is_some() { max } else { first })
        };
        if last < first && self == Self::Year {
            return Err(ItemError::Backwards);
        }
        let cycle = if matches!(self, Self::Weekday(_)) { 7 } else { max - min + 1 };
        let last = if last < first { last + cycle } else { last };
        for value in (first..=last).step_by(step.unwrap_or(1) as usize) {
            insert(if value > max { value - cycle } else { value });
        }
        Ok(())
    }

    fn value(self, text: &str) -> Result<u32, ItemError> {
        let named = match self {
            Self::Month => name_position(&MONTH_NAMES, text).map(|position| position + 1),
            Self::Weekday(dialect) => {
                name_position(&WEEKDAY_NAMES, text).map(|weekday| dialect.number_of(weekday))
            }
            _ => None,
        };
        let (min, max) = self.bounds();
        named.map_or_else(|| number(text, min, max), Ok)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::MonthDay => "day-of-month",
            Self::Month => "month",
            Self::Weekday(_) => "weekday",
            Self::Year => "year",
        }
    }

    fn explain(self, item: &str, error: ItemError) -> ParseError {
        let (min, max) = self.bounds();
        let extras = match self {
            Self::MonthDay => ", `?`, `L`, `L-n` (n up to 30), `nW`, `LW`, `L-nW`",
            Self::Month => ", JAN-DEC",
            Self::Weekday(Dialect::Quartz) => {
                " (1 is Sunday), SUN-SAT, `?`, `L`, `dL`, `d#n` (n from 1 to 5)"
            }
            Self::Weekday(_) => {
                " (0 and 7 are Sunday), SUN-SAT, `?`, `L`, `dL`, `d#n` (n from 1 to 5)"
            }
            _ => "",
        };
        let advice = match error {
            ItemError::Value => format!(
                "allowed are {min}-{max}{extras}, `*`, and lists (`a,b`), ranges (`a-b`) and steps (`*/n`)"
            ),
            ItemError::Step => "a step after `/` is a whole number from 1 up".to_owned(),
            ItemError::Backwards => "a range of years starts with the earlier one".to_owned(),
        };
        ParseError::new(format!("invalid {} in the {} field: {advice}", quoted(item), self.name()))
    }
}

pub(super) fn month_days(token: Token<'_>) -> Result<MonthDays, ParseError> {
    let mut days = MonthDays::default();
    Field::MonthDay.each_item(token, |item| {
        let (day, nearest) = item.strip_suffix('W').map_or((item, false), |day| (day, true));
        let before_last = match day.strip_prefix("L-") {
            Some(count) => Some(number(count, 0, 30)?),
            None => (day == "L").then_some(0),
        };
        match (before_last, nearest) {
            (Some(count), true) => days.nearest_from_end |= 1 << count,
            (Some(count), false) => days.from_end |= 1 << count,
            (None, true) => days.nearest |= 1 << number(day, 1, 31)?,
            (None, false) => Field::MonthDay.expand(item, &mut |day| days.plain |= 1 << day)?,
        }
        Ok(())
    })?;
    Ok(days)
}

pub(super) fn weekdays(token: Token<'_>, dialect: Dialect) -> Result<Weekdays, ParseError> {
    let field = Field::Weekday(dialect);
    let bit = |text: &str| field.value(text).map(|number| 1 << dialect.weekday_of(number));
    let mut days = Weekdays::default();
    field.each_item(token, |item| {
        if item == "L" {
            days.insert(SATURDAY);
        } else if let Some(day) = item.strip_suffix('L') {
            days.last |= bit(day)?;
        } else if let Some((day, week)) = item.split_once('#') {
            days.by_week[number(week, 1, 5)? as usize - 1] |= bit(day)?;
        } else {
            field.expand(item, &mut |number| days.insert(dialect.weekday_of(number)))?;
        }
        Ok(())
    })?;
    Ok(days)
}

fn number(text: &str, min: u32, max: u32) -> Result<u32, ItemError> {
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|value| digits && (min..=max).contains(value)).ok_or(ItemError::Value)
}
