//! The items of a fan-out, and the copies of a broadcast, on a node that dies.

use scheduler_runtime::{Job, Step};
use scheduler_store_tests::protocol::{ON_TASK, Plan, StepPlan, Verdict, Work};

use crate::checker::check;
use crate::harness::{Attempt, Node, SHORT_LEASE, on_each_store, wait_until};

const ITEMS: usize = 12;
/// With one place for its copy, a node has two for items. So the six that are live need all three nodes.
const ROOM: usize = 3;
const PARALLELISM: u32 = 6;

#[test]
fn a_killed_nodes_items_run_elsewhere_and_its_copy_of_a_broadcast_fails() {
    on_each_store(|cluster| {
        let node = |label| cluster.node(label).max_concurrent_runs(ROOM);
        let mut heirs = ["a", "b"].map(|label| node(label).start());
        let victim = node("victim").lease(SHORT_LEASE).start();
        let gated = Work { gate: Some("gate".into()), ..Work::default() };
        let copies = || cluster.step_attempts("broadcast", "copy");
        let items = || cluster.step_attempts("fan-out", "map");

        let step = Step::for_handler("copy", ON_TASK).data(&gated).broadcast();
        let broadcast = Job::workflow("broadcast", [step]);
        let broadcast = cluster.call(async |own| own.enqueue(broadcast).await).unwrap().run_id();
        wait_until("a copy on each node", || copies().len() >= 3);
        let steps = StepPlan::map_reduce(vec![gated; ITEMS], PARALLELISM);
        heirs[0].add(Plan::now("fan-out").with_steps(steps));
        let on = |node: &str| Vec::from_iter(items().into_iter().filter(|own| own.node == node));
        wait_until("items on each node", || {
            ["a", "b", "victim"].iter().all(|own| on(own).len() >= 2)
        });

        victim.kill();
        heirs.iter_mut().for_each(|node| node.open("gate"));
        assert_eq!(cluster.record("fan-out").verdict, Verdict::Completed);
        assert_eq!(cluster.record("broadcast").verdict, Verdict::NodeGone);
        heirs.into_iter().for_each(Node::stop);

        for lost in on("victim") {
            let is_heir = |own: &&Attempt| own.run == lost.run && own.node != "victim";
            assert_eq!(items().iter().filter(is_heir).count(), 1, "{lost:?}");
        }
        assert_eq!(cluster.step_attempts("fan-out", "reduce").len(), 1);
        let ends = cluster.steps([&broadcast.to_string()].into());
        for copy in copies() {
            let end = ends.iter().find(|end| end.run == copy.run).unwrap();
            let expected = match copy.node.as_str() {
                "victim" => Verdict::NodeGone,
                _ => Verdict::Succeeded { fence: copy.fence },
            };
            assert_eq!(end.verdict, expected, "{copy:?}");
        }
        assert_eq!(check(cluster, SHORT_LEASE).fan_outs, 1);
    });
}
