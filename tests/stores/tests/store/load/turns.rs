//! Handlers that have work take turns.

use scheduler_runtime::{Job, JobContext, Scheduler, State, Trigger};
use tokio::time::sleep;

use crate::support::*;

on_both_stores!(in_virtual_time:
    a_backlog_of_one_shots_does_not_starve_another_handler,
    a_backlog_of_enqueued_runs_does_not_starve_another_handler,
);

const BACKLOG: usize = 500;

/// It has 100 handlers and room for four runs, and has the job "tick" on the second handler.
async fn crowded_node(world: &World<'_>) -> Scheduler {
    let slow = |ctx: JobContext, starts: State<Starts>| async {
        note(ctx, starts).await;
        sleep(secs(1)).await;
    };
    let first = world.bare_node().max_concurrent_runs(4).handler("00", slow);
    let builder = (1..100).fold(first, |builder, n| builder.handler(format!("{n:02}"), note));
    let node = builder.start().await.unwrap();
    node.add(Job::for_handler("tick", "01").trigger(rate(1))).await.unwrap();
    node
}

fn backlog() -> impl Iterator<Item = Job> {
    (0..BACKLOG).map(|n| Job::for_handler(n.to_string(), "00").trigger(Trigger::at(at(0))))
}

async fn assert_both_go_on(world: &World<'_>) {
    world.pass(20).await;
    assert_eq!(world.starts("tick"), Vec::from_iter(1..=20));
    let started: usize = (0..BACKLOG).map(|n| world.starts(&n.to_string()).len()).sum();
    assert_eq!(started, 4 * 21);
}

async fn a_backlog_of_one_shots_does_not_starve_another_handler(world: &World<'_>) {
    let node = crowded_node(world).await;
    node.add_all(backlog()).await.unwrap();
    assert_both_go_on(world).await;
}

async fn a_backlog_of_enqueued_runs_does_not_starve_another_handler(world: &World<'_>) {
    let node = crowded_node(world).await;
    node.enqueue_all(backlog()).await.unwrap();
    assert_both_go_on(world).await;
}
