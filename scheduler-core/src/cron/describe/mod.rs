//! A pattern in plain English. A phrase is used only where it is exact, so two patterns that match
//! different wall-clock times never read the same.

mod dates;
mod times;

use self::dates::DayPhrase;
use super::pattern::Pattern;
use super::times::has;
use crate::describe::{list, on_weekdays, ranges, weekdays};

/// Describes a pattern, which must match at least one date.
pub(super) fn sentence(pattern: &Pattern) -> String {
    let (days, clauses) = dates::describe(&pattern.dates);
    let head = match (times::few(&pattern.times), days) {
        (Some(at), DayPhrase::All) => format!("Every day at {at}"),
        (Some(at), DayPhrase::Weekly(days)) => match weekdays(days) {
            names if names.len() < days.0.count_ones() as usize => {
                format!("At {at}, {}", on_weekdays(days))
            }
            names => format!("Every {} at {at}", list(names, "and")),
        },
        (Some(at), DayPhrase::Monthly(days)) => format!("At {at} on {days}"),
        (None, DayPhrase::All) => times::many(&pattern.times),
        (None, DayPhrase::Weekly(days)) => {
            format!("{}, {}", times::many(&pattern.times), on_weekdays(days))
        }
        (None, DayPhrase::Monthly(days)) => format!("{}, on {days}", times::many(&pattern.times)),
    };
    [vec![head], clauses].concat().join(", ")
}

fn members(set: impl Into<u64>) -> Vec<u32> {
    let set = set.into();
    (0..u64::BITS).filter(|value| has(set, *value)).collect()
}

/// Returns the common value, if all the values are equal.
fn common_value(mut values: impl Iterator<Item = u32>) -> Option<u32> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

fn gaps(values: &[u32]) -> impl Iterator<Item = u32> {
    values.windows(2).map(|pair| pair[1] - pair[0])
}

/// Lists rising values, and leaves out the middle of a long row of equal steps.
fn series(values: &[u32], name: impl Fn(u32) -> String) -> String {
    match (values, common_value(gaps(values))) {
        (&[first, second, third, .., last], Some(2..)) if values.len() > 9 => {
            format!(
                "{}, {}, {} and so on to {}",
                name(first),
                name(second),
                name(third),
                name(last)
            )
        }
        _ => list(ranges(values, name), "and"),
    }
}
