//! The times of day.

use super::{gaps, members, series, sole};
use crate::cron::times::{ALL_SIXTY, Times};
use crate::describe::{clock, every, list, runs};
use crate::time::{DAY_SECONDS, Micros, SECOND};

const ALL_HOURS: u64 = (1 << 24) - 1;

/// Times that are all the same distance apart.
#[derive(Clone, Copy)]
struct Beat {
    first: u32,
    last: u32,
    step: u32,
}

/// `09:00 and 17:30`, if a list is the clearest way to say it.
pub(super) fn few(times: &Times) -> Option<String> {
    let most = if beat(times).is_some() { 4 } else { 6 };
    let count = count(times);
    (count <= most).then(|| list((0..count).map(|earlier| clock(times.nth(earlier))), "and"))
}

/// The start of a sentence.
pub(super) fn many(times: &Times) -> String {
    let Some(beats) = beats(times) else { return by_field(times) };
    let Beat { first, last, step } = beats[0];
    let period = every(Micros::from(step) * SECOND);
    if first == 0 && i64::from(last + step) == DAY_SECONDS {
        period
    } else if times.hours == ALL_HOURS && matches!(step, 60 | 3600) {
        // "At minute 30 of every hour" beats "Every hour, from 00:30 to 23:30".
        by_field(times)
    } else {
        let span = |beat: &Beat| format!("from {} to {}", clock(beat.first), clock(beat.last));
        format!("{period}, {}", list(beats.iter().map(span), "and"))
    }
}

fn count(times: &Times) -> u32 {
    times.hours.count_ones() * times.minutes.count_ones() * times.seconds.count_ones()
}

/// A step starts afresh in each minute or hour, so the gaps across their ends count too.
fn beat(times: &Times) -> Option<Beat> {
    let (mut all_gaps, mut span) = (Vec::new(), 0);
    for (set, unit) in [(times.seconds, 1), (times.minutes, 60), (times.hours, 3600)] {
        let values = members(set);
        all_gaps.extend(gaps(&values).map(|gap| gap * unit - span));
        span += gaps(&values).sum::<u32>() * unit;
    }
    let first = times.first();
    Some(Beat { first, last: first + span, step: sole(all_gaps.into_iter())? })
}

/// One beat for the day, or the same one in each of a few stretches of hours.
fn beats(times: &Times) -> Option<Vec<Beat>> {
    beat(times).map(|beat| vec![beat]).or_else(|| {
        let within =
            |run: &[u32]| beat(&Times { hours: run.iter().map(|hour| 1 << hour).sum(), ..*times });
        let beats: Vec<_> = runs(&members(times.hours)).map(within).collect::<Option<_>>()?;
        sole(beats.iter().map(|beat| beat.step)).and((beats.len() <= 3).then_some(beats))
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
