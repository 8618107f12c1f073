//! Describes the times of day of a pattern.

use super::{common_value, gaps, members, series};
use crate::cron::times::{ALL_SIXTY, Times};
use crate::describe::{clock, every, list, runs};
use crate::time::{DAY_SECONDS, Micros, SECOND};

const ALL_HOURS: u64 = (1 << 24) - 1;

/// Evenly spaced times of day.
#[derive(Clone, Copy)]
struct Progression {
    first: u32,
    last: u32,
    step: u32,
}

/// `09:00 and 17:30`, if a list is the clearest way to say it.
pub(super) fn few(times: &Times) -> Option<String> {
    let max_listed = if progression(times).is_some() { 4 } else { 6 };
    let count = count(times);
    (count <= max_listed).then(|| list((0..count).map(|earlier| clock(times.nth(earlier))), "and"))
}

/// Describes times that are too many to list, as the start of a sentence.
pub(super) fn many(times: &Times) -> String {
    let Some(progressions) = progressions(times) else { return by_field(times) };
    let Progression { first, last, step } = progressions[0];
    let period = every(Micros::from(step) * SECOND);
    if first == 0 && i64::from(last + step) == DAY_SECONDS {
        period
    } else if times.hours == ALL_HOURS && matches!(step, 60 | 3600) {
        // "At minute 30 of every hour" beats "Every hour, from 00:30 to 23:30".
        by_field(times)
    } else {
        let span = |progression: &Progression| {
            format!("from {} to {}", clock(progression.first), clock(progression.last))
        };
        format!("{period}, {}", list(progressions.iter().map(span), "and"))
    }
}

fn count(times: &Times) -> u32 {
    times.hours.count_ones() * times.minutes.count_ones() * times.seconds.count_ones()
}

/// Returns the times as one progression, if they are evenly spaced. A cron step restarts in each
/// minute or hour, so the gaps across those boundaries are compared too.
fn progression(times: &Times) -> Option<Progression> {
    let (mut all_gaps, mut span) = (Vec::new(), 0);
    for (set, unit) in [(times.seconds, 1), (times.minutes, 60), (times.hours, 3600)] {
        let values = members(set);
        all_gaps.extend(gaps(&values).map(|gap| gap * unit - span));
        span += gaps(&values).sum::<u32>() * unit;
    }
    let first = times.first();
    Some(Progression { first, last: first + span, step: common_value(all_gaps.into_iter())? })
}

/// Returns one progression for the whole day, or up to three with the same step, each in its own
/// range of hours.
fn progressions(times: &Times) -> Option<Vec<Progression>> {
    progression(times).map(|progression| vec![progression]).or_else(|| {
        let within = |run: &[u32]| {
            progression(&Times { hours: run.iter().map(|hour| 1 << hour).sum(), ..*times })
        };
        let progressions: Vec<_> =
            runs(&members(times.hours)).map(within).collect::<Option<_>>()?;
        common_value(progressions.iter().map(|progression| progression.step))
            .and((progressions.len() <= 3).then_some(progressions))
    })
}

/// Says what each field holds, from the smallest that matters.
fn by_field(&Times { seconds, minutes, hours }: &Times) -> String {
    let field = |set: u64, all: u64, unit: &str| match &members(set)[..] {
        _ if set == all => format!("every {unit}"),
        [value] => format!("{unit} {value}"),
        values => format!("{unit}s {}", series(values, |value| value.to_string())),
    };
    let mut parts = Vec::new();
    if seconds != 1 {
        parts.push(field(seconds, ALL_SIXTY, "second"));
    }
    parts.push(field(minutes, ALL_SIXTY, "minute"));
    if minutes != ALL_SIXTY || hours != ALL_HOURS {
        parts.push(field(hours, ALL_HOURS, "hour"));
    }
    let text = parts.join(" of ");
    text.strip_prefix("every").map_or_else(|| format!("At {text}"), |rest| format!("Every{rest}"))
}
