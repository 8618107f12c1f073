//! Nodes behind PgBouncer in transaction mode, where no notification arrives.

use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Ending, Order, Plan, Verdict, When};
use scheduler_store_tests::{PgBouncer, Postgres};

use crate::checker::check;
use crate::harness::{Cluster, Database, SHORT_LEASE, ms};

fn behind_pgbouncer(test: impl FnOnce(&Cluster)) {
    let server = Postgres::new();
    let bouncer = PgBouncer::new(&server);
    let database = Database::at(bouncer.url());
    test(&Cluster::new(&database));
}

#[test]
fn two_nodes_with_one_name_run_each_slot_once_and_both_obey_a_pause() {
    behind_pgbouncer(|cluster| {
        let plans = ["job", "witness"].map(|id| Plan::new(id, When::Rate(ms(100))));
        let [mut a, mut b] =
            ["a", "b"].map(|label| cluster.node(label).named("host").declaring(&plans).start());
        assert_eq!(cluster.live_nodes(), ["host", "host"]);
        cluster.start_on(&a, "job");
        cluster.start_on(&b, "job");

        a.ask(Order::Pause("job".into()));
        let paused = Utc::now();
        assert_eq!(b.describe("job").state, "Paused");
        // Each node goes on claiming, and would have come across the job.
        for node in [&a, &b] {
            cluster.attempt("witness", |own| {
                own.node == node.label && own.run.slot.time > paused + ms(500)
            });
        }
        let resumed = Utc::now();
        b.ask(Order::Resume("job".into()));
        cluster.slot_after("job", resumed);
        a.stop();
        b.stop();

        let mut slots = cluster.attempts("job").into_iter().map(|attempt| attempt.run.slot.time);
        assert_eq!(slots.find(|slot| (paused..resumed).contains(slot)), None);
        assert_eq!(check(cluster, SHORT_LEASE).recoveries, 0);
    });
}

#[test]
fn a_cancel_request_reaches_the_node_that_has_the_run() {
    behind_pgbouncer(|cluster| {
        // No renewal falls due, so it is polling that has to bring the request.
        let worker = cluster.node("worker").lease(ms(3_600_000)).holding_runs().start();
        let mut console = cluster.node("console").without_handlers().start();
        console.add(Plan::now("job"));
        console.ask(Order::Cancel(cluster.start_on(&worker, "job").run.id));

        let cancelled = Ending::Cancelled(Verdict::CancelledOnRequest);
        assert_eq!(cluster.end_on(&worker, "job").ending(), Some(&cancelled));
        assert_eq!(cluster.record("job").verdict, Verdict::CancelledOnRequest);
        worker.stop();
        assert_eq!(cluster.attempts("job").len(), 1);
    });
}
