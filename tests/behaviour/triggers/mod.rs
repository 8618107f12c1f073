mod anchors;
mod config;
mod jitter;
mod zones;

use std::sync::{Arc, Mutex};

use scheduler_runtime::chrono::{DateTime, TimeDelta, Utc};
use scheduler_runtime::{
    Advance, Calendar, Days, Event, Job, JobState, Overlap, Schedule, Trigger, TriggerContext,
};

use crate::rig::*;

const HOUR: f64 = 3600.0;

#[apply(everywhere)]
async fn initial_delay_puts_off_the_first_run_only() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("rate", 1.0).trigger(rate(3.0).initial_delay(secs(5.0)))).await;
    rig.put(rig.lasting("delay", 1.0).trigger(delay(3.0).initial_delay(secs(5.0)))).await;
    rig.until(13.5).await;
    assert_eq!([rig.starts("rate"), rig.starts("delay")], [[5.0, 8.0, 11.0], [5.0, 9.0, 13.0]]);
}

#[apply(everywhere)]
async fn a_window_opens_each_working_day_on_local_time_across_a_clock_change() {
    let rig =
        Rig::with("2027-03-26T00:00:00Z", |builder| builder.zone("Europe/Berlin".parse().unwrap()))
            .await;
    let office =
        |trigger: Trigger| trigger.window("09:00-17:00".parse().unwrap()).days(Days::WEEKDAYS);
    rig.put(rig.quick("rate").trigger(office(rate(4.0 * HOUR)))).await;
    rig.put(rig.lasting("delay", HOUR).trigger(office(delay(4.0 * HOUR)))).await;
    rig.until(4.0 * 24.0 * HOUR).await;
    let local = |id| rig.local_starts(id, "Europe/Berlin", "%a %R");
    assert_eq!(
        local("rate"),
        ["Fri 09:00", "Fri 13:00", "Fri 17:00", "Mon 09:00", "Mon 13:00", "Mon 17:00"]
    );
    assert_eq!(local("delay"), ["Fri 09:00", "Fri 14:00", "Mon 09:00", "Mon 14:00"]);
}

#[apply(everywhere)]
async fn a_window_over_midnight_belongs_to_the_day_it_opens() {
    let rig = Rig::new().await;
    let trigger =
        rate(2.0 * HOUR).window("22:00-02:00".parse().unwrap()).days("tue".parse().unwrap());
    rig.put(rig.quick("a").trigger(trigger)).await;
    rig.until(7.0 * 24.0 * HOUR).await;
    assert_eq!(rig.local_starts("a", "UTC", "%a %R"), ["Tue 22:00", "Wed 00:00", "Wed 02:00"]);
}

#[apply(everywhere)]
async fn a_lifetime_includes_both_ends() {
    let rig = Rig::new().await;
    for (id, trigger) in
        [("cron", cron("*/5 * * * * *")), ("rate", rate(5.0)), ("delay", delay(5.0))]
    {
        rig.put(rig.quick(id).trigger(trigger.start(wall(10.0)).end(wall(20.0)))).await;
    }
    rig.until(60.0).await;
    for id in ["cron", "rate", "delay"] {
        assert_eq!(rig.starts(id), [10.0, 15.0, 20.0]);
        assert_eq!(rig.info(id).await.state(), JobState::Finished);
    }
}

#[apply(everywhere)]
async fn max_runs_counts_runs_and_not_skipped_slots() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("skipping", 1.5).trigger(cron("* * * * * *").max_runs(3))).await;
    rig.put(rig.lasting("queueing", 2.5).trigger(rate(1.0).max_runs(3))).await;
    rig.until(60.0).await;
    assert_eq!(
        [rig.starts("skipping"), rig.starts("queueing")],
        [[1.0, 3.0, 5.0], [0.0, 2.5, 5.0]]
    );
}

#[apply(everywhere)]
async fn jitter_depends_on_the_job_and_slot_alone() {
    let mut seen = Vec::new();
    for id in ["a", "a", "b"] {
        let rig = Rig::new().await;
        rig.put(rig.quick(id).trigger(cron("* * * * *").jitter(secs(30.0)))).await;
        let announced = rig.info(id).await.next_time();
        rig.until(20.9 * 60.0).await;
        assert_eq!(announced, Some(wall(rig.starts(id)[0])));
        assert_eq!(
            rig.slots(id),
            (1..=20).map(|minute| f64::from(minute * 60)).collect::<Vec<_>>()
        );
        let delays: Vec<_> = rig.starts(id).iter().map(|start| start % 60.0).collect();
        assert!(delays.iter().all(|delay| *delay <= 30.0));
        assert!(
            delays.iter().any(|delay| *delay < 10.0) && delays.iter().any(|delay| *delay > 20.0)
        );
        assert!(
            rig.drain()
                .iter()
                .all(|event| !matches!(event, Event::Finished(run) if !run.lateness().is_zero()))
        );
        rig.shutdown().await;
        seen.push(delays);
    }
    assert_eq!(seen[0], seen[1]);
    assert_ne!(seen[0], seen[2]);
}

