use scheduler_runtime::{
    CancelReason, ErrorKind, Job, JobContext, JobState, Outcome, Overlap, SkipReason, State, Step,
    Trigger,
};

use crate::rig::*;

fn every_five_seconds() -> Trigger {
    cron("*/5 * * * * *").start(wall(0.0))
}

#[apply(everywhere)]
async fn cron_skips_a_slot_that_comes_during_a_run() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 6.0).trigger(every_five_seconds())).await;
    rig.until(24.0).await;
    assert_eq!(rig.starts("a"), [0.0, 10.0, 20.0]);
    assert_eq!(rig.skips(), [(5.0, SkipReason::Overlap), (15.0, SkipReason::Overlap)]);
}

#[apply(everywhere)]
async fn a_rate_queues_its_slot_and_starts_it_right_after() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.0).trigger(rate(2.0))).await;
    rig.until(10.0).await;
    assert_eq!(rig.starts("a"), [0.0, 3.0, 6.0, 9.0]);
}

#[apply(everywhere)]
async fn only_the_latest_slot_waits_so_no_burst_builds_up() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |_, earlier| async move {
        tokio::time::sleep(secs(if earlier == 0 { 3.5 } else { 0.1 })).await;
        Ok(())
    });
    rig.put(job.trigger(rate(1.0))).await;
    rig.until(5.5).await;
    assert_eq!(rig.starts("a"), [0.0, 3.5, 4.0, 5.0]);
    assert_eq!(rig.slots("a"), [0.0, 3.0, 4.0, 5.0]);
    assert_eq!(rig.skips(), [(1.0, SkipReason::Superseded), (2.0, SkipReason::Superseded)]);
}

#[apply(everywhere)]
async fn allowed_runs_overlap() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 6.0).trigger(every_five_seconds()).overlap(Overlap::Allow)).await;
    rig.until(14.0).await;
    assert_eq!(rig.starts("a"), [0.0, 5.0, 10.0]);
}

#[apply(everywhere)]
async fn with_a_three_second_body_a_rate_never_doubles_up_and_a_delay_adds_its_second() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("rate", 3.0).trigger(rate(1.0))).await;
    rig.put(rig.lasting("delay", 3.0).trigger(delay(1.0))).await;
    rig.until(12.5).await;
    assert_eq!(rig.starts("rate"), [0.0, 3.0, 6.0, 9.0, 12.0]);
    assert_eq!(rig.starts("delay"), [0.0, 4.0, 8.0, 12.0]);
}

#[apply(everywhere)]
async fn a_run_that_ends_exactly_at_the_next_slot_does_not_cost_it() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 5.0).trigger(every_five_seconds())).await;
    rig.until(16.0).await;
    assert_eq!(rig.starts("a"), [0.0, 5.0, 10.0, 15.0]);
}

#[apply(everywhere)]
async fn the_jobs_own_choice_overrides_its_triggers_default() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("cron", 6.0).trigger(every_five_seconds()).overlap(Overlap::Queue)).await;
    rig.put(rig.lasting("rate", 3.0).trigger(rate(2.0)).overlap(Overlap::Skip)).await;
    rig.until(13.0).await;
    assert_eq!(rig.starts("cron"), [0.0, 6.0, 12.0]);
    assert_eq!(rig.starts("rate"), [0.0, 4.0, 8.0, 12.0]);
}

#[apply(everywhere)]
async fn slots_past_max_concurrent_are_skipped() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.5).trigger(rate(1.0)).max_concurrent(2)).await;
    rig.until(5.5).await;
    assert_eq!(rig.starts("a"), [0.0, 1.0, 4.0, 5.0]);
    assert_eq!(rig.skips(), [(2.0, SkipReason::Overlap), (3.0, SkipReason::Overlap)]);
}

#[tokio::test(start_paused = true)]
async fn allow_stops_at_256_runs_by_default() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 1000.0).trigger(rate(1.0)).overlap(Overlap::Allow)).await;
    rig.until(300.5).await;
    assert_eq!(rig.info("a").await.running().len(), 256);
    assert_eq!(rig.info("a").await.stats().skipped(), 45);
}

#[apply(everywhere)]
async fn overlap_spans_all_of_a_jobs_triggers_and_one_shots_wait() {
    let rig = Rig::new().await;
    let job = rig
        .lasting("a", 4.0)
        .trigger(once(0.0))
        .trigger(cron("2 0 0 * * *"))
        .trigger(once(1.0))
        .trigger(once(3.0));
    rig.put(job).await;
    rig.until(20.0).await;
    assert_eq!(rig.starts("a"), [0.0, 4.0, 8.0]);
    assert_eq!(rig.slots("a"), [0.0, 1.0, 3.0]);
    assert_eq!(rig.skips(), [(2.0, SkipReason::Overlap)]);
}

#[apply(everywhere)]
async fn a_delay_whose_slot_is_skipped_counts_on_from_the_skip() {
    let rig = Rig::new().await;
    let job =
        rig.lasting("a", 3.0).trigger(delay(2.0).initial_delay(secs(1.5))).overlap(Overlap::Skip);
    rig.put(job).await;
    rig.run_now("a").await.unwrap();
    rig.until(9.0).await;
    assert_eq!(rig.starts("a"), [0.0, 3.5, 8.5]);
}

