//! Overdue work that no live node can run is in nobody's way.

use scheduler_runtime::{Job, Scheduler, Trigger};
use scheduler_store_tests::load_size;

use super::meter::{Cost, Meter, with_meter};
use crate::support::*;

on_both_stores!(with_meter:
    a_manual_run_costs_the_same_among_overdue_orphans,
    health_costs_the_same_among_overdue_orphans,
);

/// Half are closures, and half name a handler that only the same lost node had.
fn orphan(number: usize) -> Job {
    let id = format!("orphan-{number}");
    let job =
        if number.is_multiple_of(2) { Job::new(id, note) } else { Job::for_handler(id, "gone") };
    job.trigger(Trigger::at(at(5)))
}

fn cost_among(orphans: usize, meter: &Meter, work: impl AsyncFnOnce(&Scheduler)) -> Cost {
    meter.on_new_store(|store| {
        let world = &store.world;
        let node = store.run(async {
            let lost = world.node().handler("gone", note).start().await.unwrap();
            lost.add_all((0..orphans).map(orphan)).await.unwrap();
            lost.shutdown().await;
            world.reach(600).await;
            // A closure, so that its claim looks where the orphans are.
            let node = world.node().job(Job::new("manual", note)).start().await.unwrap();
            world.pass(661).await;
            node
        });
        store.cost(work(&node))
    })
}

fn assert_level(meter: &Meter, what: &str, work: impl AsyncFn(&Scheduler)) {
    let [few, many] = [2, load_size(10_000, 50_000)].map(|count| cost_among(count, meter, &work));
    many.assert_level_with(&few, what);
}

fn a_manual_run_costs_the_same_among_overdue_orphans(meter: &Meter) {
    assert_level(meter, "a manual run", async |node| {
        assert!(node.run_now("manual").await.unwrap().await.outcome().is_success());
    });
}

fn health_costs_the_same_among_overdue_orphans(meter: &Meter) {
    assert_level(meter, "health", async |node| {
        let health = node.health().await;
        assert!(health.is_reachable() && health.orphaned_jobs() > 0, "{health:?}");
    });
}
