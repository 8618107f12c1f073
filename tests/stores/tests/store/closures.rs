//! A closure can't be stored, so its job runs only on the nodes that have been given it.

use scheduler_runtime::{ErrorKind, Job, JobState, Scheduler};

use crate::support::*;

on_both_stores!(in_virtual_time:
    replace_gives_an_orphan_its_closure_back,
    so_does_an_identical_add_though_it_is_refused,
    a_different_add_does_not,
);

fn job(period: u64) -> Job {
    Job::new("job", note).trigger(rate(period))
}

/// A node at 6 s, of which a closure's job ran at 4 s on the one before.
async fn orphaned(world: &World<'_>) -> Scheduler {
    let node = world.start().await;
    node.add(job(4)).await.unwrap();
    world.pass(4).await;
    let node = world.restart(node, 6).await;
    assert_eq!(info(&node, "job").await.state(), JobState::Orphaned);
    node
}

async fn replace_gives_an_orphan_its_closure_back(world: &World<'_>) {
    let node = orphaned(world).await;
    node.replace(job(4)).await.unwrap();
    world.pass(8).await;
    assert_eq!(world.starts("job"), [4, 8]);
    assert_eq!(info(&node, "job").await.stats().succeeded(), 2);
}

async fn so_does_an_identical_add_though_it_is_refused(world: &World<'_>) {
    let node = orphaned(world).await;
    assert_refused(node.add(job(4)).await, ErrorKind::AlreadyExists, "job");
    world.pass(8).await;
    assert_eq!(world.starts("job"), [4, 8]);
    assert_eq!(info(&node, "job").await.state(), JobState::Scheduled);
}

async fn a_different_add_does_not(world: &World<'_>) {
    let node = orphaned(world).await;
    assert_refused(node.add(job(3)).await, ErrorKind::AlreadyExists, "job");
    world.pass(12).await;
    assert_eq!(world.starts("job"), [4]);
    assert_eq!(info(&node, "job").await.state(), JobState::Orphaned);
}
