//! A crash, a deploy or a cancellation in the middle of a run.

use scheduler_store_tests::protocol::{Ending, Order, Plan, StepPlan, Verdict};

use super::diamond;
use crate::checker::check;
use crate::harness::{Node, SHORT_LEASE, on_each_store, wait_until};

#[test]
fn a_killed_workflow_goes_on_where_it_was() {
    on_each_store(|cluster| {
        let mut victim = cluster.node("victim").lease(SHORT_LEASE).start();
        let branch = |step: StepPlan| if step.name == "right" { step.gate("gate") } else { step };
        victim.add(Plan::now("job").with_steps(diamond(branch)));
        cluster.step_success("job", "left");
        cluster.step_start("job", "right");
        victim.kill();

        let mut heir = cluster.node("heir").start();
        heir.open("gate");
        assert_eq!(cluster.record("job").verdict, Verdict::Completed);
        heir.stop();
        let on_heir = cluster.attempts("job").into_iter().filter(|own| own.node == "heir");
        let steps = Vec::from_iter(on_heir.map(|own| (own.run.slot.step.unwrap(), own.number)));
        assert_eq!(steps, [("right".into(), 1), ("join".into(), 1)]);
        check(cluster, SHORT_LEASE);
    });
}

#[test]
fn a_run_finishes_on_its_old_graph_through_a_rolling_deploy() {
    let version = |note, middle| {
        let steps = [("first", &[][..]), (middle, &["first"]), ("last", &[middle])];
        let steps = steps.map(|(name, after)| StepPlan::new(name, after).gate(name).note(note));
        [Plan { id: "job".into(), ..Plan::default() }.with_steps(steps)]
    };
    on_each_store(|cluster| {
        let request = |node: &mut Node| node.ask(Order::Request("job".into()));
        let mut old = cluster.node("old").declaring(&version("v1", "dropped")).start();
        let begun_before = request(&mut old);
        cluster.step_start("job", "first");
        let mut new = cluster.node("new").declaring(&version("v2", "added")).start();
        ["first", "added", "last"].iter().for_each(|gate| new.open(gate));

        // The old node stays for the step that only it has. It can't finish the last.
        ["first", "dropped"].iter().for_each(|gate| old.open(gate));
        cluster.step_success("job", "dropped");
        old.stop();
        let begun_after = request(&mut new);
        wait_until("both runs to end", || cluster.history().len() == 2);
        new.stop();

        let done_in = |run: Option<&str>| {
            let all = cluster.attempts("job").into_iter();
            let own = all.filter(|own| own.run.workflow.as_deref() == run);
            let done = own.filter(|own| own.ending() == Some(&Ending::Succeeded));
            let tell = done.map(|own| [own.note, own.run.slot.step.unwrap(), own.node].join(" "));
            tell.collect::<Vec<_>>()
        };
        assert_eq!(
            done_in(begun_before.as_str()),
            ["v1 first old", "v1 dropped old", "v1 last new"]
        );
        assert_eq!(done_in(begun_after.as_str()), ["v2 first new", "v2 added new", "v2 last new"]);
        assert_eq!(check(cluster, SHORT_LEASE).workflows, 2);
    });
}

#[test]
fn a_cancellation_from_another_node_reaches_the_steps_on_every_node() {
    on_each_store(|cluster| {
        let workers = ["a", "b"].map(|label| cluster.node(label).max_concurrent_runs(1).start());
        let mut manager = cluster.node("manager").without_handlers().start();
        manager.add(Plan::now("job").with_steps(diamond(|step| step.gate("never opened"))));
        let [left, right] = ["left", "right"].map(|step| cluster.step_start("job", step));
        assert_ne!(left.node, right.node);

        manager.ask(Order::Cancel(left.run.workflow.unwrap()));
        assert_eq!(cluster.record("job").verdict, Verdict::CancelledOnRequest);
        workers.into_iter().chain([manager]).for_each(Node::stop);
        let endings = cluster.attempts("job").into_iter().map(|own| own.ending().cloned().unwrap());
        let cancelled = Ending::Cancelled(Verdict::CancelledOnRequest);
        assert_eq!(Vec::from_iter(endings), [Ending::Succeeded, cancelled.clone(), cancelled]);
    });
}
