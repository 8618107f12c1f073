use scheduler_runtime::chrono::{TimeDelta, Utc};
use scheduler_runtime::{Clock, Job, JobContext, Scheduler, Trigger};

use crate::rig::*;

const DAY: f64 = 86_400.0;

fn cron_in(expression: &str, zone: &str) -> Trigger {
    cron(expression).zone(zone.parse().unwrap())
}

#[apply(everywhere)]
async fn a_timer_that_expires_short_of_the_hour_runs_nothing_early() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("0 * * * *"))).await;
    rig.until(1800.0).await;
    rig.clock.step(TimeDelta::seconds(-2));
    rig.until(5000.0).await;
    assert_eq!(rig.starts("a"), [3602.0]);
    assert_eq!(rig.local_starts("a", "UTC", "%T%.3f"), ["01:00:00.000"]);
}

#[apply(everywhere)]
async fn a_job_that_came_due_while_the_machine_slept_runs_on_waking() {
    let rig = Rig::new().await;
    rig.put(rig.quick("at").trigger(Trigger::at(wall(3600.0)))).await;
    rig.put(rig.quick("cron").trigger(cron("0 1 * * *"))).await;
    rig.put(rig.quick("after").trigger(once(3600.0))).await;
    rig.until(10.0).await;
    rig.clock.step(TimeDelta::hours(2));
    rig.until(4000.0).await;
    assert_eq!([rig.starts("at"), rig.starts("cron")], [[10.0], [10.0]]);
    // A store has no clock but its database's wall clock.
    assert_eq!(rig.starts("after"), [in_memory_or_stored(3600.0, 10.0)]);
}

#[tokio::test(start_paused = true)]
async fn after_a_backward_step_a_rate_keeps_its_pace() {
    let rig = Rig::new().await;
    rig.put(rig.quick("rate").trigger(rate(5.0).max_runs(5))).await;
    rig.put(rig.lasting("delay", 2.0).trigger(delay(3.0).max_runs(5))).await;
    rig.until(11.0).await;
    rig.clock.step(TimeDelta::hours(-1));
    rig.until(3635.0).await;
    assert_eq!(rig.starts("rate"), [0.0, 5.0, 10.0, 15.0, 20.0]);
    assert_eq!(rig.starts("delay"), [0.0, 5.0, 10.0, 15.0, 20.0]);
}

#[apply(everywhere)]
async fn no_slot_comes_twice_after_a_backward_step() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("*/10 * * * * *"))).await;
    rig.until(11.0).await;
    rig.clock.step(TimeDelta::hours(-1));
    rig.until(3635.0).await;
    assert_eq!(
        (rig.starts("a"), rig.slots("a")),
        (vec![10.0, 3620.0, 3630.0], vec![10.0, 20.0, 30.0])
    );
}

#[tokio::test(start_paused = true)]
async fn a_forward_step_leaves_rates_and_delays_alone() {
    let rig = Rig::new().await;
    rig.put(rig.quick("rate").trigger(rate(5.0))).await;
    rig.put(rig.lasting("delay", 2.0).trigger(delay(3.0))).await;
    rig.until(6.0).await;
    rig.clock.step(TimeDelta::days(1));
    rig.until(16.0).await;
    assert_eq!([rig.starts("rate"), rig.starts("delay")], [[0.0, 5.0, 10.0, 15.0]; 2]);
}

#[apply(everywhere)]
async fn a_daily_job_keeps_its_local_time_all_year() {
    let (start, days) = in_memory_or_stored((MIDNIGHT, 365), ("2027-03-23T00:00:00Z", 10));
    let rig = Rig::with(start, |builder| builder).await;
    rig.put(rig.quick("a").trigger(cron_in("0 0 10 * * *", "Europe/Berlin"))).await;
    rig.until(days as f64 * DAY).await;
    assert_eq!(rig.local_starts("a", "Europe/Berlin", "%T%.3f"), vec!["10:00:00.000"; days]);
}

#[apply(everywhere)]
async fn a_time_inside_the_spring_gap_runs_once_at_its_end() {
    let rig =
        Rig::with("2022-03-26T00:00:00Z", |builder| builder.zone("Europe/Zurich".parse().unwrap()))
            .await;
    rig.put(rig.quick("a").trigger(cron("30 2 * * *"))).await;
    rig.until(3.0 * DAY).await;
    assert_eq!(
        rig.local_starts("a", "Europe/Zurich", "%d %R"),
        ["26 02:30", "27 03:00", "28 02:30"]
    );
}

