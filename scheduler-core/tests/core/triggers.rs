//! Previews and validation, by example.

use std::time::Duration;

use chrono::DurationRound;
use chrono::TimeDelta;
use scheduler_core::{Calendar, Days, Trigger, TriggerContext};

use crate::support::*;

/// A Friday.
const NOW: &str = "2027-01-01T00:00:00Z";

fn preview(trigger: Trigger, name: &str, now: &str, count: usize, format: &str) -> String {
    shown(trigger.zone(zone(name)).preview(at(now), count).unwrap(), zone(name), format)
}

fn next(trigger: Trigger, count: usize) -> String {
    preview(trigger, "UTC", NOW, count, "%a %R")
}

fn refusal(trigger: &Trigger) -> (String, bool) {
    let error = trigger.validate(at(NOW)).unwrap_err();
    (error.to_string(), error.is_expired())
}

fn rate(period: Duration, window: &str) -> Trigger {
    Trigger::fixed_rate(period).window(window.parse().unwrap())
}

fn hourly() -> Trigger {
    Trigger::cron(cron("@hourly"))
}

#[test]
fn each_kind_has_its_first_slot() {
    assert_eq!(next(hourly(), 2), "Fri 01:00, Fri 02:00");
    assert_eq!(next(Trigger::new(cron("@hourly")), 2), "Fri 01:00, Fri 02:00");
    assert_eq!(next(Trigger::fixed_rate(HOUR), 2), "Fri 00:00, Fri 01:00");
    assert_eq!(next(Trigger::fixed_delay(HOUR).initial_delay(MINUTE), 2), "Fri 00:01, Fri 01:01");
    assert_eq!(next(Trigger::after(HOUR), 2), "Fri 01:00");
    assert_eq!(next(Trigger::at(at(NOW) - HOUR), 2), "Thu 23:00");
}

#[test]
fn a_window_includes_both_ends_and_restarts_each_day() {
    assert_eq!(next(rate(HOUR * 4, "9-17"), 4), "Fri 09:00, Fri 13:00, Fri 17:00, Sat 09:00");
    assert_eq!(next(rate(HOUR * 5, "9-17"), 3), "Fri 09:00, Fri 14:00, Sat 09:00");
    assert_eq!(next(rate(HOUR * 36, "9-17"), 3), "Fri 09:00, Sun 09:00, Tue 09:00");
}

#[test]
fn a_window_across_midnight_belongs_to_the_day_it_opens() {
    let on = |day: &str| next(rate(HOUR * 3, "22:00-02:00").days(day.parse().unwrap()), 3);
    assert_eq!(on("FRI"), "Fri 22:00, Sat 01:00, Fri 22:00");
    assert_eq!(on("THU"), "Fri 00:00, Thu 22:00, Fri 01:00");
}

#[test]
fn days_without_a_window_last_all_day() {
    let trigger = Trigger::fixed_rate(HOUR * 12).days(Days::WEEKDAYS);
    assert_eq!(next(trigger, 3), "Fri 00:00, Fri 12:00, Mon 00:00");
}

#[test]
fn a_window_follows_both_clock_changes() {
    let (spring, autumn) = ("2025-03-29T20:00:00Z", "2025-10-25T20:00:00Z");
    for (window, now, expected) in [
        ("01:00-04:00", spring, "30 01:00, 30 03:00, 30 04:00, 31 01:00"),
        ("02:30-04:00", spring, "30 03:00, 30 04:00, 31 02:30, 31 03:30"),
        ("01:00-02:30", spring, "30 01:00, 31 01:00, 31 02:00, 01 01:00"),
        ("02:10-02:50", spring, "30 03:00, 31 02:10, 01 02:10, 02 02:10"),
        ("01:00-03:00", autumn, "26 01:00, 26 02:00, 26 02:00, 26 03:00"),
        ("01:00-02:30", autumn, "26 01:00, 26 02:00, 27 01:00, 27 02:00"),
        ("01:00-02:59:59", autumn, "26 01:00, 26 02:00, 27 01:00, 27 02:00"),
    ] {
        let found = preview(rate(HOUR, window), "Europe/Berlin", now, 4, "%d %R");
        assert_eq!(found, expected, "{window}");
    }
}

