//! A run costs the same however many wait behind it.

use std::time::Duration;

use scheduler_runtime::{Job, JobContext, Limit, Misfire, State, Trigger};
use scheduler_store_tests::load_size;
use tokio::time::sleep;

use super::meter::{Cost, Meter, Metered, with_meter};
use crate::support::*;

on_both_stores!(with_meter:
    a_run_costs_the_same_before_ten_thousand_catch_up_slots,
    a_run_costs_the_same_before_a_hundred_slots_with_large_data,
    an_enqueued_run_costs_the_same_before_many_others,
    a_run_under_a_limit_costs_the_same_before_many_others,
);

/// How many runs are measured.
const RUNS: u32 = 8;
const LENGTH: Duration = Duration::from_millis(10);

async fn brief(ctx: JobContext, starts: State<Starts>) {
    note(ctx, starts).await;
    sleep(LENGTH).await;
}

/// The cost of some runs, one after another, once the first has started.
fn cost_of_runs(store: &Metered, started: impl Fn() -> usize) -> Cost {
    store.run(async { sleep(LENGTH / 2).await });
    let before = started();
    let cost = store.cost(async { sleep(LENGTH * RUNS).await });
    assert_eq!((before, started() - before), (1, RUNS as usize));
    cost
}

fn catching_up(meter: &Meter, slots: u32, trigger: Trigger) -> Cost {
    meter.on_new_store(|store| {
        let world = &store.world;
        let start = || world.node().handler("brief", brief).start();
        let node = store.run(async {
            let job = Job::for_handler("job", "brief").misfire(Misfire::CatchUp);
            let node = start().await.unwrap();
            node.add(job.max_catch_up(slots).trigger(trigger)).await.unwrap();
            node.shutdown().await;
            world.reach(u64::from(slots) * 3600 + 1800).await;
            start().await.unwrap()
        });
        let cost = cost_of_runs(store, || world.starts("job").len());
        let stats = store.run(info(&node, "job")).stats().clone();
        assert_eq!((stats.succeeded(), stats.misfired(), stats.skipped()), (RUNS.into(), 0, 0));
        cost
    })
}

fn a_run_costs_the_same_before_ten_thousand_catch_up_slots(meter: &Meter) {
    let [few, many] = [100, 10_000].map(|slots| catching_up(meter, slots, rate(3600)));
    many.assert_level_with(&few, "a run");
}

fn a_run_costs_the_same_before_a_hundred_slots_with_large_data(meter: &Meter) {
    let trigger = rate(3600).data("x".repeat(load_size(100_000, 1_048_000)));
    let [few, many] = [RUNS + 2, 100].map(|slots| catching_up(meter, slots, trigger.clone()));
    many.assert_level_with(&few, "a run");
}

fn an_enqueued_run_costs_the_same_before_many_others(meter: &Meter) {
    let [few, many] = [100, 10_000].map(|runs| {
        meter.on_new_store(|store| {
            let world = &store.world;
            let _node = store.run(async {
                let node = world.node().handler("brief", brief).max_concurrent_runs(1);
                let node = node.start().await.unwrap();
                let jobs = (0..runs).map(|n| Job::for_handler(n.to_string(), "brief"));
                node.enqueue_all(jobs).await.unwrap();
                node
            });
            cost_of_runs(store, || (0..runs).map(|n| world.starts(&n.to_string()).len()).sum())
        })
    });
    many.assert_level_with(&few, "a run");
}

/// Two start at once, so that one statement writes several of the rows that one call has enqueued.
fn a_run_under_a_limit_costs_the_same_before_many_others(meter: &Meter) {
    let [few, many] = [100, 10_000].map(|runs| {
        meter.on_new_store(|store| {
            let node = store.run(async {
                let node = store.world.node().handler("brief", brief);
                let node = node.limit(Limit::new("pool").concurrency(0)).start().await.unwrap();
                let jobs =
                    (0..runs).map(|n| Job::for_handler(n.to_string(), "brief").limit("pool"));
                node.enqueue_all(jobs).await.unwrap();
                node
            });
            let cost = store.cost(async {
                node.set_limit(Limit::new("pool").concurrency(2)).await.unwrap();
                sleep(LENGTH * RUNS + LENGTH / 2).await;
            });
            let started = (0..100).filter(|n| !store.world.starts(&n.to_string()).is_empty());
            assert_eq!(started.count(), 2 * (RUNS as usize + 1));
            cost
        })
    });
    many.assert_level_with(&few, "a run");
}
