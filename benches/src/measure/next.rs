//! The cost of finding an expression's next firing.
//!
//! The cron and croner crates get each instant already in the zone and may answer in it, while
//! `Cron::next_after` converts both ways inside the timed call.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Offset, TimeDelta, TimeZone, Utc};
use scheduler_runtime::{Cron, Zone};

use crate::engine::Engine;
use crate::report::{self, Measure};

pub const TYPICAL: [&str; 10] = [
    "* * * * * *",
    "*/10 * * * * *",
    "0 */5 * * * *",
    "0 0 * * * *",
    "0 30 2 * * *",
    "0 0 9 * * MON-FRI",
    "0 */15 9-17 * * MON-FRI",
    "0 0 0 * * SUN",
    "0 0 6 1,15 * *",
    "0 0 0 1 1 *",
];

const ZONE: chrono_tz::Tz = chrono_tz::America::New_York;
const INSTANTS: usize = 2_000;
const TIME_PER_EXPRESSION: Duration = Duration::from_millis(100);

pub fn in_utc(engine: Engine) -> Result<()> {
    measure(engine, Utc, Zone::UTC)
}

pub fn in_zone(engine: Engine) -> Result<()> {
    measure(engine, ZONE, ZONE.name().parse()?)
}

fn measure<Z: TimeZone>(engine: Engine, zone: Z, own_zone: Zone) -> Result<()> {
    let instants = instants()?;
    let mut total = 0.0;
    for (position, text) in TYPICAL.into_iter().enumerate() {
        let own = text.parse::<Cron>()?.in_zone(own_zone);
        let cron: cron::Schedule = text.parse()?;
        let croner: croner::Cron = text.parse()?;
        let by_own = |from: &DateTime<Utc>| own.next_after(*from);
        let by_cron = |from: &DateTime<Z>| cron.after(from).next();
        let by_croner = |from: &DateTime<Z>| croner.find_next_occurrence(from, false).ok();

        let (mut in_utc, mut in_zone) = (Vec::new(), Vec::new());
        for from in &instants {
            let local = from.with_timezone(&zone);
            let [cron, croner] =
                [by_cron(&local), by_croner(&local)].map(|next| next.map(|next| next.to_utc()));
            let answers = [by_own(from), cron, croner];
            if answers.iter().all(|answer| answer.is_some() && *answer == answers[0]) {
                in_utc.push(*from);
                in_zone.push(local);
            } else {
                // The three have different rules for a skipped or repeated hour.
                ensure!(
                    answers.iter().flatten().chain([from]).any(|time| is_near_shift(*time, &zone)),
                    "`{text}` after {from}: the scheduler, cron and croner say {answers:?}"
                );
            }
        }
        ensure!(in_utc.len() >= INSTANTS * 9 / 10, "`{text}`: the answers differ too often");

        let nanos = match engine {
            Engine::Cron => time(&in_zone, by_cron),
            Engine::Croner => time(&in_zone, by_croner),
            _ => time(&in_utc, by_own),
        };
        report::figure(Measure::NextNs(position), nanos);
        total += nanos;
    }
    report::figure(Measure::NextMeanNs, total / TYPICAL.len() as f64);
    Ok(())
}

/// The same instants on every run, scattered over four years.
fn instants() -> Result<Vec<DateTime<Utc>>> {
    let first = Utc.with_ymd_and_hms(2026, 1, 1, 0, 0, 0).single().context("no such date")?;
    let mut random = fastrand::Rng::with_seed(1);
    Ok((0..INSTANTS).map(|_| first + TimeDelta::seconds(random.i64(0..1461 * 86_400))).collect())
}

fn is_near_shift(time: DateTime<Utc>, zone: &impl TimeZone) -> bool {
    let offset = |hours| (time + TimeDelta::hours(hours)).with_timezone(zone).offset().fix();
    offset(-2) != offset(2)
}

/// Nanoseconds a call, in the median pass over the instants.
fn time<T, R>(instants: &[T], next: impl Fn(&T) -> R) -> f64 {
    let mut passes = Vec::new();
    let start = Instant::now();
    while start.elapsed() < TIME_PER_EXPRESSION {
        let pass = Instant::now();
        for from in instants {
            black_box(next(black_box(from)));
        }
        passes.push(pass.elapsed());
    }
    passes.sort();
    passes[passes.len() / 2].as_secs_f64() * 1e9 / instants.len() as f64
}
