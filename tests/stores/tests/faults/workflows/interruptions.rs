//! A node that fails at each statement of the transaction that ends a step and releases the next.
//!
//! It is the reply that is lost. Losing the statement itself would leave the server as the one
//! before did, and differs only for `COMMIT`, which is tried both ways.

use scheduler_store_tests::protocol::{Order, Plan, StepPlan, Verdict};
use scheduler_store_tests::{Postgres, Proxy, Trap};

use crate::checker::check;
use crate::harness::{Cluster, Database, SHORT_LEASE, each, wait_until};
use crate::interruptions::Fault;

#[test]
fn a_workflow_goes_on_wherever_a_release_is_cut_off_or_killed() {
    let server = Postgres::new();
    let database = Database::at(server.url());
    let [opening, release] = rehearse(&server, &database);
    // A `BEGIN` doesn't say what it begins, so a trap there would catch the step's claim.
    let points = (1..release.len()).map(|own| (own, true)).chain([(release.len() - 1, false)]);
    for fault in [Fault::Cut, Fault::Kill] {
        each(points.clone().map(|point| (fault, point)), |(fault, (statement, is_delivered))| {
            let trap =
                Trap { after: opening.clone(), at: release[..=statement].to_vec(), is_delivered };
            interrupt(&Cluster::new(&database), &Proxy::new(&server), trap, fault);
        });
    }
}

fn chain() -> Plan {
    Plan::now("job").with_steps([StepPlan::new("first", &[]), StepPlan::new("second", &["first"])])
}

/// The transactions that release the first step and the second, from an undisturbed run.
fn rehearse(server: &Postgres, database: &Database) -> [Vec<String>; 2] {
    let (cluster, proxy) = (Cluster::new(database), Proxy::new(server));
    let mut node = cluster.node("node").via(proxy.url()).lease(SHORT_LEASE).start();
    node.add(chain());
    cluster.record("job");
    let opening = ["INSERT INTO scheduler_workflows", "INSERT INTO scheduler_jobs"];
    let release = ["INSERT INTO scheduler_steps", "INSERT INTO scheduler_jobs"];
    [opening, release].map(|marks| {
        let has = |own: &[String], mark| own.iter().any(|statement| statement.contains(mark));
        let mut all = proxy.transactions().into_iter();
        all.find(|own| marks.iter().all(|mark| has(own, mark))).expect(marks[0])
    })
}

fn interrupt(cluster: &Cluster, proxy: &Proxy, trap: Trap, fault: Fault) {
    let mut victim = cluster.node("victim").via(proxy.url()).lease(SHORT_LEASE).start();
    let is_committed = trap.is_delivered && trap.at.last().unwrap() == "COMMIT";
    proxy.set(trap);
    // On a busy machine the server may end the transaction for being idle.
    wait_until("the job to be added", || victim.try_ask(Order::Add(vec![chain()])).is_ok());
    wait_until("the trap to spring", || proxy.has_sprung());

    let node = fault.strike(victim, proxy).unwrap_or_else(|| cluster.node("heir").start());
    assert_eq!(cluster.record("job").verdict, Verdict::Completed);
    node.stop();
    check(cluster, SHORT_LEASE);

    if fault == Fault::Kill {
        let ran_on = |node: &str| cluster.nodes_of("job", "first").contains(&node.into());
        assert_eq!((ran_on("victim"), ran_on("heir")), (true, !is_committed));
    }
}