#[test]
fn the_day_after_a_skipped_date_keeps_its_window() {
    let trigger = rate(HOUR * 4, "00:00-05:00");
    let found = preview(trigger, "Pacific/Apia", "2011-12-29T12:00:00-10:00", 3, "%d %R");
    assert_eq!(found, "31 00:00, 31 04:00, 01 00:00");
}

#[test]
fn a_lifetime_includes_both_ends() {
    let (start, end) = (at(NOW) + HOUR * 2, at(NOW) + HOUR * 4);
    for trigger in [hourly(), Trigger::fixed_rate(HOUR), Trigger::fixed_delay(HOUR)] {
        let trigger = trigger.start(start).end(end);
        assert_eq!(next(trigger.clone(), 9), "Fri 02:00, Fri 03:00, Fri 04:00");
        assert_eq!(next(trigger.max_runs(2), 9), "Fri 02:00, Fri 03:00");
    }
}

#[test]
fn nanoseconds_in_a_lifetime_add_no_slot_and_lose_none() {
    assert_eq!(next(hourly().end(at("2027-01-01T01:59:59.999999999Z")), 9), "Fri 01:00");
    let start = at("2027-01-01T01:00:00.123456789Z");
    let trigger = Trigger::fixed_rate(HOUR).start(start).end(start + HOUR);
    assert_eq!(next(trigger, 9), "Fri 01:00, Fri 02:00");
}

#[test]
fn calendars_of_every_kind_stack() {
    let calendars = [
        Calendar::new().exclude_yearly(1, 1),
        Calendar::new().exclude_days(Days::WEEKEND),
        Calendar::new().exclude_dates(["2027-01-04".parse().unwrap()]),
        Calendar::new().exclude_hours("22:00-06:00".parse().unwrap()),
        Calendar::new().exclude_cron(cron("* 7-9 * * TUE")),
    ];
    let mut trigger = hourly().zone(zone("Asia/Tokyo"));
    let firsts = calendars.map(|calendar| {
        trigger = trigger.clone().calendar(calendar);
        preview(trigger.clone(), "Asia/Tokyo", NOW, 1, "%a %R")
    });
    assert_eq!(firsts, ["Sat 00:00", "Mon 00:00", "Tue 00:00", "Tue 07:00", "Tue 10:00"]);
}

#[test]
fn five_fields_exclude_a_minute_and_six_a_second() {
    let [minute, second] = ["0 * * * *", "0 0 * * * *"].map(|pattern| {
        Trigger::fixed_rate(SECOND).calendar(Calendar::new().exclude_cron(cron(pattern)))
    });
    assert_eq!(minute.preview(at(NOW), 1), Ok(vec![at(NOW) + MINUTE]));
    assert_eq!(second.preview(at(NOW), 1), Ok(vec![at(NOW) + SECOND]));
    assert_ne!(minute, second);
}

