//! How far behind a scheduler says that it is.

use scheduler_runtime::{Clock, Job, Scheduler, Trigger};
use tokio::time::sleep;

use crate::support::*;

on_both_stores!(in_virtual_time:
    lag_is_the_wait_for_room_in_a_store,
    lag_is_the_wait_for_a_node_that_has_the_handler,
);

/// For a node with room for one run.
async fn assert_lag_is_the_wait_for_room(node: Scheduler) {
    let job = |id, second| Job::new(id, || sleep(secs(10))).trigger(Trigger::at(at(second)));
    node.add_all([job("first", 1), job("second", 4)]).await.unwrap();
    sleep(secs(2)).await;
    // It waits for its own job, which is no lag.
    let own = node.run_now("first").await.unwrap().run_id();
    for (wait, lag) in [(1, 0), (4, 3)] {
        sleep(secs(wait)).await;
        let health = node.health().await;
        assert_eq!((health.is_reachable(), health.lag()), (true, secs(lag)));
    }
    node.cancel(own).await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(node.health().await.lag(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn lag_is_the_wait_for_room_in_memory() {
    let builder = Scheduler::builder().no_discovery().clock(Clock::simulated(at(0)));
    assert_lag_is_the_wait_for_room(builder.max_concurrent_runs(1).start().await.unwrap()).await;
}

async fn lag_is_the_wait_for_room_in_a_store(world: &World<'_>) {
    assert_lag_is_the_wait_for_room(world.node().max_concurrent_runs(1).start().await.unwrap())
        .await;
}

async fn lag_is_the_wait_for_a_node_that_has_the_handler(world: &World<'_>) {
    world.start().await.shutdown().await;
    let manager = world.bare_node().start().await.unwrap();
    manager.add_all([once("paused", 1), once("late", 2)]).await.unwrap();
    manager.pause("paused").await.unwrap();
    world.reach(7).await;
    assert_eq!(manager.health().await.lag(), secs(5));

    world.start().await;
    world.pass(7).await;
    assert_eq!(manager.health().await.lag(), secs(0));
}