#[apply(everywhere)]
async fn run_now_during_a_scheduled_run_waits_and_says_so() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.0).trigger(cron("1 * * * * *"))).await;
    rig.until(2.0).await;
    let queued = rig.run_now("a").await.unwrap();
    assert!(queued.was_queued());
    assert_eq!(rig.info("a").await.waiting()[0].run_id(), queued.run_id());
    let run = queued.await;
    assert_eq!(
        (run.outcome(), run.lateness(), rig.elapsed()),
        (&Outcome::Succeeded, secs(2.0), 7.0)
    );
    assert_eq!(rig.starts("a"), [1.0, 4.0]);
    assert!(!rig.run_now("a").await.unwrap().was_queued());
}

#[tokio::test(start_paused = true)]
async fn the_line_of_manual_runs_is_bounded_and_loses_none() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 1.0)).await;
    for _ in 0..1024 {
        rig.run_now("a").await.unwrap();
    }
    assert_eq!(rig.run_now("a").await.unwrap_err().kind(), ErrorKind::LineFull);
    rig.until(2000.0).await;
    assert_eq!(rig.starts("a"), (0..1024).map(f64::from).collect::<Vec<_>>());
}

#[apply(everywhere)]
async fn runs_past_the_schedulers_bound_wait() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(2)).await;
    for (id, due) in [("a", 0.0), ("b", 0.0), ("c", 0.1), ("d", 0.2), ("e", 0.3)] {
        rig.put(rig.lasting(id, 2.0).trigger(once(due))).await;
    }
    rig.until(1.0).await;
    assert_eq!(rig.info("c").await.state(), JobState::Waiting);
    rig.until(10.0).await;
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|id| rig.starts(id)),
        [[0.0], [0.0], [2.0], [2.0], [4.0]]
    );
}

#[apply(everywhere)]
async fn waiting_jobs_take_turns_however_long_their_lines() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await;
    rig.put(rig.lasting("greedy", 1.0).overlap(Overlap::Allow)).await;
    rig.put(rig.lasting("modest", 1.0).trigger(rate(0.7).initial_delay(secs(0.5)))).await;
    for _ in 0..10 {
        rig.run_now("greedy").await.unwrap();
    }
    rig.until(6.5).await;
    assert_eq!(rig.starts("greedy"), [0.0, 1.0, 3.0, 5.0]);
    assert_eq!(rig.starts("modest"), [2.0, 4.0, 6.0]);
}

#[apply(everywhere)]
async fn a_run_between_attempts_leaves_room_for_others() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await;
    let failing = rig.doing("failing", |_, _| async { anyhow::bail!("no") });
    rig.put(failing.trigger(once(0.0)).retries(1).backoff(secs(2.0))).await;
    rig.put(rig.lasting("other", 5.0).trigger(once(1.0))).await;
    rig.until(10.0).await;
    assert_eq!(rig.starts("other"), [1.0]);
    assert_eq!(rig.starts("failing"), [0.0, 6.0]);
}

#[apply(everywhere)]
async fn manual_runs_that_wait_start_in_the_order_of_their_requests() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 1.0)).await;
    let mut runs = Vec::new();
    for _ in 0..10 {
        runs.push(rig.run_now("a").await.unwrap().into_future());
    }
    let starts = futures::future::join_all(runs).await.into_iter().map(|run| run.started_at());
    assert!(starts.eq((0..10).map(|second| Some(wall(second.into())))));
}

#[apply(everywhere)]
async fn replace_cancels_the_run_and_starts_the_slot_once_that_has_ended() {
    let rig = Rig::new().await;
    let winding_up = rig.doing("a", async |ctx, _| {
        let why = ctx.cancelled().await;
        tokio::time::sleep(secs(0.5)).await;
        Err(why.into())
    });
    let flow = Job::workflow(
        "w",
        [Step::new("s", async |ctx: JobContext, State(log): State<Log>| {
            log.note(&ctx);
            Err::<(), _>(ctx.cancelled().await)
        })],
    );
    let resting =
        rig.doing("resting", async |_, _| anyhow::bail!("no")).retries(1).backoff(secs(99.0));
    for job in [winding_up, flow, resting] {
        rig.put(job.trigger(every_five_seconds()).overlap(Overlap::Replace)).await;
    }
    rig.until(11.0).await;
    assert_eq!((rig.starts("a"), rig.slots("a")), (vec![0.0, 5.5, 10.5], vec![0.0, 5.0, 10.0]));
    assert_eq!(["s", "resting"].map(|id| rig.starts(id)), [[0.0, 5.0, 10.0]; 2]);
    assert_eq!(rig.outcomes(), vec![Outcome::Cancelled(CancelReason::Requested); 6]);
}

#[apply(everywhere)]
async fn queue_all_runs_every_slot_in_order_as_far_as_its_bound() {
    let rig = Rig::new().await;
    let slow_at_first = rig.doing("a", async |_, earlier| {
        tokio::time::sleep(secs(if earlier == 0 { 22.0 } else { 0.5 })).await;
        Ok(())
    });
    let job = slow_at_first.trigger(every_five_seconds()).overlap(Overlap::QueueAll);
    rig.put(job.clone().max_queued(3)).await;
    rig.until(26.0).await;
    assert_eq!(rig.slots("a"), [0.0, 5.0, 10.0, 15.0, 25.0]);
    assert_eq!(rig.starts("a"), [0.0, 22.0, 22.5, 23.0, 25.0]);
    assert_eq!(rig.skips(), [(20.0, SkipReason::Overlap)]);
    for bad in [job.clone().max_queued(0), job.clone().max_queued(1001), job.max_concurrent(2)] {
        assert_eq!(rig.replace(bad).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}
