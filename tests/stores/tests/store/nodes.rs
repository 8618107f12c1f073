//! Several nodes on one store. In virtual time they learn of each other by polling alone.

use scheduler_runtime::{CancelReason, ErrorKind, Job, JobFilter, JobState, Outcome, Trigger};

use crate::support::*;

on_both_stores!(in_virtual_time:
    each_slot_runs_on_one_node,
    a_pause_and_a_removal_hold_on_the_other_node,
    a_manual_run_is_awaited_on_a_node_that_lacks_the_handler,
    a_run_is_cancelled_from_another_node,
    namespaces_share_nothing,
    attributes_set_the_scope_and_the_recovery,
    a_node_claims_no_more_than_it_can_start,
    a_backlog_for_one_handler_does_not_starve_another,
    the_live_nodes_are_listed,
);

mod annotated {
    use scheduler_runtime::{JobContext, State, scheduled};

    use crate::support::{Starts, note};

    #[scheduled(id = "everywhere", cron = "2 * * * * *", scope = "node")]
    async fn everywhere(ctx: JobContext, starts: State<Starts>) {
        note(ctx, starts).await;
    }

    #[scheduled(id = "at most once", cron = "2 * * * * *", recovery = "abandon")]
    async fn at_most_once(ctx: JobContext, starts: State<Starts>) -> Result<(), String> {
        note(ctx.clone(), starts).await;
        Err(ctx.cancelled().await.to_string())
    }
}

fn work(id: &str, length: u64) -> Job {
    Job::for_handler(id, "work").data(length).trigger(Trigger::at(at(0)))
}

async fn each_slot_runs_on_one_node(world: &World<'_>) {
    for _ in 0..3 {
        world.node().job(every("job", 2)).start().await.unwrap();
    }
    world.pass(6).await;
    assert_eq!(world.starts("job"), [2, 4, 6]);
}

async fn a_pause_and_a_removal_hold_on_the_other_node(world: &World<'_>) {
    let (_worker, manager) = (world.start().await, world.bare_node().start().await.unwrap());
    manager.add(every("job", 3)).await.unwrap();
    world.pass(5).await;
    manager.pause("job").await.unwrap();
    world.pass(7).await;
    manager.resume("job").await.unwrap();
    world.pass(11).await;
    manager.remove("job").await.unwrap();
    world.pass(15).await;
    assert_eq!(world.starts("job"), [3, 9]);
}

async fn a_manual_run_is_awaited_on_a_node_that_lacks_the_handler(world: &World<'_>) {
    let (_worker, manager) = (world.start().await, world.bare_node().start().await.unwrap());
    assert_refused(manager.add(Job::for_handler("job", "ecko")).await, ErrorKind::Invalid, "echo");
    manager.add(Job::for_handler("job", "echo").data(json!({"a": 1}))).await.unwrap();
    let run = manager.run_now_with("job", json!({"b": 2})).await.unwrap().await;
    assert_eq!(
        (run.outcome(), run.output()),
        (&Outcome::Succeeded, Some(&json!({"a": 1, "b": 2})))
    );
}

