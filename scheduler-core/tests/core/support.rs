use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use scheduler_core::{Cron, Zone};

pub type Instant = DateTime<Utc>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// The same cases on every run. `PROPTEST_CASES` asks for more.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn at(text: &str) -> Instant {
    text.parse().unwrap()
}

pub fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

pub fn cron(expression: &str) -> Cron {
    expression.parse().unwrap()
}

pub fn firings(cron: &Cron, after: Instant) -> impl Iterator<Item = Instant> {
    std::iter::successors(cron.next_after(after), |last| cron.next_after(*last))
}

/// Instants as a clock in `zone` shows them, joined by commas.
pub fn shown(instants: impl IntoIterator<Item = Instant>, zone: Zone, format: &str) -> String {
    let show = |instant| zone.local_time(instant).format(format).to_string();
    instants.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// The wall clock according to chrono-tz alone.
pub fn wall(instant: Instant, tz: Tz) -> NaiveDateTime {
    instant.with_timezone(&tz).naive_local()
}

/// Changes of half an hour, an hour, two hours and a day, some of them at midnight.
const CLOCK_CHANGES: [(Tz, &str); 20] = [
    (Tz::Europe__Berlin, "2025-03-30T01:00:00Z"),
    (Tz::Europe__Berlin, "2025-10-26T01:00:00Z"),
    (Tz::America__New_York, "2024-03-10T07:00:00Z"),
    (Tz::America__New_York, "2024-11-03T06:00:00Z"),
    (Tz::Australia__Lord_Howe, "2024-04-06T15:00:00Z"),
    (Tz::Australia__Lord_Howe, "2024-10-05T15:30:00Z"),
    (Tz::America__Havana, "2024-03-10T05:00:00Z"),
    (Tz::America__Havana, "2024-11-03T05:00:00Z"),
    (Tz::America__Santiago, "2024-04-07T03:00:00Z"),
    (Tz::America__Santiago, "2024-09-08T04:00:00Z"),
    (Tz::Antarctica__Troll, "2024-03-31T01:00:00Z"),
    (Tz::Antarctica__Troll, "2024-10-27T01:00:00Z"),
    (Tz::Pacific__Chatham, "2024-04-06T14:00:00Z"),
    (Tz::Pacific__Chatham, "2024-09-28T14:00:00Z"),
    (Tz::America__St_Johns, "2010-03-14T03:31:00Z"),
    (Tz::America__St_Johns, "2010-11-07T02:31:00Z"),
    (Tz::Pacific__Apia, "2011-12-30T10:00:00Z"),
    (Tz::Pacific__Kiritimati, "1994-12-31T10:00:00Z"),
    (Tz::Asia__Kathmandu, "1985-12-31T18:30:00Z"),
    (Tz::Antarctica__Vostok, "1994-01-31T17:00:00Z"),
];

/// A zone, and a whole minute shortly before or after one of its clock changes.
pub fn near_a_clock_change() -> impl Strategy<Value = (Tz, Instant)> {
    let minutes = prop_oneof![-150..150_i64, -3000..0_i64];
    (select(&CLOCK_CHANGES[..]), minutes)
        .prop_map(|((tz, change), minutes)| (tz, at(change) + TimeDelta::minutes(minutes)))
}

#[test]
fn the_listed_clock_changes_are_real() {
    for (tz, change) in CLOCK_CHANGES {
        let step = wall(at(change), tz) - wall(at(change) - SECOND, tz);
        assert_ne!(step, TimeDelta::seconds(1), "{tz} {change}");
    }
}
