use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::{Event, JobState, Misfire, Trigger};

use crate::rig::*;

fn dropped(rig: &Rig) -> Vec<u64> {
    let count =
        |event| if let Event::Misfired { dropped, .. } = event { Some(dropped) } else { None };
    rig.drain().into_iter().filter_map(count).collect()
}

#[apply(everywhere)]
async fn missed_slots_collapse_into_one_run_for_the_latest() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("* * * * *"))).await;
    rig.until(30.0).await;
    rig.clock.step(TimeDelta::minutes(10));
    rig.until(61.0).await;
    assert_eq!((rig.starts("a"), rig.slots("a")), (vec![30.0, 60.0], vec![600.0, 660.0]));
    assert_eq!(dropped(&rig), [9]);
    assert_eq!(rig.info("a").await.stats().misfired(), 9);
}

#[apply(everywhere)]
async fn after_a_stall_a_rate_runs_once_and_keeps_its_grid() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(2.0))).await;
    rig.until(1.0).await;
    tokio::time::advance(secs(10.0)).await;
    rig.until(12.5).await;
    assert_eq!((rig.starts("a"), rig.slots("a")), (vec![0.0, 11.0, 12.0], vec![0.0, 10.0, 12.0]));
    assert_eq!(dropped(&rig), [4]);
}

#[apply(everywhere)]
async fn a_year_of_missed_seconds_is_counted_exactly() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("* * * * * *").zone("America/New_York".parse().unwrap())))
        .await;
    rig.clock.step(TimeDelta::days(365));
    rig.until(0.5).await;
    assert_eq!((rig.starts("a"), dropped(&rig)), (vec![0.0], vec![365 * 86_400 - 1]));
}

#[apply(everywhere)]
async fn skip_runs_the_latest_slot_only_within_the_grace() {
    let rig = Rig::new().await;
    let hourly = |id| rig.quick(id).trigger(cron("@hourly")).misfire(Misfire::Skip);
    rig.put(hourly("default")).await;
    rig.put(hourly("patient").misfire_grace(secs(61.0))).await;
    rig.clock.step(TimeDelta::seconds(2 * 3600 + 61));
    rig.until(1.0).await;
    assert_eq!((rig.slots("default"), rig.slots("patient")), (vec![], vec![7200.0]));
    assert_eq!(dropped(&rig), [2, 1]);

    rig.clock.step(TimeDelta::seconds(3600 - 2));
    rig.until(2.0).await;
    assert_eq!(rig.slots("default"), [10_800.0]);
}

#[apply(everywhere)]
async fn a_delay_that_misfires_under_skip_carries_on() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(delay(10.0)).misfire(Misfire::Skip)).await;
    rig.until(1.0).await;
    tokio::time::advance(secs(99.0)).await;
    rig.until(125.0).await;
    assert_eq!((rig.starts("a"), dropped(&rig)), (vec![0.0, 110.0, 120.0], vec![1]));
}

#[apply(everywhere)]
async fn catch_up_runs_missed_slots_in_order_one_at_a_time() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 2.0).trigger(cron("* * * * *")).misfire(Misfire::CatchUp)).await;
    rig.clock.step(TimeDelta::minutes(3));
    rig.until(61.0).await;
    assert_eq!(rig.starts("a"), [0.0, 2.0, 4.0, 60.0]);
    assert_eq!(rig.slots("a"), [60.0, 120.0, 180.0, 240.0]);
    assert_eq!(dropped(&rig), [0; 0]);
}

#[apply(everywhere)]
async fn catch_up_keeps_the_latest_hundred() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("* * * * *")).misfire(Misfire::CatchUp)).await;
    rig.clock.step(TimeDelta::minutes(250));
    rig.until(1.0).await;
    assert_eq!(
        rig.slots("a"),
        (151..=250).map(|minute| f64::from(minute * 60)).collect::<Vec<_>>()
    );
    assert_eq!(dropped(&rig), [150]);
}

#[apply(everywhere)]
async fn a_second_misfire_pushes_out_the_oldest_waiting_slots() {
    let rig = Rig::new().await;
    let job =
        rig.lasting("a", 2.0).trigger(cron("@hourly")).misfire(Misfire::CatchUp).max_catch_up(3);
    rig.put(job).await;
    rig.clock.step(TimeDelta::hours(3));
    rig.until(1.0).await;
    rig.clock.step(TimeDelta::hours(2));
    rig.until(60.0).await;
    assert_eq!(rig.slots("a"), [1.0, 3.0, 4.0, 5.0].map(|hour| hour * 3600.0));
    assert_eq!(dropped(&rig), [1]);
}

#[apply(everywhere)]
async fn catching_up_stops_at_max_runs() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("* * * * *").max_runs(2)).misfire(Misfire::CatchUp)).await;
    rig.clock.step(TimeDelta::minutes(5));
    rig.until(200.0).await;
    assert_eq!(rig.slots("a"), [60.0, 120.0]);
    assert_eq!(rig.info("a").await.state(), JobState::Finished);
}

#[apply(everywhere)]
async fn a_past_at_runs_now_when_added_and_when_declared_only_if_a_store_can_remember_it() {
    let past = || Trigger::at(time("2020-01-01T00:00:00Z"));
    let declared = scheduler_runtime::Job::new("declared", || async {}).trigger(past());
    let rig = Rig::with(MIDNIGHT, |builder| builder.job(declared)).await;
    rig.put(rig.quick("added").trigger(past()).misfire(Misfire::Skip)).await;
    rig.until(1.0).await;
    assert_eq!(rig.starts("added"), [0.0]);
    let declared = rig.info("declared").await;
    assert_eq!(
        (declared.state(), declared.stats().runs()),
        (JobState::Finished, in_memory_or_stored(0, 1))
    );
}

#[apply(everywhere)]
async fn slots_that_pass_during_a_pause_are_not_misfires() {
    let rig = Rig::new().await;
    for (id, trigger) in
        [("cron", cron("*/4 * * * * *")), ("rate", rate(4.0)), ("delay", delay(4.0))]
    {
        rig.put(rig.quick(id).trigger(trigger).misfire(Misfire::CatchUp)).await;
    }
    rig.put(rig.quick("once").trigger(once(7.0))).await;
    rig.until(5.0).await;
    rig.pause_all().await.unwrap();
    rig.until(18.0).await;
    rig.resume_all().await.unwrap();
    rig.until(21.0).await;
    assert_eq!(rig.starts("cron"), [4.0, 20.0]);
    assert_eq!([rig.starts("rate"), rig.starts("delay")], [[0.0, 4.0, 20.0]; 2]);
    assert_eq!(rig.starts("once"), [18.0]);
    assert_eq!(dropped(&rig), [0; 0]);
}
