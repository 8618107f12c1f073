//! Keeping a lease, and losing one.

use std::time::Duration;

use scheduler_store_tests::protocol::{Ending, Fact, Manner, Order, Plan, Verdict};

use crate::checker::check;
use crate::harness::{Attempt, Cluster, SHORT_LEASE, attempts, ms, on_each_store, wait_for};

#[test]
fn a_healthy_run_that_lasts_ten_leases_runs_once() {
    on_each_store(|cluster| {
        // A machine that stalls for half a lease leaves no run healthy, so it gets longer ones.
        let mut leases = [1500, 3000, 6000].map(ms).into_iter();
        let is_kept = leases.any(|lease| keeps_its_lease(&Cluster::new(cluster.database), lease));
        assert!(is_kept, "a run lost its lease, however long that was");
    });
}

fn keeps_its_lease(cluster: &Cluster, lease: Duration) -> bool {
    let mut nodes = ["a", "b"].map(|label| cluster.node(label).lease(lease).start());
    nodes[0].add(Plan::now("first").lasting(10 * lease));
    nodes[1].add(Plan::now("second").lasting(10 * lease));
    let is_kept = wait_for("the runs to end", || {
        let all = cluster.log.read(attempts);
        let endings: Vec<_> = all.iter().filter_map(Attempt::ending).collect();
        let is_kept = endings.iter().all(|ending| **ending == Ending::Succeeded);
        (!is_kept || endings.len() >= 2).then_some(is_kept)
    });
    if is_kept {
        for job in ["first", "second"] {
            let (verdict, attempts) = (cluster.record(job).verdict, cluster.attempts(job));
            assert_eq!(attempts.len(), 1);
            assert_eq!(verdict, Verdict::Succeeded { fence: attempts[0].fence });
        }
    }
    is_kept
}

#[test]
fn a_node_that_thaws_after_a_takeover_has_its_run_cancelled_and_its_completion_refused() {
    on_each_store(|cluster| {
        let jobs = ["polite", "blocking"];
        let mut a = cluster.node("a").lease(SHORT_LEASE).holding_runs().start();
        a.add(Plan::now("polite"));
        a.add(Plan::now("blocking").manner(Manner::Blocking));
        jobs.iter().for_each(|job| _ = cluster.start_on(&a, job));
        cluster.database.between_writes(|| a.freeze());

        // Its runs are still going when the stale ends come, so only the fence tells them apart.
        let mut b = cluster.node("b").holding_runs().start();
        let takeovers = jobs.map(|job| cluster.start_on(&b, job));
        a.thaw();
        let polite = cluster.end_on(&a, "polite");
        let ending = polite.ending().unwrap();
        assert!(
            matches!(ending, Ending::Cancelled(Verdict::LeaseLost) | Ending::Dropped),
            "{ending:?}"
        );
        a.ask(Order::Release);
        assert_eq!(cluster.end_on(&a, "blocking").ending(), Some(&Ending::Succeeded));
        for job in jobs {
            let verdict = a.wait_for("the run to finish", |fact| match fact {
                Fact::Finished(run, verdict) if run.slot.job == job => Some(verdict.clone()),
                _ => None,
            });
            assert_eq!(verdict, Verdict::LeaseLost);
        }

        b.ask(Order::Release);
        for (job, takeover) in jobs.iter().zip(takeovers) {
            assert_eq!(cluster.record(job).verdict, Verdict::Succeeded { fence: takeover.fence });
        }
        drop((a, b));
        check(cluster, SHORT_LEASE);
    });
}
