//! Which nodes run the steps.

use scheduler_store_tests::protocol::{Plan, StepPlan, Verdict};

use super::diamond;
use crate::checker::check;
use crate::harness::{Node, SHORT_LEASE, on_each_store};

const BRANCHES: [&str; 2] = ["left", "right"];

#[test]
fn a_join_runs_once_after_two_branches_finish_together_on_two_nodes() {
    on_each_store(|cluster| {
        // Each branch's handler is on one node only, and either node can run the join.
        let mut nodes = BRANCHES.map(|name| cluster.node(name).with_handler(name).start());
        let jobs = Vec::from_iter((0..10).map(|round| format!("round-{round}")));
        for job in &jobs {
            let branch = |step: StepPlan| StepPlan { handler: Some(step.name.clone()), ..step };
            nodes[0].add(Plan::now(job).with_steps(diamond(|step| branch(step).gate(job))));
        }
        // One round at a time, so that the nodes have nothing to do but race.
        for job in &jobs {
            BRANCHES.iter().for_each(|step| _ = cluster.step_start(job, step));
            nodes.iter_mut().for_each(|node| node.open(job));
            assert_eq!(cluster.record(job).verdict, Verdict::Completed);
        }
        nodes.into_iter().for_each(Node::stop);

        for job in &jobs {
            assert_eq!(BRANCHES.map(|step| cluster.nodes_of(job, step)), [["left"], ["right"]]);
            assert_eq!(cluster.step_attempts(job, "join").len(), 1, "{job}");
        }
        check(cluster, SHORT_LEASE);
    });
}

#[test]
fn steps_spread_over_the_nodes_that_have_room() {
    on_each_store(|cluster| {
        let labels = ["a", "b", "c"];
        let mut nodes = labels.map(|label| cluster.node(label).max_concurrent_runs(1).start());
        let branches = ["x", "y", "z"];
        let steps = branches.map(|name| StepPlan::new(name, &["first"]).gate("gate"));
        let ends = [StepPlan::new("first", &[]), StepPlan::new("join", &branches)];
        nodes[0].add(Plan::now("job").with_steps(steps.into_iter().chain(ends)));

        let mut busy = branches.map(|step| cluster.step_start("job", step).node);
        busy.sort();
        assert_eq!(busy, labels);
        nodes.iter_mut().for_each(|node| node.open("gate"));
        assert_eq!(cluster.record("job").verdict, Verdict::Completed);
        nodes.into_iter().for_each(Node::stop);
        assert_eq!(check(cluster, SHORT_LEASE).step_starts, 5);
    });
}

#[test]
fn a_step_waits_for_a_node_that_has_its_handler() {
    on_each_store(|cluster| {
        let specialist =
            |label| cluster.node(label).without_handlers().with_handler("rare").start();
        specialist("introduces-the-handler").stop();
        let mut common = cluster.node("common").start();
        let branch = |step: StepPlan| if step.name == "left" { step.handler("rare") } else { step };
        common.add(Plan::now("job").with_steps(diamond(branch)));
        // The branches are released together, so the node has passed over the other by now.
        cluster.step_success("job", "right");

        let specialist = specialist("specialist");
        assert_eq!(cluster.record("job").verdict, Verdict::Completed);
        [common, specialist].into_iter().for_each(Node::stop);
        let nodes = ["first", "left", "right", "join"].map(|step| cluster.nodes_of("job", step));
        assert_eq!(nodes, [["common"], ["specialist"], ["common"], ["common"]]);
        check(cluster, SHORT_LEASE);
    });
}
