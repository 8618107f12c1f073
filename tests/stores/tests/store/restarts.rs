//! What a job carries from one process to the next.

use scheduler_runtime::{Job, JobState, Misfire, Scheduler, Trigger};

use crate::support::*;

on_both_stores!(in_virtual_time:
    one_shots_max_runs_and_initial_delays_count_across_restarts,
    slots_missed_while_down_follow_the_misfire_policy,
    saved_data_and_statistics_are_kept,
    pauses_are_kept,
    waiting_runs_and_retries_are_kept,
    an_unchanged_declaration_keeps_its_next_time_pause_and_data,
    a_changed_declaration_takes_effect_and_so_does_a_rollback,
    a_declared_time_in_the_past_runs_once,
    a_job_that_is_no_longer_declared_is_orphaned_and_kept,
);

async fn declaring(world: &World<'_>, job: Job) -> Scheduler {
    world.node().job(job).start().await.unwrap()
}

async fn one_shots_max_runs_and_initial_delays_count_across_restarts(world: &World<'_>) {
    let job = |id, trigger| Job::for_handler(id, "note").trigger(trigger);
    let jobs = [
        job("early", Trigger::after(secs(2))),
        job("missed", Trigger::after(secs(6))),
        job("late", Trigger::after(secs(12))),
        job("thrice", rate(4).max_runs(3)),
        job("delayed", Trigger::fixed_delay(secs(5)).initial_delay(secs(11))),
    ];
    let start = || jobs.iter().cloned().fold(world.node(), |node, job| node.job(job)).start();
    let mut node = start().await.unwrap();
    for (down, up) in [(4, 7), (13, 14)] {
        world.pass(down).await;
        node.shutdown().await;
        world.reach(up).await;
        node = start().await.unwrap();
    }
    world.pass(21).await;

    assert_eq!(["early", "missed", "late"].map(|id| world.starts(id)), [[2], [7], [12]]);
    assert_eq!(world.starts("thrice"), [4, 8, 12]);
    assert_eq!(world.starts("delayed"), [11, 16, 21]);
    assert_eq!(info(&node, "thrice").await.state(), JobState::Finished);
}

async fn slots_missed_while_down_follow_the_misfire_policy(world: &World<'_>) {
    let node = world.start().await;
    let jobs = [
        every("once", 10),
        every("skip", 10).misfire(Misfire::Skip).misfire_grace(secs(1)),
        every("catch up", 10).misfire(Misfire::CatchUp),
    ];
    node.add_all(jobs).await.unwrap();
    let node = world.restart(node, 35).await;
    world.pass(40).await;

    assert_eq!(world.starts("once"), [35, 40]);
    assert_eq!(world.starts("skip"), [40]);
    assert_eq!(world.starts("catch up"), [35, 35, 35, 40]);
    assert_eq!(info(&node, "once").await.stats().misfired(), 2);
}

async fn saved_data_and_statistics_are_kept(world: &World<'_>) {
    let node = world.start().await;
    node.add(Job::for_handler("counter", "count").data(0).trigger(rate(2))).await.unwrap();
    node.add(Job::for_handler("job", "work").timeout(secs(3))).await.unwrap();
    for data in [json!(1), json!("no number"), json!(9)] {
        node.run_now_with("job", data).await.unwrap().await;
    }
    world.pass(4).await;
    let before = info(&node, "job").await;
    let node = world.restart(node, 5).await;
    world.pass(6).await;

    assert_eq!(info(&node, "counter").await.data(), Some(&json!(3)));
    let after = info(&node, "job").await;
    let stats = after.stats();
    assert_eq!(format!("{stats:?}"), format!("{:?}", before.stats()));
    assert_eq!((stats.succeeded(), stats.failed(), stats.timed_out()), (1, 1, 1));
    assert_eq!((stats.last_started_at(), stats.max_duration()), (Some(at(1)), Some(secs(3))));
}

