//! What the crate relies on in the time zone data.

use chrono::{Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::support::*;

#[test]
fn clock_changes_are_known_through_2099() {
    let noon = cron("0 12 1 7 *").in_zone(zone("Europe/Berlin"));
    let found: Vec<_> = firings(&noon, at("2099-01-01T00:00:00Z")).take(2).collect();
    assert_eq!(found, [at("2099-07-01T12:00:00+02:00"), at("2100-07-01T12:00:00+01:00")]);
}

#[test]
#[ignore = "slow; run it with --release after updating chrono-tz"]
fn clock_changes_since_1970_are_more_than_two_days_apart() {
    let (start, end) = (at("1970-01-01T00:00:00Z"), at("2100-01-01T00:00:00Z"));
    let offset = |tz: Tz, at: Instant| tz.offset_from_utc_datetime(&at.naive_utc()).fix();
    let step = HOUR * 6;
    for tz in TZ_VARIANTS {
        let (mut instant, mut current, mut changed) = (start, offset(tz, start), None);
        while instant < end {
            instant += step;
            if std::mem::replace(&mut current, offset(tz, instant)) != current {
                assert!(changed.is_none_or(|it| it + DAY * 2 + step < instant), "{tz} {instant}");
                changed = Some(instant);
            }
        }
    }
}