#[test]
fn a_calendar_that_excludes_everything_ends_the_search() {
    let halves = Calendar::new()
        .exclude_hours("00:00-12:00".parse().unwrap())
        .exclude_hours("12:00-24:00".parse().unwrap());
    let every_second = |context: &TriggerContext| Some(context.now() + SECOND);
    for (trigger, calendar) in [
        (hourly(), Calendar::new().exclude_days(Days::ALL)),
        (hourly(), Calendar::new().exclude_cron(cron("* * * * *"))),
        (Trigger::fixed_rate(SECOND / 1000), halves),
        (rate(HOUR, "9-17").days(Days::WEEKEND), Calendar::new().exclude_days(Days::WEEKEND)),
        (Trigger::fixed_rate(SECOND * 2), Calendar::new().exclude_cron(cron("*/2 * * * * *"))),
        (Trigger::new(every_second), Calendar::new().exclude_days(Days::ALL)),
    ] {
        let (message, is_expired) = refusal(&trigger.calendar(calendar));
        assert!(message.contains("exclude every firing") && !is_expired, "{message}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let now = at(NOW);
    for (trigger, cause) in [
        (Trigger::fixed_rate(Duration::ZERO), "`fixed_rate` must be at least 1 ms"),
        (Trigger::fixed_delay(Duration::MAX), "`fixed_delay` must be at most 100 years"),
        (Trigger::cron(cron("0 0 30 2 *")), "`0 0 30 2 *` can never match"),
        (hourly().initial_delay(HOUR), "`initial_delay` goes with"),
        (hourly().days(Days::WEEKEND), "`window` and `days` go with"),
        (Trigger::fixed_rate(HOUR).days([].into_iter().collect()), "names no day"),
        (hourly().start(now + DAY).end(now + HOUR), "is before `start`"),
        (hourly().max_runs(0), "`max_runs`"),
        (hourly().jitter(Duration::MAX), "`jitter`"),
        (hourly().id(""), "blank"),
        (hourly().calendar(Calendar::new().exclude_yearly(2, 30)), "day 30 of month 2"),
    ] {
        let (message, is_expired) = refusal(&trigger);
        assert!(message.contains(cause) && !is_expired, "{message}");
    }
    assert!(hourly().preview(now, 10_001).unwrap_err().to_string().contains("10000"));
}

#[test]
fn a_trigger_that_has_had_its_time_is_expired() {
    for (trigger, cause) in [
        (hourly().end(at(NOW) - DAY), "ended at 2026-12-31"),
        (hourly().end(at(NOW) + MINUTE), "no firing left"),
        (Trigger::cron(cron("0 0 0 * * ? 2020")), "no firing left"),
        (Trigger::new(|_: &TriggerContext| None), "no firing left"),
    ] {
        let (message, is_expired) = refusal(&trigger);
        assert!(message.contains(cause) && is_expired, "{message}");
    }
}

#[test]
fn a_custom_schedule_obeys_lifetime_and_calendars() {
    let rested = Trigger::new(|context: &TriggerContext| {
        Some(context.last_ended_at().map_or(context.now(), |ended| ended + DAY))
    });
    let trigger = rested.calendar(Calendar::new().exclude_days(Days::WEEKEND));
    assert_eq!(next(trigger.end(at(NOW) + DAY * 4), 9), "Fri 00:00, Mon 00:00, Tue 00:00");
}

#[test]
fn a_custom_schedule_begins_exactly_at_its_start() {
    let start = at(NOW) + DAY;
    let first = |trigger: Trigger| trigger.start(start).preview(at(NOW), 1).unwrap()[0];
    assert_eq!(first(Trigger::new(|it: &TriggerContext| Some(it.now()))), start);
    assert_eq!(first(Trigger::new(|it: &TriggerContext| Some(it.now() + HOUR))), start + HOUR);
    let on_the_hour =
        |it: &TriggerContext| Some(it.now().duration_trunc(TimeDelta::hours(1)).ok()? + HOUR);
    assert_eq!(first(Trigger::new(on_the_hour)), start);
}

#[test]
fn a_custom_schedule_that_stalls_or_panics_is_an_error() {
    let stuck = Trigger::new(|_: &TriggerContext| Some(at(NOW)));
    assert!(stuck.preview(at(NOW), 2).unwrap_err().to_string().contains("not after its last slot"));
    let broken = Trigger::new(|_: &TriggerContext| panic!("no moon"));
    assert_eq!(refusal(&broken).0, "the schedule panicked: no moon");
}

#[test]
fn custom_schedules_are_equal_only_when_known_to_be() {
    let every = |period| Trigger::new(move |it: &TriggerContext| Some(it.now() + period));
    let trigger: Trigger = every(HOUR);
    assert_eq!(trigger, trigger.clone());
    assert_ne!(trigger, every(DAY));
    let stateless = || Trigger::new(|it: &TriggerContext| Some(it.now() + HOUR));
    assert_eq!(stateless(), stateless());
}