#[apply(everywhere)]
async fn calendars_stack() {
    let rig = Rig::new().await;
    let holidays =
        Calendar::new().exclude_dates(["2027-01-05".parse().unwrap()]).exclude_yearly(1, 7);
    let quiet = Calendar::new()
        .exclude_days(Days::WEEKEND)
        .exclude_hours("22:00-06:00".parse().unwrap())
        .exclude_cron("* 16 * * FRI".parse().unwrap());
    rig.put(rig.quick("a").trigger(rate(8.0 * HOUR).calendar(holidays).calendar(quiet))).await;
    rig.until(7.5 * 24.0 * HOUR).await;
    assert_eq!(
        rig.local_starts("a", "UTC", "%a %H"),
        ["Mon 08", "Mon 16", "Wed 08", "Wed 16", "Fri 08", "Mon 08"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rate_carried_into_a_calendar_or_past_its_end_by_a_clock_step_does_not_run_there() {
    let rig = Rig::new().await;
    let tuesdays = Calendar::new().exclude_days("TUE".parse().unwrap());
    rig.put(rig.quick("excluded").trigger(rate(10.0).calendar(tuesdays))).await;
    rig.put(rig.quick("ended").trigger(rate(10.0).end(wall(HOUR)))).await;
    rig.until(5.0).await;
    rig.clock.step(TimeDelta::days(1));
    rig.until(HOUR).await;
    assert_eq!([rig.starts("excluded"), rig.starts("ended")], [[0.0]; 2]);
    assert_eq!(rig.info("excluded").await.next_time(), Some(wall(48.0 * HOUR)));
}

#[apply(everywhere)]
async fn a_users_schedule_is_asked_once_after_each_run() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&asked);
    let schedule = move |context: &TriggerContext| {
        record.lock().unwrap().push(*context);
        (context.now() < wall(10.0)).then(|| context.now() + secs(2.0))
    };
    let rig = Rig::declaring(lasting("a", 3.0).trigger(Trigger::new(schedule))).await;
    rig.until(60.0).await;
    assert_eq!(rig.starts("a"), [2.0, 7.0]);
    let after_run = |slot: f64| {
        TriggerContext::new(wall(slot + 3.0)).with_last_run(
            wall(slot),
            wall(slot),
            wall(slot + 3.0),
        )
    };
    // A job is checked before its transaction begins.
    let first = vec![TriggerContext::new(wall(0.0)); in_memory_or_stored(1, 2)];
    assert_eq!(*asked.lock().unwrap(), [first, vec![after_run(2.0), after_run(7.0)]].concat());
}

struct EveryOtherSecond;

impl Schedule for EveryOtherSecond {
    fn next(&self, context: &TriggerContext) -> Option<DateTime<Utc>> {
        Some(context.last_scheduled_at().unwrap_or(context.now()) + secs(2.0))
    }

    fn advance(&self) -> Advance {
        Advance::WhenDue
    }
}

#[apply(everywhere)]
async fn a_users_schedule_can_advance_when_due_and_so_overlap() {
    let job = lasting("a", 5.0).trigger(Trigger::new(EveryOtherSecond));
    let rig = Rig::declaring(job.overlap(Overlap::Allow)).await;
    rig.until(7.0).await;
    assert_eq!(rig.starts("a"), [2.0, 4.0, 6.0]);
}

#[apply(everywhere)]
async fn a_schedule_that_stands_still_or_panics_ends_its_trigger_alone() {
    let stuck = Trigger::new(|_: &TriggerContext| Some(wall(1.0)));
    let panicking = Trigger::new(|context: &TriggerContext| {
        assert!(context.last_scheduled_at().is_none(), "out of ideas");
        Some(wall(2.0))
    });
    let rig =
        Rig::declaring(lasting("a", 0.0).trigger(stuck).trigger(panicking).trigger(once(5.0)))
            .await;
    rig.until(10.0).await;
    assert_eq!(rig.starts("a"), [1.0, 2.0, 5.0]);
    let failure = |event| match event {
        Event::TriggerFailed { job_id, trigger_id, error, .. } => {
            Some(format!("{job_id}/{trigger_id}: {error}"))
        }
        _ => None,
    };
    assert_eq!(
        rig.drain().into_iter().filter_map(failure).collect::<Vec<_>>(),
        [
            "a/0: the schedule answered 2027-01-04 00:00:01 UTC, which is not after its last slot, 2027-01-04 00:00:01 UTC",
            "a/1: the schedule panicked: out of ideas",
        ]
    );
}

#[apply(everywhere)]
async fn a_job_without_triggers_runs_only_on_request() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a")).await;
    rig.until(HOUR).await;
    let run = rig.run_now("a").await.unwrap().await;
    assert_eq!((run.info().trigger_id(), run.info().scheduled_at()), (None, wall(HOUR)));
    assert_eq!((rig.starts("a"), rig.info("a").await.state()), (vec![HOUR], JobState::OnRequest));
}

#[apply(everywhere)]
async fn a_declared_job_whose_lifetime_is_over_still_boots() {
    let expired = Job::new("a", || async {})
        .trigger(rate(1.0).end(time("2020-01-01T00:00:00Z")))
        .trigger(cron("0 0 0 1 1 ? 2020"));
    let rig = Rig::with(MIDNIGHT, |builder| builder.job(expired)).await;
    assert_eq!(rig.info("a").await.state(), JobState::Finished);
}
