//! Replacing a job while one of its slots waits out its jitter.

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Calendar, Event, Job, Misfire, SkipReason, Trigger};

use super::HOUR;
use crate::rig::*;

/// The slot of `job` at `HOUR` has come by then, and its run hasn't.
const WAITING: f64 = HOUR + 5.0;

fn job(trigger: Trigger) -> Job {
    lasting("a", 0.0).trigger(trigger).misfire(Misfire::Skip).misfire_grace(secs(1.0))
}

fn hourly() -> Trigger {
    cron("0 * * * *")
}

/// Gives `old` ten minutes of jitter, and replaces it with `new` while its slot at `HOUR` waits.
async fn replacing(old: Trigger, new: Trigger) -> Rig {
    let rig = Rig::new().await;
    rig.put(job(old.jitter(secs(600.0)))).await;
    rig.until(WAITING).await;
    assert_eq!(rig.starts("a"), [0.0; 0]);
    rig.replace(job(new)).await.unwrap();
    rig
}

#[apply(everywhere)]
async fn a_waiting_slot_runs_once_when_the_jitter_changes() {
    let kinds = [
        (hourly(), vec![HOUR, 2.0 * HOUR]),
        (hourly().end(wall(HOUR)), vec![HOUR]),
        (rate(HOUR).initial_delay(secs(HOUR)), vec![HOUR, 2.0 * HOUR]),
        (delay(2.0 * HOUR).initial_delay(secs(HOUR)), vec![HOUR]),
        (Trigger::at(wall(HOUR)), vec![HOUR]),
        (once(HOUR), vec![HOUR]),
    ];
    for (trigger, slots) in kinds {
        for jitter in [0.0, 2.0, 300.0, 1500.0] {
            let rig = replacing(trigger.clone(), trigger.clone().jitter(secs(jitter))).await;
            let announced = rig.info("a").await.next_time();
            rig.until(2.9 * HOUR).await;
            assert_eq!(rig.slots("a"), slots, "{trigger}, {jitter}");
            let start = rig.starts("a")[0];
            assert!((WAITING..=WAITING.max(HOUR + jitter)).contains(&start), "{trigger}, {jitter}");
            assert!(start == WAITING || announced == Some(wall(start)));
            assert_eq!(rig.skips(), []);
            rig.shutdown().await;
        }
    }
}

#[apply(everywhere)]
async fn adding_jitter_neither_repeats_a_slot_nor_restarts_a_count() {
    let rig = Rig::new().await;
    let triggers = [("rate", rate(100.0).max_runs(3)), ("at", Trigger::at(wall(1.0)))];
    for (id, trigger) in triggers.clone() {
        rig.put(rig.quick(id).trigger(trigger).trigger(once(HOUR))).await;
    }
    rig.until(5.0).await;
    for (id, trigger) in triggers {
        let job = rig.quick(id).trigger(trigger.jitter(secs(50.0))).trigger(once(HOUR));
        rig.replace(job).await.unwrap();
    }
    rig.until(1000.0).await;
    assert_eq!([rig.slots("rate"), rig.slots("at")], [vec![0.0, 100.0, 200.0], vec![1.0]]);
    assert!(rig.starts("rate")[1] > 100.0);
}

#[apply(everywhere)]
async fn a_waiting_slot_runs_once_if_the_changed_trigger_has_it_too() {
    let sundays = Calendar::new().exclude_days("SUN".parse().unwrap());
    let every_hour = || rate(HOUR).initial_delay(secs(HOUR));
    for (old, new) in [
        (hourly(), hourly().data(json!({"rows": 1}))),
        (hourly(), hourly().id("renamed").max_runs(5).jitter(secs(600.0))),
        (hourly(), hourly().calendar(sundays).end(wall(9.0 * HOUR))),
        (hourly(), cron("0 1-5 * * *").jitter(secs(60.0))),
        (every_hour(), every_hour().data(json!({"rows": 1}))),
    ] {
        let rig = replacing(old, new.clone()).await;
        rig.until(2.9 * HOUR).await;
        assert_eq!((rig.slots("a"), rig.skips()), (vec![HOUR, 2.0 * HOUR], vec![]), "{new:?}");
        rig.shutdown().await;
    }
}

#[apply(everywhere)]
async fn a_waiting_slot_that_the_changed_trigger_lacks_is_reported_as_skipped() {
    let night = Calendar::new().exclude_hours("00:30-01:30".parse().unwrap());
    for new in [cron("0 2 * * *"), hourly().start(wall(1.5 * HOUR)), hourly().calendar(night)] {
        let rig = replacing(hourly(), new).await;
        rig.until(2.9 * HOUR).await;
        assert_eq!(rig.slots("a"), [2.0 * HOUR]);
        assert_eq!(rig.skips(), [(HOUR, SkipReason::Removed)]);
        rig.shutdown().await;
    }
}

#[apply(everywhere)]
async fn a_new_trigger_does_not_take_the_waiting_slot_of_an_unchanged_one() {
    let rig = Rig::new().await;
    let slow = || hourly().jitter(secs(600.0)).id("slow");
    rig.put(job(slow())).await;
    rig.until(WAITING).await;
    let due = rig.info("a").await.next_time();
    rig.replace(job(hourly().id("prompt")).trigger(slow())).await.unwrap();
    rig.until(1.9 * HOUR).await;
    assert_eq!(Vec::from_iter(rig.starts("a").into_iter().map(wall)), Vec::from_iter(due));
    let is_prompts = |event: &Event| matches!(event, Event::Started { run, .. } if run.trigger_id() == Some("prompt"));
    assert!(!rig.drain().iter().any(is_prompts));
}

#[apply(on_stores)]
async fn a_waiting_slot_runs_once_when_a_declared_job_is_deployed_with_another_jitter() {
    let old = Rig::declaring(job(hourly().jitter(secs(600.0)))).await;
    old.until(WAITING).await;
    old.shutdown().await;
    let new = old.another(|store| store, |builder| builder.job(job(hourly()))).await;
    new.until(2.9 * HOUR).await;
    assert_eq!([new.slots("a"), new.starts("a")], [[HOUR, 2.0 * HOUR], [WAITING, 2.0 * HOUR]]);
}
