//! The record of the runs that have ended, and how long it is kept.

use std::collections::HashSet;

use scheduler_runtime::{
    ErrorKind, Job, JobContext, JobState, Outcome, Overlap, RunFilter, SkipReason, Trigger,
};

use crate::support::*;

on_both_stores!(in_virtual_time:
    a_record_says_where_when_and_how_a_run_went,
    errors_can_be_listed_alone,
    pages_hold_each_run_once_though_many_end_together,
    old_runs_and_finished_dynamic_jobs_are_deleted,
    with_history_off_only_manual_runs_are_recorded,
);

async fn a_record_says_where_when_and_how_a_run_went(world: &World<'_>) {
    let slow = |ctx: JobContext| async move {
        tokio::time::sleep(secs(3)).await;
        ctx.set_output(ctx.fence());
    };
    let job = Job::for_handler("job", "slow").overlap(Overlap::Skip).trigger(rate(4).id("t"));
    let start =
        || world.node().handler("slow", slow).store(world.store.clone().node_name("alpha")).start();
    let node = start().await.unwrap();
    node.add(job).await.unwrap();
    node.shutdown().await;
    world.reach(6).await;
    let node = start().await.unwrap();
    world.pass(9).await;
    node.remove("job").await.unwrap();

    let [run, skipped] = &world.history("job").await[..] else { panic!("two runs") };
    assert_eq!((run.info().trigger_id(), run.info().scheduled_at()), (Some("t"), at(4)));
    assert_eq!((run.started_at(), run.ended_at()), (Some(at(6)), at(9)));
    assert_eq!((run.lateness(), run.duration(), run.attempts()), (secs(2), secs(3), 1));
    assert_eq!((run.outcome(), run.output()), (&Outcome::Succeeded, Some(&json!(run.fence()))));
    let node_id = world.nodes().await[0].id();
    assert_eq!((run.node(), run.node_id()), (Some("alpha"), Some(node_id)));
    assert_eq!(skipped.outcome(), &Outcome::Skipped(SkipReason::Overlap));
    assert_eq!((skipped.info().scheduled_at(), skipped.node()), (at(8), None));
}

async fn errors_can_be_listed_alone(world: &World<'_>) {
    async fn panics() {
        panic!("boom");
    }
    let node = world.start().await;
    let jobs = [
        Job::for_handler("fine", "note"),
        Job::for_handler("fails", "fail").data("no luck"),
        Job::new("panics", panics),
        Job::for_handler("slow", "work").data(9).timeout(secs(1)),
    ];
    node.add_all(
        jobs.into_iter().zip(1..).map(|(job, second)| job.trigger(Trigger::at(at(second)))),
    )
    .await
    .unwrap();
    world.pass(5).await;

    let errors = world.runs(RunFilter::new().errors_only()).await.unwrap();
    let [slow, panicked, failed] = errors.runs() else { panic!("{errors:?}") };
    assert_eq!(slow.outcome(), &Outcome::TimedOut);
    assert!(matches!(panicked.outcome(), Outcome::Panicked(why) if why.message().contains("boom")));
    assert_eq!(failed.outcome(), &Outcome::failed("no luck"));
    let none = world.runs(RunFilter::new().errors_only().job("fine")).await.unwrap();
    assert!(none.runs().is_empty());
}

async fn pages_hold_each_run_once_though_many_end_together(world: &World<'_>) {
    let node = world.start().await;
    node.add_all((0..10).map(|number| every(&number.to_string(), 1))).await.unwrap();
    world.pass(3).await;

    let (mut pages, mut filter) = (Vec::new(), Some(RunFilter::new().limit(6)));
    while let Some(next) = filter {
        let page = world.runs(next).await.unwrap();
        filter = page.next_page();
        pages.push(page.runs().to_vec());
    }
    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [6; 5]);
    let runs = pages.concat();
    assert!(runs.is_sorted_by(|a, b| a.ended_at() >= b.ended_at()));
    assert_eq!(HashSet::<_>::from_iter(runs.iter().map(|run| run.info().run_id())).len(), 30);
    for limit in [0, 10_001] {
        let page = world.runs(RunFilter::new().limit(limit)).await;
        assert_eq!(page.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

async fn old_runs_and_finished_dynamic_jobs_are_deleted(world: &World<'_>) {
    let store = world.store.clone().retention(secs(10));
    let node = world.node().store(store).job(once("declared", 1)).start().await.unwrap();
    let kept = [Job::for_handler("on request", "note"), once("paused", 1), once("recent", 12)];
    node.add_all(kept.into_iter().chain([once("old", 1)])).await.unwrap();
    node.pause("paused").await.unwrap();
    world.pass(10).await;
    assert!(exists(&node, "old").await && world.history("old").await.len() == 1);

    world.pass(16).await;
    let left = world.database.sql("SELECT id FROM scheduler_jobs ORDER BY id").await;
    assert_eq!(left, ["declared", "on request", "paused", "recent"]);
    assert_eq!(world.database.sql("SELECT job_id FROM scheduler_runs").await, ["recent"]);
    assert_eq!(info(&node, "declared").await.state(), JobState::Finished);
}

async fn with_history_off_only_manual_runs_are_recorded(world: &World<'_>) {
    let node = world.node().store(world.store.clone().keep_history(false)).start().await.unwrap();
    node.add(every("job", 1)).await.unwrap();
    world.pass(2).await;
    let manual = node.run_now("job").await.unwrap().await;

    assert_eq!(
        Vec::from_iter(
            world.history("job").await.iter().map(AsRef::<scheduler_runtime::FinishedRun>::as_ref)
        ),
        [&manual]
    );
    assert_eq!(info(&node, "job").await.stats().succeeded(), 3);
}
