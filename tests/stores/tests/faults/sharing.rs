//! Idle nodes share long runs.

use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Order, Plan, When};

use crate::harness::{attempts, ms, on_each_store, wait_until};

/// How evenly they share depends on how soon each wakes, which a busy machine decides. So the benchmarks measure
/// that, and this freezes all the nodes but one. It must then leave most of the runs for a while, and not for good.
#[test]
fn a_node_that_has_peers_takes_long_runs_little_by_little() {
    on_each_store(|cluster| {
        let peer = cluster.node("peer").start();
        cluster.database.between_writes(|| peer.freeze());
        let mut node = cluster.node("node").holding_runs().start();
        let at = Utc::now() + ms(500);
        node.ask(Order::Enqueue((0..60).map(|n| Plan::new(n.to_string(), When::At(at))).collect()));
        wait_until("all the runs to start", || cluster.log.read(attempts).len() == 60);

        let mut delays =
            Vec::from_iter(cluster.log.read(attempts).iter().map(|own| own.started - at));
        delays.sort();
        assert!(
            delays[20].num_milliseconds() >= 90 && delays[59].num_milliseconds() >= 134,
            "{delays:?}"
        );
        [peer, node].into_iter().for_each(|own| own.kill());
    });
}
