//! The retention counts from when a job finished, and shows in health when it can't be applied.

use scheduler_runtime::HealthProblemKind;

use crate::refused::{allow, forbid};
use crate::support::*;

on_both_stores!(in_virtual_time:
    a_finished_job_expires_on_time_however_often_it_is_paused,
    a_finished_job_that_is_run_again_is_kept_anew,
    retention_that_keeps_failing_shows_in_health,
);

async fn keeping_for_ten_seconds(world: &World<'_>) -> scheduler_runtime::Scheduler {
    let store = world.store.clone().retention(secs(10)).node_name("blue");
    let node = world.node().store(store).start().await.unwrap();
    node.add(once("job", 1).group("g")).await.unwrap();
    node
}

async fn a_finished_job_expires_on_time_however_often_it_is_paused(world: &World<'_>) {
    let node = keeping_for_ten_seconds(world).await;
    for second in [4, 8, 13] {
        world.pass(second).await;
        node.pause_all().await.unwrap();
        node.resume_all().await.unwrap();
        node.pause_group("g").await.unwrap();
        node.resume_group("g").await.unwrap();
        node.pause("job").await.unwrap();
        node.resume("job").await.unwrap();
    }
    world.pass(15).await;
    assert!(!exists(&node, "job").await);
}

async fn a_finished_job_that_is_run_again_is_kept_anew(world: &World<'_>) {
    let node = keeping_for_ten_seconds(world).await;
    world.pass(8).await;
    node.run_now("job").await.unwrap().await;
    world.pass(19).await;
    assert!(exists(&node, "job").await);
    world.pass(20).await;
    assert!(!exists(&node, "job").await);
}

async fn retention_that_keeps_failing_shows_in_health(world: &World<'_>) {
    forbid(world.database, "DELETE", "scheduler_runs", "true").await;
    let node = keeping_for_ten_seconds(world).await;
    world.pass(16).await;
    assert!(node.health().await.is_healthy());

    world.pass(19).await;
    let outside = look_at(&world.store, async |tool| tool.health().await).await;
    let reason = "deleting what is past its retention keeps failing: ";
    for (health, start) in [(node.health().await, ""), (outside, r#"on node "blue", "#)] {
        let [problem] = &health.problems()[..] else { panic!("{health:?}") };
        assert_eq!(problem.kind(), HealthProblemKind::MaintenanceFailing);
        assert!(problem.reason().starts_with(&format!("{start}{reason}")), "{problem}");
        assert!(problem.reason().ends_with("forbidden"), "{problem}");
    }

    allow(world.database, "scheduler_runs").await;
    world.pass(23).await;
    assert!(look_at(&world.store, async |tool| tool.health().await).await.is_healthy());
    assert!(world.history("job").await.is_empty());
}
