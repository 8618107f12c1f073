//! The upgrade of a store while a node of the last release is working in it.

use std::path::{Path, PathBuf};

use scheduler_store_tests::Postgres;
use scheduler_store_tests::protocol::{Fact, Order, Plan, StepPlan, When, Work};

use crate::checker::{Evidence, check};
use crate::harness::{Cluster, Database, SHORT_LEASE, attempts, each, ms, wait_until};

const WHY: &str = "need a scheduler that knows format 2, and this one knows format 1; upgrade it";

#[test]
#[ignore = "needs the released node, which scripts/test-upgrade builds"]
fn a_released_node_stops_and_says_why_and_its_runs_are_each_completed_once() {
    let program = PathBuf::from(std::env::var_os("RELEASED_NODE").expect("RELEASED_NODE is set"));
    let server = Postgres::new();
    each([Database::unopened_sqlite(), Database::unopened(server.url())], |database| {
        upgrade_under(&program, &Cluster::new(&database));
    });
}

/// Runs that are leased, between attempts, waiting and in mid-workflow until the gate opens.
fn held_up() -> Vec<Plan> {
    let work = Work { gate: Some("gate".into()), ..Work::default() };
    let gated = |id| Plan { work: work.clone(), ..Plan::now(id) };
    let mut in_line = gated("in-line");
    in_line.triggers.push(When::At(scheduler_runtime::chrono::Utc::now() + ms(1)));
    let steps = [
        StepPlan::new("first", &[]),
        StepPlan::new("gated", &["first"]).gate("gate"),
        StepPlan::new("last", &["gated"]),
    ];
    vec![
        gated("leased"),
        in_line,
        Plan::now("retrying").failing(1, ms(6000)),
        Plan::now("workflow").with_steps(steps),
    ]
}

fn upgrade_under(program: &Path, cluster: &Cluster) {
    let tick = [Plan::new("tick", When::Rate(ms(100)))];
    let old = cluster.node("old").program(program).lease(2 * SHORT_LEASE).max_concurrent_runs(32);
    let mut old = old.declaring(&tick).start();
    old.ask(Order::Add(held_up()));
    ["leased", "in-line", "tick"].iter().for_each(|job| _ = cluster.start_on(&old, job));
    cluster.attempt("workflow", |own| own.run.slot.step.as_deref() == Some("gated"));
    old.wait_for("a failure", |fact| matches!(fact, Fact::Retrying(..)).then_some(()));
    // It is busy with these when the upgrade comes.
    old.ask(Order::Add((0..3000).map(|n| Plan::now(n.to_string()).lasting(ms(50))).collect()));
    wait_until("some runs to end", || cluster.log.read(attempts).len() > 200);

    let mut new = ["a", "b", "c"].map(|label| cluster.node(label).declaring(&tick).spawn());
    new.iter().for_each(|node| node.wait_until_ready());
    // Its handlers succeed now, too late for their results to count.
    old.open("gate");
    old.wait_for("the reason in its log", |fact| {
        matches!(fact, Fact::Remark(line) if line.contains(WHY)).then_some(())
    });
    let refusal = old.try_ask(Order::Add(vec![Plan::now("refused")])).unwrap_err();
    assert!(refusal.contains(WHY), "{refusal}");

    new.iter_mut().for_each(|node| node.open("gate"));
    cluster.attempt("tick", |attempt| attempt.node != "old");
    wait_until("every job to be done", || {
        let in_line = cluster.history().into_iter().filter(|own| own.run.slot.job == "in-line");
        in_line.count() == 2 && Evidence::of(cluster, SHORT_LEASE).outstanding().is_empty()
    });
    new.into_iter().for_each(|node| node.stop());
    old.kill();

    let counts = check(cluster, 2 * SHORT_LEASE);
    println!("{:?}: {counts:?}", cluster.database);
    assert_eq!((counts.acknowledged, counts.given_up, counts.workflows), (3004, 0, 1));
    assert!(counts.recoveries >= 3, "{counts:?}");
    // The attempts are in order of fence, so the old node has leased nothing since the upgrade.
    assert!(cluster.log.read(attempts).is_sorted_by_key(|attempt| attempt.node != "old"));
}
