//! The slots of a fixed rate that counts from an anchor.

use std::time::Duration;

use chrono::TimeDelta;
use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::internal::{Storable, StoredTrigger};
use scheduler_core::{Calendar, Days, Trigger, Zone};
use serde_json::json;

use crate::support::*;

fn every(period: Duration, anchor: &str) -> Trigger {
    Trigger::fixed_rate(period).anchor(at(anchor))
}

/// The first three slots, on Berlin's clock.
fn in_berlin(trigger: Trigger, now: &str) -> String {
    let berlin = zone("Europe/Berlin");
    shown(trigger.zone(berlin).preview(at(now), 3).unwrap(), berlin, "%m-%d %R%:::z")
}

#[test]
fn the_first_slot_is_the_next_that_every_setting_allows() {
    let hourly = || every(HOUR, "2027-01-03T16:44:00Z");
    let first =
        |trigger: Trigger, now| shown(trigger.preview(at(now), 1).unwrap(), Zone::UTC, "%d %R");
    let now = "2027-01-04T00:00:00Z";
    assert_eq!(first(hourly(), now), "04 00:44");
    assert_eq!(first(hourly(), "2027-01-01T00:00:00Z"), "03 16:44");
    assert_eq!(first(hourly(), "2027-01-03T16:44:00Z"), "03 16:44");
    assert_eq!(first(hourly(), "2027-01-04T00:44:00Z"), "04 01:44");
    assert_eq!(first(hourly().initial_delay(MINUTE * 44), now), "04 00:44");
    assert_eq!(first(hourly().initial_delay(MINUTE * 45), now), "04 01:44");
    assert_eq!(first(hourly().start(at("2027-01-05T09:00:00Z")), now), "05 09:44");
    assert_eq!(first(hourly().start(at("2027-01-05T09:44:00Z")), now), "05 09:44");
    assert_eq!(first(hourly().anchor(at("2020-01-01T00:10:00Z")), now), "04 00:10");

    let ending = hourly().end(at("2027-01-04T01:44:00Z"));
    assert_eq!(ending.preview(at(now), 9).unwrap().len(), 2);
    assert!(hourly().end(at("2027-01-04T00:43:00Z")).validate(at(now)).unwrap_err().is_expired());
}

#[test]
fn whole_days_keep_their_local_time_through_gaps_and_repeats() {
    let nightly = || every(DAY, "2027-01-01T02:30:00+01:00");
    let (spring, autumn) = ("2027-03-27T00:00:00Z", "2027-10-30T00:00:00Z");
    assert_eq!(in_berlin(nightly(), spring), "03-27 02:30+01, 03-28 03:00+02, 03-29 02:30+02");
    assert_eq!(in_berlin(nightly(), autumn), "10-30 02:30+02, 10-31 02:30+02, 11-01 02:30+01");

    let second_pass = every(DAY, "2027-10-31T02:30:00+01:00");
    assert_eq!(in_berlin(second_pass, autumn), "10-31 02:30+01, 11-01 02:30+01, 11-02 02:30+01");
}

#[test]
fn other_periods_are_real_time() {
    let trigger = every(HOUR * 12, "2027-01-01T08:00:00+01:00");
    assert_eq!(
        in_berlin(trigger, "2027-03-27T12:00:00Z"),
        "03-27 20:00+01, 03-28 09:00+02, 03-28 21:00+02"
    );
}

#[test]
fn windows_days_and_calendars_leave_slots_out_and_move_none() {
    let friday = "2027-01-08T12:00:00Z";
    let office = every(HOUR * 4, "2027-01-01T02:44:00+01:00")
        .window("09:00-14:44".parse().unwrap())
        .days(Days::WEEKDAYS);
    assert_eq!(in_berlin(office, friday), "01-08 14:44+01, 01-11 10:44+01, 01-11 14:44+01");

    let holiday = Calendar::new().exclude_yearly(1, 18);
    let fortnightly = || every(DAY * 14, "2027-01-04T08:00:00+01:00");
    assert_eq!(
        in_berlin(fortnightly().calendar(holiday), friday),
        "02-01 08:00+01, 02-15 08:00+01, 03-01 08:00+01"
    );
    let error = fortnightly().days(Days::WEEKEND).validate(at(friday)).unwrap_err();
    assert!(error.to_string().contains("move its `anchor`") && !error.is_expired(), "{error}");
}

