//! One run that kills every process that starts it.

use scheduler_store_tests::load_size;
use scheduler_store_tests::protocol::Plan;

use crate::checker::{Evidence, check};
use crate::harness::{Cluster, SHORT_LEASE, Submission, each, ms, on_each_store, wait_for};

/// Two in the crowd, one among a few other suspects, and the three that count against it.
const MOST_CRASHES: usize = 6;

#[test]
fn a_run_that_kills_its_process_is_the_only_one_to_fail() {
    on_each_store(|cluster| {
        each(Submission::ALL, |submission| poison(&Cluster::new(cluster.database), submission));
    });
}

fn poison(cluster: &Cluster, submission: Submission) {
    let others = load_size(200, 1000);
    // They outlast the poison run, so that they are lost with it.
    let mut plans = Vec::from_iter((0..others).map(|n| Plan::now(n.to_string()).lasting(ms(50))));
    plans.insert(others / 2, Plan::now("poison").aborting());
    cluster.client().ask(submission.order(plans));

    for crashes in 0.. {
        assert!(crashes <= MOST_CRASHES, "the poison run is never given up");
        let mut node = cluster.node(&format!("node-{crashes}")).lease(SHORT_LEASE).spawn();
        let is_done = || Evidence::of(cluster, SHORT_LEASE).outstanding().is_empty();
        let has_survived = wait_for("a crash, or every run to end", || match node.has_aborted() {
            true => Some(false),
            false => is_done().then_some(true),
        });
        if has_survived {
            assert!(crashes >= 3, "the poison run is given up after {crashes} crashes");
            break;
        }
    }
    let counts = check(cluster, SHORT_LEASE);
    assert_eq!((counts.successes, counts.poisoned, counts.given_up), (others, 1, 0));
    assert!(counts.recoveries >= 2, "{counts:?}");
}
