//! Clock steps that nobody announces, which only this crate can simulate.

use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use tokio::time::sleep;

use crate::{Clock, Job, Scheduler, Trigger};

/// The second at which a job due at 01:00 starts, if the clock steps unannounced at 00:10.
async fn start_after_step(step: TimeDelta) -> f64 {
    let clock = Clock::unannounced(DateTime::UNIX_EPOCH);
    let job = Job::new("a", || async {}).trigger(Trigger::cron("0 1 * * *".parse().unwrap()));
    let scheduler = Scheduler::builder().clock(clock.clone()).job(job).start().await.unwrap();
    sleep(Duration::from_millis(600_100)).await;
    clock.step(step);
    sleep(Duration::from_secs(7200)).await;
    let stats = scheduler.job("a").await.unwrap().unwrap().stats().clone();
    assert_eq!(stats.runs(), 1);
    (stats.last_started_at().unwrap() - step - DateTime::UNIX_EPOCH).as_seconds_f64()
}

#[tokio::test(start_paused = true)]
async fn a_forward_step_that_nobody_announces_is_noticed_within_half_a_second() {
    assert_eq!(start_after_step(TimeDelta::hours(2)).await, 600.5);
}

#[tokio::test(start_paused = true)]
async fn a_backward_step_that_nobody_announces_makes_nothing_early() {
    assert_eq!(start_after_step(TimeDelta::seconds(-2)).await, 3602.0);
}