#[test]
fn an_anchor_is_refused_where_it_means_nothing() {
    let now = at("2027-01-01T00:00:00Z");
    let refusal = |trigger: Trigger| trigger.validate(now).unwrap_err().to_string();
    for trigger in [
        Trigger::cron(cron("@daily")),
        Trigger::fixed_delay(HOUR),
        Trigger::at(now),
        Trigger::after(HOUR),
    ] {
        assert!(refusal(trigger.anchor(now)).contains("`anchor` goes with a fixed rate only"));
    }
    assert!(refusal(Trigger::fixed_rate(Duration::ZERO).anchor(now)).contains("at least 1 ms"));
    assert!(refusal(Trigger::fixed_rate(HOUR).anchor(Instant::MIN_UTC)).contains("0 to 9999"));
}

#[test]
fn an_anchor_at_a_time_that_the_clock_skips_is_refused() {
    for (anchor, zone) in
        [("2027-03-28 02:30", "Europe/Berlin"), ("2024-09-08", "America/Santiago")]
    {
        let config = json!({"fixed_rate": "7d", "anchor": anchor, "zone": zone});
        let error = serde_json::from_value::<Trigger>(config).unwrap_err().to_string();
        assert!(error.contains(&format!("doesn't exist in {zone}")), "{error}");
    }
}

#[test]
fn an_anchor_is_described_written_and_stored() {
    let unpinned = every(DAY * 14, "2027-01-04T08:00:00+13:00").initial_delay(SECOND);
    let trigger = unpinned.pinned_to(zone("Pacific/Auckland"));
    assert_eq!(
        trigger.in_words(),
        "Every 14 days, counted from Monday 2027-01-04 08:00, first after 1 second (Pacific/Auckland)"
    );
    let config = json!({
        "fixed_rate": "14d",
        "initial_delay": "1s",
        "anchor": "2027-01-03T19:00:00Z",
        "zone": "Pacific/Auckland",
    });
    assert_eq!(json!(trigger), config);
    assert_eq!(serde_json::from_value::<Trigger>(config).unwrap(), trigger);

    let stored = r#"{"schedule":{"anchored_rate":{"period":1209600000000,"initial_delay":1000000,"anchor":1799002800000000}},"zone":"Pacific/Auckland"}"#;
    assert_eq!(serde_json::to_string(&StoredTrigger::from(&trigger)).unwrap(), stored);
    assert_eq!(serde_json::from_str::<StoredTrigger>(stored).unwrap().read(&[]).unwrap(), trigger);
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Cron has a model of its own, and the same rule for clock changes.
    #[test]
    fn a_daily_anchor_agrees_with_cron(
        (tz, now) in near_a_clock_change(),
        minutes in prop_oneof![-90..90_i64, 0..1440_i64],
        days_before in select(&[20, 200, 2000][..]),
    ) {
        let time = wall(now, tz) + TimeDelta::minutes(minutes);
        let anchor = (time - TimeDelta::days(days_before)).and_local_timezone(tz).earliest();
        prop_assume!(anchor.is_some());
        let daily = Trigger::fixed_rate(DAY).anchor(anchor.unwrap().to_utc());
        let same = Trigger::cron(cron(&time.format("%M %H * * *").to_string()));
        let slots = |trigger: Trigger| trigger.zone(zone(tz.name())).preview(now, 5).unwrap();
        prop_assert_eq!(slots(daily), slots(same));
    }
}
