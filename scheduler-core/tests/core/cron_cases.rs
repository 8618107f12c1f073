//! Expressions with known answers.

use chrono::Datelike;
use scheduler_core::Dialect::{Quartz, Spring, Unix};
use scheduler_core::{Cron, Dialect, Zone};
use serde_json::json;

use crate::support::*;

fn check_rows(table: &str, count: usize) {
    let rows: Vec<_> = table.lines().skip(1).collect();
    assert_eq!(rows.len(), count);
    for row in rows {
        let fields: Vec<_> = row.split('\t').collect();
        let [dialect, expression, name, after, expected] = fields[..] else { panic!("{row}") };
        let parsed = Cron::parse_as(dialect.parse().unwrap(), expression);
        assert_eq!(parsed.is_err(), expected == "invalid", "{row}: {parsed:?}");
        let Ok(parsed) = parsed else { continue };
        assert_eq!(cron(&parsed.to_string()), parsed, "{row}");
        let found: Vec<_> = firings(&parsed.in_zone(zone(name)), at(after)).take(5).collect();
        let expected: Vec<_> = expected.split(',').filter(|it| *it != "never").map(at).collect();
        assert_eq!(found, expected, "{row}");
    }
}

#[test]
fn unix_reference_rows() {
    check_rows(include_str!("../data/unix.tsv"), 789);
}

#[test]
fn spring_reference_rows() {
    check_rows(include_str!("../data/spring.tsv"), 830);
}

#[test]
fn quartz_reference_rows() {
    check_rows(include_str!("../data/quartz.tsv"), 820);
}

#[test]
fn clock_change_reference_rows() {
    check_rows(include_str!("../data/dst.tsv"), 309);
}

/// The days on which a weekday field fires, in a week that starts on Sunday.
fn week(dialect: Dialect, field: &str) -> String {
    let seconds = if dialect == Unix { "" } else { "0 " };
    let cron = Cron::parse_as(dialect, &format!("{seconds}0 12 * * {field}")).unwrap();
    let days = firings(&cron, at("2027-01-03T00:00:00Z")).take_while(|day| day.day() < 10);
    shown(days, Zone::UTC, "%a")
}

fn next(expression: &str, name: &str, after: &str, count: usize, format: &str) -> String {
    let cron = cron(expression).in_zone(zone(name));
    shown(firings(&cron, at(after)).take(count), zone(name), format)
}

#[test]
fn zero_seven_and_sun_are_all_sunday() {
    for dialect in [Unix, Spring] {
        for field in ["0", "7", "SUN", "sun", "Sunday", "0,7", "7-0"] {
            assert_eq!(week(dialect, field), "Sun", "{dialect} {field}");
        }
    }
    assert_eq!(week(Quartz, "1"), "Sun");
    assert_eq!(week(Quartz, "7"), "Sat");
}

#[test]
fn weekday_ranges_and_steps_follow_the_dialect() {
    for (field, expected) in [
        ("*/2", ["Sun, Tue, Thu, Sat", "Sun, Mon, Wed, Fri", "Sun, Tue, Thu, Sat"]),
        ("SUN/4", ["Sun, Thu", "Sun", "Sun, Thu"]),
        ("MON/3", ["Sun, Mon, Thu", "Sun, Mon, Thu", "Mon, Thu"]),
        ("6-2/2", ["Mon, Sat", "Mon, Sat", "Sun, Fri"]),
        ("7-1", ["Sun, Mon", "Sun, Mon", "Sun, Sat"]),
        ("FRI-MON", ["Sun, Mon, Fri, Sat"; 3]),
        ("FRI-TUE/2", ["Sun, Tue, Fri"; 3]),
        ("SUN-WED/2", ["Sun, Tue"; 3]),
        ("SAT-SUN", ["Sun, Sat"; 3]),
        ("L", ["Sat"; 3]),
    ] {
        assert_eq!([Unix, Spring, Quartz].map(|dialect| week(dialect, field)), expected, "{field}");
    }
}

#[test]
fn special_days_stay_inside_their_month() {
    for (fields, expected) in [
        ("L * ?", "05-31, 06-30, 07-31"),
        ("L-30 * ?", "05-01, 07-01, 08-01"),
        ("1W * ?", "05-03, 06-01, 07-01"),
        ("31W * ?", "05-31, 07-30, 08-31"),
        ("LW 10 ?", "10-29, 10-31, 10-31"),
        ("L-2W * ?", "05-28, 06-28, 07-29"),
        ("? * FRIL,MON#1", "05-03, 05-28, 06-07"),
        ("? * SAT#5", "05-29, 07-31, 10-30"),
    ] {
        let found = next(&format!("0 0 12 {fields}"), "UTC", "2027-05-01T00:00:00Z", 3, "%m-%d");
        assert_eq!(found, expected, "{fields}");
    }
}

