//! SQLite has one write lock, which a long change in one process must share with the others.

use std::thread;

use scheduler_runtime::{Job, JobFilter, JobState, Trigger};
use scheduler_store_tests::load_size;
use scheduler_store_tests::protocol::{ON_TASK, Order, Plan, Verdict};

use crate::harness::{Cluster, Database, SHORT_LEASE, ms};

#[test]
fn a_node_goes_on_writing_to_sqlite_while_another_process_pauses_a_large_group() {
    let (database, size) = (Database::sqlite(), load_size(20_000, 100_000));
    let cluster = Cluster::new(&database);
    drop(cluster.client());
    let tomorrow = Trigger::after(ms(86_400_000));
    let job = |n: usize| Job::for_handler(n.to_string(), ON_TASK).trigger(tomorrow.clone());
    let jobs = (0..size).map(|n| job(n).group("large"));
    cluster.call(async |scheduler| scheduler.add_all(jobs).await.unwrap());
    // The small pause is judged by the turns that it gives, so a busy machine mustn't cost the lease.
    let lease = load_size(15, 3) as u32 * SHORT_LEASE;
    let mut node = cluster.node("node").lease(lease).holding_runs().start();
    node.add(Plan::now("long"));
    let long = cluster.start_on(&node, "long");

    let adds = thread::scope(|scope| {
        let pausing = scope.spawn(|| cluster.call(async |own| own.pause_group("large").await));
        let mut adds = 0;
        while !pausing.is_finished() {
            node.add(Plan { triggers: Vec::new(), ..Plan::now(format!("added-{adds}")) });
            adds += 1;
        }
        assert_eq!(pausing.join().unwrap().unwrap(), size);
        adds
    });
    // The pause takes a transaction for about every 1,000 jobs.
    assert!(adds >= size / 4000, "only {adds} adds had a turn");

    node.ask(Order::Release);
    assert_eq!(cluster.record("long").verdict, Verdict::Succeeded { fence: long.fence });
    let paused = JobFilter::new().state(JobState::Paused);
    assert_eq!(cluster.call(async |scheduler| scheduler.count_jobs(paused).await.unwrap()), size);
}