async fn pauses_are_kept(world: &World<'_>) {
    let node = world.start().await;
    node.add_all([every("own", 3), every("member", 3).group("g"), every("any", 3)]).await.unwrap();
    node.pause("own").await.unwrap();
    node.pause_group("g").await.unwrap();
    node.pause_all().await.unwrap();
    node.shutdown().await;
    let node = declaring(world, every("newcomer", 3).group("g")).await;

    world.pass(4).await;
    node.resume_all().await.unwrap();
    world.pass(7).await;
    assert_eq!(node.resume_group("g").await.unwrap(), 2);
    world.pass(10).await;
    node.resume("own").await.unwrap();
    world.pass(12).await;

    assert_eq!(world.starts("any"), [6, 9, 12]);
    assert_eq!([world.starts("member"), world.starts("newcomer")], [[9, 12]; 2]);
    assert_eq!(world.starts("own"), [12]);
}

async fn waiting_runs_and_retries_are_kept(world: &World<'_>) {
    let node = world.start().await;
    node.add(Job::for_handler("line", "work").data(3)).await.unwrap();
    node.add(Job::for_handler("flaky", "fail").data("no").retries(1).backoff(secs(8)))
        .await
        .unwrap();
    let cut_off = node.run_now("line").await.unwrap().run_id();
    let waiting = node.run_now_with("line", 1).await.unwrap().run_id();
    let retried = node.run_now("flaky").await.unwrap().run_id();
    world.pass(1).await;
    world.restart(node, 4).await;
    world.pass(11).await;

    assert_eq!(world.starts("line"), [0, 4, 7]);
    let line = world.history("line").await;
    let ends = Vec::from_iter(line.iter().map(|run| (run.info().run_id(), run.ended_at())));
    assert_eq!(ends, [(waiting, at(8)), (cut_off, at(7))]);
    let flaky = &world.history("flaky").await[0];
    assert_eq!((flaky.info().run_id(), flaky.attempts()), (retried, 2));
    assert!((at(8)..=at(10)).contains(&flaky.ended_at()), "{flaky:?}");
}

async fn an_unchanged_declaration_keeps_its_next_time_pause_and_data(world: &World<'_>) {
    let job = || Job::for_handler("job", "count").data(0).trigger(rate(5));
    let node = declaring(world, job()).await;
    world.pass(6).await;
    node.shutdown().await;

    let node = declaring(world, job()).await;
    let kept = info(&node, "job").await;
    assert_eq!((kept.next_time(), kept.data()), (Some(at(10)), Some(&json!(1))));
    node.pause("job").await.unwrap();
    node.shutdown().await;

    assert_eq!(info(&declaring(world, job()).await, "job").await.state(), JobState::Paused);
}

async fn a_changed_declaration_takes_effect_and_so_does_a_rollback(world: &World<'_>) {
    for (period, until) in [(4, 5), (3, 12), (4, 17)] {
        let node = declaring(world, every("job", period)).await;
        world.reach(until).await;
        node.shutdown().await;
    }
    assert_eq!(world.starts("job"), [4, 8, 11, 16]);
}

async fn a_declared_time_in_the_past_runs_once(world: &World<'_>) {
    world.reach(10).await;
    // The last start changes the declaration, but not its time.
    for (job, until) in
        [(once("job", 1), 11), (once("job", 1), 12), (once("job", 1).retries(1), 13)]
    {
        let node = declaring(world, job).await;
        world.pass(until).await;
        node.shutdown().await;
    }
    assert_eq!(world.starts("job"), [10]);
}

async fn a_job_that_is_no_longer_declared_is_orphaned_and_kept(world: &World<'_>) {
    let node = world.restart(declaring(world, every("job", 4)).await, 1).await;
    world.reach(6).await;
    assert_eq!(info(&node, "job").await.state(), JobState::Orphaned);
    assert_eq!(node.health().await.lag(), secs(0));

    declaring(world, every("job", 4)).await;
    world.pass(8).await;
    assert_eq!(world.starts("job"), [6, 8]);
}
