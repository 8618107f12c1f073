//! Restarts, deploys and rollbacks.

use scheduler_runtime::chrono::{SubsecRound, TimeDelta, Utc};
use scheduler_store_tests::protocol::{Ending, Order, Plan, Time, Verdict, When};

use crate::harness::{Cluster, SHORT_LEASE, ms, on_each_store, sleep_until};

/// Declared jobs that run often, and log their version.
fn version(note: &str, jobs: &[&str]) -> Vec<Plan> {
    jobs.iter().map(|job| Plan::new(*job, When::Rate(ms(200))).note(note)).collect()
}

#[test]
fn a_weekly_job_that_falls_due_between_restarts_runs_once_with_its_stored_data() {
    on_each_store(|cluster| {
        // On a busy machine the first restarts may take longer than was allowed for them.
        let is_done = (1..7).any(|doublings| {
            let due = Utc::now().trunc_subsecs(0) + TimeDelta::seconds(1 << doublings);
            live_through_a_week(&Cluster::new(cluster.database), due)
        });
        assert!(is_done, "the service was never down at the due time");
    });
}

/// Returns `false` if the service was still up at `due`.
fn live_through_a_week(cluster: &Cluster, due: Time) -> bool {
    let expression = due.format("%-S %-M %-H * * %a").to_string().to_uppercase();
    let mut weekly =
        Plan::new("weekly", When::Cron { expression, max_runs: None }).note("declared");
    weekly.work.next_note = Some("saved".into());
    let start = |day| cluster.node(day).declaring(std::slice::from_ref(&weekly)).start();

    let mut node = start("monday");
    node.ask(Order::RunNow("weekly".into()));
    node.stop();
    start("tuesday").kill();
    start("wednesday").stop();
    if Utc::now() >= due {
        return false;
    }
    sleep_until(due + ms(1000));

    let node = start("friday");
    cluster.end_on(&node, "weekly");
    node.stop();
    for day in ["saturday", "sunday"] {
        let mut node = start(day);
        // Once this has run, the node has claimed whatever was due before it.
        node.add(Plan::now(day));
        cluster.record(day);
        assert_eq!(node.describe("weekly").next_time, Some(due + TimeDelta::weeks(1)));
        node.stop();
    }
    let attempts = cluster.attempts("weekly");
    let runs: Vec<_> = attempts.iter().map(|own| (&*own.node, &*own.note)).collect();
    assert_eq!(runs, [("monday", "declared"), ("friday", "saved")]);
    assert_eq!(attempts[1].run.slot.time, due);
    true
}

#[test]
fn a_rolling_deploy_runs_each_job_where_it_is_known_and_is_not_reverted() {
    on_each_store(|cluster| {
        let (v1, v2) = (version("v1", &["a", "b"]), version("v2", &["a", "c"]));
        let old = cluster.node("v1-first").declaring(&v1).start();
        assert_eq!(cluster.start_on(&old, "a").note, "v1");
        let mut new = cluster.node("v2").declaring(&v2).start();
        let deployed = Utc::now();
        cluster.slot_after("b", deployed);

        // An old node restarts, and stays for some heartbeats, at each of which it could revert.
        old.stop();
        let old = cluster.node("v1-again").lease(SHORT_LEASE).declaring(&v1).start();
        let later = Utc::now() + SHORT_LEASE;
        ["a", "b", "c"].iter().for_each(|job| _ = cluster.slot_after(job, later));
        old.stop();
        assert_eq!(new.describe("b").state, "Orphaned");
        assert_ne!(new.describe("a").state, "Orphaned");
        cluster.slot_after("a", Utc::now());
        new.stop();

        let mut since =
            cluster.attempts("a").into_iter().filter(|own| own.run.slot.time > deployed);
        assert!(since.all(|attempt| attempt.note == "v2"), "a was reverted");
        assert!(cluster.attempts("b").iter().all(|attempt| attempt.node.starts_with("v1")));
        assert!(cluster.attempts("c").iter().all(|attempt| attempt.node == "v2"));
    });
}

#[test]
fn a_rollback_takes_effect_once_the_newer_nodes_have_gone() {
    on_each_store(|cluster| {
        let (v1, v2) = (version("v1", &["job"]), version("v2", &["job"]));
        cluster.node("v1-first").declaring(&v1).start().stop();
        let leaves = cluster.node("v2-leaves").declaring(&v2).start();
        let dies = cluster.node("v2-dies").lease(SHORT_LEASE).declaring(&v2).start();
        let _old = cluster.node("v1-again").lease(SHORT_LEASE).declaring(&v1).start();
        assert_eq!(cluster.slot_after("job", Utc::now() + SHORT_LEASE / 2).note, "v2");

        leaves.stop();
        dies.kill();
        let gone = Utc::now();
        cluster.attempt("job", |attempt| attempt.started > gone && attempt.note == "v1");
    });
}

#[test]
fn a_run_that_deploys_interrupt_has_had_no_failed_attempt() {
    on_each_store(|cluster| {
        // It has no retries, and there are more deploys than the crashes that it would survive.
        for deploy in 0..4 {
            let mut node = cluster.node(&format!("v{deploy}")).holding_runs().start();
            if deploy == 0 {
                node.add(Plan::now("job"));
            }
            cluster.start_on(&node, "job");
            node.stop();
        }
        let mut node = cluster.node("last").start();
        let (last, record) = (cluster.end_on(&node, "job"), cluster.record("job"));
        assert_eq!(
            (record.verdict, record.attempts),
            (Verdict::Succeeded { fence: last.fence }, 1)
        );
        let job = node.describe("job");
        assert_eq!((job.failed, job.retries), (0, 0));

        let attempts = cluster.attempts("job");
        assert_eq!(attempts.len(), 5);
        assert!(attempts.iter().all(|attempt| attempt.run == last.run && attempt.number == 1));
        let interrupted = Ending::Cancelled(Verdict::CancelledByShutdown);
        assert!(attempts[..4].iter().all(|attempt| attempt.ending() == Some(&interrupted)));
    });
}
