//! Describes the days, months and years of a pattern.

use super::{members, series};
use crate::cron::MONTH_NAMES;
use crate::cron::dates::{
    ALL_DAYS, ALL_MONTHS, ALL_WEEKDAYS, Dates, FIRST_YEAR, LAST_YEAR, MonthDays, Weekdays,
};
use crate::days::{Days, WEEKDAY_NAMES};
use crate::describe::{self, list, ranges, runs};

pub(super) enum DayPhrase {
    All,
    Weekly(Days),
    /// The phrase that follows "on".
    Monthly(String),
}

/// Returns the phrase for the days, and a clause each for the months and the years if they are
/// restricted.
pub(super) fn describe(dates: &Dates) -> (DayPhrase, Vec<String>) {
    let weekly = Days(dates.weekdays.by_week.iter().fold(ALL_WEEKDAYS, |all, week| all & week));
    let numbered = numbered_weekdays(&dates.weekdays, weekly);
    let (is_any_day, is_any_weekday) = (dates.month_days.plain == ALL_DAYS, weekly == Days::ALL);

    let months = members(dates.months);
    let month = |number: u32| MONTH_NAMES[number as usize - 1].to_owned();
    let mut in_months = (dates.months != ALL_MONTHS).then(|| during(&months, month));
    // A short list of months joins the day, as in "the 1st of May", and then needs no clause of its
    // own.
    let mut of_months = || {
        match runs(&months).all(|run| run.len() < 3) {
            true => in_months.take().map(|_| list(ranges(&months, month), "and")),
            false => None,
        }
        .unwrap_or_else(|| "the month".to_owned())
    };
    let weekdays = |article: &str, conjunction: &str| {
        let plain = (weekly != Days::NONE)
            .then(|| format!("{article} {}", list(describe::weekdays(weekly), conjunction)));
        let numbered = (!numbered.is_empty())
            .then(|| format!("{} of the month", list(numbered.clone(), conjunction)));
        list(plain.into_iter().chain(numbered), conjunction)
    };

    let by_number = month_days(&dates.month_days);
    let days = match (is_any_day, is_any_weekday) {
        (true, true) => DayPhrase::All,
        (true, _) | (_, true) if dates.either => DayPhrase::All,
        (true, false) if numbered.is_empty() => DayPhrase::Weekly(weekly),
        (true, false) if weekly == Days::NONE => {
            DayPhrase::Monthly(format!("{} of {}", list(numbered.clone(), "and"), of_months()))
        }
        (true, false) => DayPhrase::Monthly(weekdays("every", "and")),
        (false, true) => DayPhrase::Monthly(format!("{by_number} of {}", of_months())),
        (false, false) if dates.either => {
            let on = if weekly == Days::NONE { "on " } else { "" };
            let also = weekdays("every", "and");
            DayPhrase::Monthly(format!("{by_number} of the month, and also {on}{also}"))
        }
        (false, false) => DayPhrase::Monthly(format!(
            "{by_number} of {}, if it is {}",
            of_months(),
            weekdays("a", "or")
        )),
    };

    let in_years = dates.years.as_ref().map(|years| {
        let years: Vec<_> =
            (FIRST_YEAR..=LAST_YEAR).filter(|year| years.contains(*year as i32)).collect();
        during(&years, |year| year.to_string())
    });
    (days, in_months.into_iter().chain(in_years).collect())
}

/// `from March to May`, or `in March and May`.
fn during(values: &[u32], name: impl Fn(u32) -> String) -> String {
    let is_range = values.len() > 2 && runs(values).count() == 1;
    format!("{} {}", if is_range { "from" } else { "in" }, series(values, name))
}

fn month_days(days: &MonthDays) -> String {
    let from_end = |before: u32| match before {
        0 => "the last day".to_owned(),
        1 => "the day before the last day".to_owned(),
        _ => format!("the {} day before the last day", ordinal(before)),
    };
    let nearest_from_end = |before: u32| match before {
        0 => "the last weekday".to_owned(),
        _ => format!("the weekday nearest {}", from_end(before)),
    };
    let nearest = |day: u32| format!("the weekday nearest the {}", ordinal(day));
    let plain = (days.plain != 0).then(|| format!("the {}", series(&members(days.plain), ordinal)));
    let items = (plain.into_iter())
        .chain(members(days.nearest).into_iter().map(nearest))
        .chain(members(days.from_end).into_iter().rev().map(from_end))
        .chain(members(days.nearest_from_end).into_iter().rev().map(nearest_from_end));
    list(items, "and")
}

/// `the second Tuesday` and its like, for the weekdays that don't match in every week.
fn numbered_weekdays(days: &Weekdays, weekly: Days) -> Vec<String> {
    let weeks = ["first", "second", "third", "fourth", "fifth"].into_iter().zip(days.by_week);
    let in_week = |(week, set): (&'static str, u8)| {
        let name = move |day: u32| format!("the {week} {}", WEEKDAY_NAMES[day as usize]);
        members(set & !weekly.0).into_iter().map(name)
    };
    weeks.chain([("last", days.last)]).flat_map(in_week).collect()
}

fn ordinal(day: u32) -> String {
    let suffix = match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    format!("{day}{suffix}")
}