#[test]
fn the_rarest_dates_are_found() {
    let years = |expression| next(expression, "Asia/Tokyo", "2073-01-01T00:00:00Z", 2, "%Y");
    assert_eq!(years("0 0 0 29 2 MON"), "2112, 2140");
    assert_eq!(years("0 0 0 1 1 ? */100"), "2170");
    assert_eq!(years("59 59 23 31 12 ? 2199"), "2199");
    assert_eq!(years("0 0 0 30 2 ?"), "");
}

#[test]
fn a_step_of_59_seconds_fires_at_00_and_59() {
    let found = next("*/59 * * * * *", "UTC", "2027-01-01T00:00:00Z", 4, "%M:%S");
    assert_eq!(found, "00:59, 01:00, 01:59, 02:00");
}

#[test]
fn a_daily_job_keeps_its_local_time_through_both_clock_changes() {
    let found = next("0 0 10 * * *", "Europe/Berlin", "2027-01-01T00:00:00Z", 365, "%j %H:%M");
    let expected: Vec<_> = (1..=365).map(|day| format!("{day:03} 10:00")).collect();
    assert_eq!(found, expected.join(", "));
}

#[test]
fn a_job_inside_the_spring_gap_runs_once_at_its_end() {
    let found = next("0 30 2 * * *", "Europe/Zurich", "2022-03-26T00:00:00Z", 3, "%d %H:%M");
    assert_eq!(found, "26 02:30, 27 03:00, 28 02:30");
}

#[test]
fn a_minutely_job_has_no_hole_in_the_repeated_hour() {
    let start = at("2017-10-28T23:00:00Z");
    let minutely = cron("* * * * *").in_zone(zone("Europe/Helsinki"));
    assert!(firings(&minutely, start).take(300).eq((1..=300).map(|n| start + MINUTE * n)));
}

#[test]
fn a_daily_job_in_the_repeated_hour_runs_once() {
    let found = next("30 3 * * *", "Europe/Helsinki", "2017-10-28T12:00:00Z", 2, "%d %H:%M%z");
    assert_eq!(found, "29 03:30+0300, 30 03:30+0200");
}

#[test]
fn the_last_match_of_all_comes_twice_in_a_repeated_hour() {
    let found = next("0 */30 2 26 10 ? 2025", "Europe/Berlin", "2025-01-01T00:00:00Z", 9, "%R%z");
    assert_eq!(found, "02:00+0200, 02:30+0200, 02:00+0100, 02:30+0100");
}

#[test]
fn shorthands_mean_the_same_in_every_dialect() {
    for (name, fields) in [
        ("@yearly", "0 0 1 JAN *"),
        ("@Annually", "0 0 1 JAN *"),
        ("@monthly", "0 0 1 * *"),
        (" @WEEKLY\t", "0 0 * * SUN"),
        ("@daily", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@hourly", "0 * * * *"),
    ] {
        for dialect in [Unix, Spring, Quartz] {
            assert_eq!(Cron::parse_as(dialect, name), Ok(cron(fields)));
        }
    }
}

#[test]
fn serde_reads_a_bare_string_or_a_map() {
    let read = serde_json::from_value::<Cron>;
    assert_eq!(read(json!("0 9 * * MON")).unwrap(), cron("0 9 * * MON"));
    let map = json!({"expression": "0 0 9 ? * 2", "dialect": "Quartz", "zone": "asia/tokyo"});
    assert_eq!(read(map).unwrap(), cron("0 9 * * MON").in_zone(zone("Asia/Tokyo")));
    assert!(read(json!("0 25 * * *")).unwrap_err().to_string().contains("`25` in the hour field"));
}

#[test]
fn serde_refuses_a_misspelt_key() {
    let map = json!({"expression": "0 9 * * *", "timezone": "Asia/Tokyo"});
    assert!(serde_json::from_value::<Cron>(map).unwrap_err().to_string().contains("`zone`"));
}

#[test]
fn next_after_does_not_allocate() {
    let start = at("2025-03-29T00:00:00Z");
    for expression in ["* * * * * *", "30 2 * * *", "0 0 9 LW * ? 2030/7", "0 0 30 2 *"] {
        for name in ["UTC", "Europe/Berlin"] {
            let cron = cron(expression).in_zone(zone(name));
            let counted = allocation_counter::measure(|| {
                std::hint::black_box(firings(&cron, start).take(400).last());
            });
            assert_eq!(counted.count_total, 0, "{cron:?}");
        }
    }
}