async fn a_run_is_cancelled_from_another_node(world: &World<'_>) {
    let (_worker, manager) = (world.start().await, world.bare_node().start().await.unwrap());
    manager.add(Job::for_handler("job", "work").data(60).retries(3)).await.unwrap();
    let runs = [manager.run_now("job").await.unwrap(), manager.run_now("job").await.unwrap()];
    world.pass(2).await;

    for run in runs.into_iter().rev() {
        let id = run.run_id();
        manager.cancel(id).await.unwrap();
        assert_eq!(run.await.outcome(), &Outcome::Cancelled(CancelReason::Requested));
        assert_eq!(manager.cancel(id).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert!(world.clock.now() <= at(4), "each node needs one poll");
    assert_eq!(world.starts("job").len(), 1);
}

async fn namespaces_share_nothing(world: &World<'_>) {
    let theirs = world.store.clone().namespace("o'ther").retention(secs(1));
    let (node, other) =
        (world.start().await, world.node().store(theirs.clone()).start().await.unwrap());
    node.add_all([every("job", 2).group("g"), once("done", 1)]).await.unwrap();
    node.add(work("long", 60)).await.unwrap();
    other.add(every("job", 3).group("g")).await.unwrap();
    world.pass(3).await;

    let run = info(&node, "long").await.running()[0].run_id();
    assert_eq!(other.cancel(run).await.unwrap_err().kind(), ErrorKind::NotFound);
    other.pause_all().await.unwrap();
    assert_eq!(other.remove_group("g").await.unwrap(), 1);
    world.pass(6).await;

    assert_eq!(world.starts("job"), [2, 3, 4, 6]);
    assert_eq!(world.history("job").await.len(), 3);
    assert!(exists(&node, "done").await && !exists(&other, "done").await);
    assert_eq!(other.nodes().await.unwrap().len(), 1);
}

async fn attributes_set_the_scope_and_the_recovery(world: &World<'_>) {
    let start = || world.node().discover_in(module_path!()).start();
    let nodes = [start().await.unwrap(), start().await.unwrap()];
    world.pass(2).await;
    for node in nodes {
        node.shutdown().await;
    }
    start().await.unwrap();
    world.pass(6).await;

    assert_eq!(world.starts("everywhere"), [2, 2]);
    assert_eq!(world.starts("at most once"), [2]);
    let run = &world.history("at most once").await[0];
    assert_eq!(run.outcome(), &Outcome::Cancelled(CancelReason::Shutdown));
    assert_eq!(world.database.sql("SELECT id FROM scheduler_jobs").await, ["at most once"]);
}

async fn a_node_claims_no_more_than_it_can_start(world: &World<'_>) {
    let ids = ["a", "b", "c", "d", "e"];
    let small = world.node().max_concurrent_runs(2).start().await.unwrap();
    small.add_all(ids.map(|id| work(id, 10))).await.unwrap();
    world.reach(3).await;
    let running = JobFilter::new().state(JobState::Running);
    assert_eq!(small.count_jobs(running).await.unwrap(), 2);

    world.start().await;
    world.pass(3).await;
    let mut starts = ids.map(|id| world.starts(id)).concat();
    starts.sort();
    assert_eq!(starts, [0, 0, 3, 3, 3]);
}

async fn a_backlog_for_one_handler_does_not_starve_another(world: &World<'_>) {
    let node = world.node().max_concurrent_runs(1).start().await.unwrap();
    node.add_all((0..100).map(|number| work(&number.to_string(), 1))).await.unwrap();
    node.add(once("other", 2)).await.unwrap();
    // Each of the five handlers has a turn, and so have the declared jobs.
    world.pass(2 + 6).await;
    assert_eq!(world.starts("other").len(), 1);
}

async fn the_live_nodes_are_listed(world: &World<'_>) {
    let named = |name| world.bare_node().store(world.store.clone().node_name(name).lease(secs(3)));
    let first = named("twin").handler("b", note).handler("a", note).start().await.unwrap();
    world.reach(2).await;
    named("twin").start().await.unwrap();
    world.pass(9).await;

    let nodes = world.nodes().await;
    let shown = Vec::from_iter(nodes.iter().map(|node| (node.name(), node.started_at())));
    assert_eq!(shown, [("twin", at(0)), ("twin", at(2))]);
    assert_eq!(nodes[0].handlers(), ["a", "b"]);
    assert!(nodes[0].last_seen_at() >= at(8) && nodes[0].id() != nodes[1].id());

    first.shutdown().await;
    assert_eq!(world.nodes().await, nodes[1..]);
}

#[cfg(feature = "servers")]
#[test]
fn no_virtual_time_passes_while_a_node_that_leaves_waits_for_its_connections() {
    use scheduler_runtime::sqlx::postgres::PgPoolOptions;
    use scheduler_runtime::{Clock, Store};

    // The options go for the node's own connections too, and each is slow to return to its pool.
    let options = PgPoolOptions::new().after_release(|_, _| {
        let (returned, returning) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            std::thread::sleep(secs(1) / 5);
            returned.send(true)
        });
        Box::pin(async { Ok(returning.await.unwrap()) })
    });
    let database = Database::new(Backend::Postgres);
    runtime(true).block_on(patiently(async {
        let (pool, clock) = (options.connect_lazy(&database.url).unwrap(), Clock::simulated(at(0)));
        let store = still(Store::from_pool(pool)).await.unwrap().__in_virtual_time(clock.clone());
        let node = Database::node_on(store).clock(clock.clone()).start().await.unwrap();
        node.shutdown().await;
        assert_eq!(clock.now(), at(0));
    }));
}