#[apply(everywhere)]
async fn in_the_repeated_hour_a_minutely_job_has_no_hole_and_a_daily_one_runs_once() {
    let (start, minutes) =
        in_memory_or_stored(("2017-10-28T23:00:00Z", 240), ("2017-10-29T00:29:00Z", 62));
    let rig = Rig::with(start, |builder| builder).await;
    rig.put(rig.quick("minutely").trigger(cron_in("* * * * *", "Europe/Helsinki"))).await;
    rig.put(rig.quick("daily").trigger(cron_in("30 3 * * *", "Europe/Helsinki"))).await;
    rig.until(f64::from(minutes * 60 + 1)).await;
    assert_eq!(
        rig.starts("minutely"),
        (1..=minutes).map(|minute| f64::from(minute * 60)).collect::<Vec<_>>()
    );
    assert_eq!(rig.local_starts("daily", "Europe/Helsinki", "%R%:z"), ["03:30+03:00"]);
}

#[apply(everywhere)]
async fn a_rate_does_not_drift() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 0.003).trigger(rate(0.007))).await;
    let ticks = in_memory_or_stored(1000, 30);
    rig.until(f64::from(ticks * 7 + 1) / 1000.0).await;
    assert_eq!(
        rig.starts("a"),
        (0..=ticks).map(|tick| f64::from(tick * 7) / 1000.0).collect::<Vec<_>>()
    );
}

#[apply(everywhere)]
async fn a_clock_that_starts_between_milliseconds_is_exact_too() {
    let rig = Rig::with("2027-01-04T00:00:00.000123456Z", |builder| builder).await;
    rig.put(rig.quick("a").trigger(Trigger::at(rig.now() + secs(5.0)))).await;
    rig.until(6.0).await;
    assert_eq!(rig.starts("a"), [5.0]);
}

#[tokio::test(start_paused = true)]
async fn steps_to_the_ends_of_time_harm_nothing() {
    let rig = Rig::new().await;
    rig.put(rig.quick("cron").trigger(cron("0 0 1 1 *"))).await;
    rig.put(rig.quick("rate").trigger(rate(1.0))).await;
    for (second, step) in [(0.5, TimeDelta::MIN), (1.5, TimeDelta::MIN), (2.5, TimeDelta::MAX)] {
        rig.until(second).await;
        rig.clock.step(step);
    }
    rig.until(2.9).await;
    assert_eq!(rig.starts("rate"), [0.0, 1.0, 2.0]);
    assert!(rig.shutdown().await.is_clean());
}

#[tokio::test(start_paused = true)]
async fn two_schedulers_can_share_a_clock() {
    let clock = Clock::simulated(wall(0.0));
    let mut schedulers = Vec::new();
    for _ in 0..2 {
        let job = Job::new("a", || async {}).trigger(cron("@hourly"));
        schedulers.push(Scheduler::builder().clock(clock.clone()).job(job).start().await.unwrap());
    }
    tokio::time::sleep(secs(1.0)).await;
    clock.step(TimeDelta::hours(1));
    tokio::time::sleep(secs(0.001)).await;
    for scheduler in schedulers {
        assert_eq!(scheduler.job("a").await.unwrap().unwrap().stats().succeeded(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_the_real_clock_nothing_is_early() {
    let scheduler = Scheduler::builder().start().await.unwrap();
    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let report =
        move |ctx: JobContext| std::future::ready(sender.send((ctx.scheduled_at(), Utc::now())));
    scheduler
        .add(Job::new("cron", report.clone()).trigger(cron("* * * * * *").max_runs(1)))
        .await
        .unwrap();
    for index in 0..200 {
        let at = Utc::now() + TimeDelta::microseconds(index * 137);
        scheduler
            .add(Job::new(index.to_string(), report.clone()).trigger(Trigger::at(at)))
            .await
            .unwrap();
    }
    for _ in 0..=200 {
        let (slot, started) = seen.recv().await.unwrap();
        assert!(started >= slot, "{started} is before {slot}");
    }
}
