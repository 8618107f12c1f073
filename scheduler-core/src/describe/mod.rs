//! Plain English: the phrases that cron expressions and triggers share.

mod trigger;

use crate::days::{Days, WEEKDAY_NAMES};
use crate::time::{DAY, Micros, SECOND};

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn list(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let items: Vec<_> = items.into_iter().collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Splits ascending values into runs of consecutive ones.
pub(crate) fn runs(values: &[u32]) -> impl Iterator<Item = &[u32]> {
    values.chunk_by(|earlier, later| earlier + 1 == *later)
}

/// Names rising values, with three or more in a row as one range.
pub(crate) fn ranges(values: &[u32], name: impl Fn(u32) -> String) -> Vec<String> {
    let items = |run: &[u32]| match *run {
        [first, _, .., last] => vec![format!("{} to {}", name(first), name(last))],
        _ => run.iter().copied().map(&name).collect(),
    };
    runs(values).flat_map(items).collect()
}

/// Names the days in order from Monday, unless they form one range that wraps around the end of the
/// week.
pub(crate) fn weekdays(days: Days) -> Vec<String> {
    let week_from = |first: u32| -> Vec<_> {
        (first..first + 7).filter(|day| days.0 >> (day % 7) & 1 == 1).collect()
    };
    let unbroken = (1..=7).map(week_from).find(|week| runs(week).count() == 1);
    ranges(&unbroken.unwrap_or_else(|| week_from(1)), |day| WEEKDAY_NAMES[day as usize % 7].into())
}

/// `Monday to Friday`, or `on Monday and Friday`.
pub(crate) fn on_weekdays(days: Days) -> String {
    match &weekdays(days)[..] {
        [range] if days.0.count_ones() > 1 => range.clone(),
        names => format!("on {}", list(names.to_vec(), "and")),
    }
}

/// A time of day, given in seconds.
pub(crate) fn clock(time: u32) -> String {
    match time % 60 {
        0 => format!("{:02}:{:02}", time / 3600, time / 60 % 60),
        second => format!("{:02}:{:02}:{second:02}", time / 3600, time / 60 % 60),
    }
}

/// `1 day`, `2 days`.
fn counted(count: i64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// Days are the longest unit, since months and years have no fixed length.
const UNITS: [(Micros, &str); 6] = [
    (DAY, "day"),
    (3600 * SECOND, "hour"),
    (60 * SECOND, "minute"),
    (SECOND, "second"),
    (1000, "millisecond"),
    (1, "microsecond"),
];

/// `1 hour 30 minutes`.
#[doc(hidden)]
pub fn length(mut rest: Micros) -> String {
    let mut parts = Vec::new();
    for (size, unit) in UNITS {
        if rest >= size {
            parts.push(counted(rest / size, unit));
            rest %= size;
        }
    }
    if parts.is_empty() { counted(0, "second") } else { parts.join(" ") }
}

/// `Every hour`, `Every 2 hours`.
pub(crate) fn every(period: Micros) -> String {
    match UNITS.iter().find(|(size, _)| *size == period) {
        Some((_, unit)) => format!("Every {unit}"),
        None => format!("Every {}", length(period)),
    }
}
