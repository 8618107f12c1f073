//! Fixed rates that count from an anchor.

use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Misfire, Trigger};

use super::HOUR;
use super::config::read;
use crate::rig::*;

const DAY: f64 = 24.0 * HOUR;
const AUCKLAND: &str = "Pacific/Auckland";

/// Every second Monday at 08:00. Auckland's clocks go back on 4 April.
fn fortnightly() -> Trigger {
    read(json!({"fixed_rate": "14d", "anchor": "2027-01-04 08:00", "zone": AUCKLAND}))
}

#[apply(everywhere)]
async fn an_hourly_rate_counts_from_an_anchor_in_the_past() {
    let rig = Rig::new().await;
    let trigger = read(json!({"fixed_rate": "1h", "anchor": "2027-01-03 16:44"}));
    rig.put(rig.quick("a").trigger(trigger)).await;
    rig.until(3.0 * HOUR).await;
    assert_eq!(rig.starts("a"), [2640.0, HOUR + 2640.0, 2.0 * HOUR + 2640.0]);
}

#[apply(everywhere)]
async fn every_second_monday_keeps_its_week_and_its_local_time() {
    let rig = Rig::with("2027-03-20T00:00:00Z", |builder| builder).await;
    rig.put(rig.quick("a").trigger(fortnightly())).await;
    rig.until(40.0 * DAY).await;
    assert_eq!(
        rig.local_starts("a", AUCKLAND, "%a %F %T %:z"),
        [
            "Mon 2027-03-29 08:00:00 +13:00",
            "Mon 2027-04-12 08:00:00 +12:00",
            "Mon 2027-04-26 08:00:00 +12:00"
        ]
    );
}

#[apply(everywhere)]
async fn a_restart_in_the_week_between_keeps_the_right_week() {
    let job = || lasting("a", 0.0).trigger(fortnightly());
    let first = Rig::with("2027-03-20T00:00:00Z", |builder| builder.job(job())).await;
    first.until(12.0 * DAY).await;
    first.shutdown().await;
    first.until(13.0 * DAY).await;
    let second = first.another(|store| store, |builder| builder.job(job())).await;
    second.until(30.0 * DAY).await;
    assert_eq!(
        second.local_starts("a", AUCKLAND, "%F %R"),
        ["2027-03-29 08:00", "2027-04-12 08:00"]
    );
}

#[apply(everywhere)]
async fn whole_days_follow_the_schedulers_zone_by_default() {
    let rig =
        Rig::with("2027-04-02T00:00:00Z", |builder| builder.zone(AUCKLAND.parse().unwrap())).await;
    rig.put(rig.quick("a").trigger(rate(DAY).anchor(time("2027-01-04T08:00:00+13:00")))).await;
    rig.until(2.0 * DAY).await;
    assert_eq!(rig.starts("a"), [19.0 * HOUR, 44.0 * HOUR]);
}

#[apply(everywhere)]
async fn an_anchored_rate_keeps_its_slots_through_a_pause_and_a_replacement() {
    let rig = Rig::new().await;
    let trigger = || rate(10.0).anchor(wall(3.0));
    rig.put(rig.quick("a").trigger(trigger())).await;
    rig.until(15.0).await;
    rig.pause("a").await.unwrap();
    rig.until(47.0).await;
    rig.resume("a").await.unwrap();
    rig.until(55.0).await;
    rig.replace(rig.quick("a").trigger(trigger().max_runs(1))).await.unwrap();
    rig.until(100.0).await;
    assert_eq!(rig.starts("a"), [3.0, 13.0, 53.0, 63.0]);
    assert_eq!(rig.info("a").await.stats().misfired(), 0);
}

#[apply(on_stores)]
async fn anchored_slots_that_pass_while_no_node_is_up_are_misfires() {
    let mornings = || rate(HOUR).anchor(wall(600.0)).window("00:00-03:00".parse().unwrap());
    let start = |builder: scheduler_runtime::SchedulerBuilder| {
        builder.job(lasting("daily", 0.0).trigger(rate(DAY).anchor(wall(HOUR)))).job(
            lasting("mornings", 0.0).trigger(mornings()).misfire(Misfire::CatchUp).max_catch_up(2),
        )
    };
    let first = Rig::with(MIDNIGHT, start).await;
    first.shutdown().await;
    first.until(2.5 * DAY).await;
    let second = first.another(|store| store, start).await;
    second.until(2.9 * DAY).await;
    assert_eq!(second.slots("daily"), [2.0 * DAY + HOUR]);
    assert_eq!(second.info("daily").await.stats().misfired(), 2);
    assert_eq!(second.slots("mornings"), [49.0 * HOUR + 600.0, 50.0 * HOUR + 600.0]);
    assert_eq!(second.info("mornings").await.stats().misfired(), 7);
}

#[tokio::test(start_paused = true)]
async fn an_anchored_rate_follows_a_step_of_the_wall_clock() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(HOUR).anchor(wall(0.0)))).await;
    rig.until(5.0).await;
    rig.clock.step(TimeDelta::minutes(10));
    rig.until(1.5 * HOUR).await;
    assert_eq!([rig.starts("a"), rig.slots("a")], [[0.0, HOUR - 600.0], [0.0, HOUR]]);
}
