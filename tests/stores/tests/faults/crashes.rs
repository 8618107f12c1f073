//! What outlives kill -9.

use scheduler_store_tests::protocol::{Fact, Order, Plan, Verdict};

use crate::checker::{Evidence, check};
use crate::harness::{Cluster, SHORT_LEASE, each, ms, on_each_store, wait_until};

#[test]
fn a_job_survives_once_add_has_returned() {
    on_each_store(|cluster| {
        cluster.node("introduces-the-handlers").start().stop();
        for round in 0..3 {
            // It is killed in the middle of a stream of adds, and can't have run any of them.
            let mut node = cluster.node(&format!("adder-{round}")).without_handlers().start();
            node.add(Plan::now(format!("{round}/first")));
            (0..100).for_each(|n| node.tell(Order::Add(vec![Plan::now(format!("{round}/{n}"))])));
            node.wait_for("ten adds", |fact| matches!(fact, Fact::Answer(10, _)).then_some(()));
            node.kill();
        }
        let worker = cluster.node("worker").start();
        wait_until("every job to be done", || {
            Evidence::of(cluster, SHORT_LEASE).outstanding().is_empty()
        });
        worker.stop();
        let counts = check(cluster, SHORT_LEASE);
        assert!(counts.acknowledged >= 30 && counts.starts == counts.successes, "{counts:?}");
    });
}

#[test]
fn a_killed_run_starts_again_or_is_abandoned_as_its_job_says() {
    on_each_store(|cluster| {
        let mut victim = cluster.node("victim").lease(SHORT_LEASE).holding_runs().start();
        victim.add(Plan::now("rerun"));
        victim.add(Plan { abandons: true, ..Plan::now("abandon") });
        let first = cluster.start_on(&victim, "rerun");
        cluster.start_on(&victim, "abandon");
        victim.kill();

        let heir = cluster.node("heir").start();
        let second = cluster.start_on(&heir, "rerun");
        assert_eq!((&second.run, second.number), (&first.run, 1));
        assert!(second.fence > first.fence);
        assert_eq!(cluster.record("rerun").verdict, Verdict::Succeeded { fence: second.fence });
        assert_eq!(cluster.record("abandon").verdict, Verdict::LeaseLost);
        heir.stop();
        assert_eq!(cluster.attempts("abandon").len(), 1);
    });
}

#[test]
fn a_run_is_given_up_after_three_crashes_and_not_after_two() {
    on_each_store(|cluster| {
        each([2, 3], |crashes| {
            let cluster = Cluster::new(cluster.database);
            for crash in 0..crashes {
                let node = cluster.node(&format!("victim-{crash}")).lease(SHORT_LEASE);
                let mut node = node.holding_runs().start();
                if crash == 0 {
                    node.add(Plan::now("job"));
                }
                cluster.start_on(&node, "job");
                node.kill();
            }
            let heir = cluster.node("heir").start();
            let verdict = cluster.record("job").verdict;
            heir.stop();
            let last = cluster.attempts("job").pop().unwrap();
            let expected = match crashes {
                2 => ("heir", Verdict::Succeeded { fence: last.fence }),
                _ => ("victim-2", Verdict::GivenUp),
            };
            assert_eq!((&*last.node, verdict), expected);
        });
    });
}

#[test]
fn a_retry_that_waits_outlives_its_node() {
    on_each_store(|cluster| {
        let backoff = ms(2000);
        let mut victim = cluster.node("victim").lease(SHORT_LEASE).holding_runs().start();
        victim.add(Plan::now("job").failing(1, backoff));
        victim.wait_for("the failure to be stored", |fact| {
            matches!(fact, Fact::Retrying(_, Verdict::Failed { .. })).then_some(())
        });
        let first = cluster.end_on(&victim, "job");
        victim.kill();

        let heir = cluster.node("heir").start();
        let second = cluster.start_on(&heir, "job");
        assert_eq!((&second.run, second.number), (&first.run, 2));
        // The node's idea of the database's clock errs a little, and early.
        assert!(second.started >= first.started + backoff / 2, "it didn't wait: {second:?}");
        let record = cluster.record("job");
        assert_eq!(
            (record.verdict, record.attempts),
            (Verdict::Succeeded { fence: second.fence }, 2)
        );
    });
}
