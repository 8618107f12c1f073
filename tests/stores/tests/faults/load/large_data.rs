//! Many runs that are due together, each with data that takes far more memory once it is decoded.

use scheduler_runtime::serde_json::value::RawValue;
use scheduler_runtime::{Job, Trigger};
use scheduler_store_tests::load_size;
use scheduler_store_tests::protocol::{ON_TASK, Order, Work};
use serde::Serialize;

use crate::harness::{Cluster, Node, Submission, attempts, ms, on_each_store, wait_until};

/// 1 GiB for 1,024 runs.
const BYTES_PER_RUN: usize = 1 << 20;

#[derive(Serialize)]
struct Padded {
    #[serde(flatten)]
    work: Work,
    /// The handler doesn't read it.
    padding: Box<RawValue>,
}

#[test]
fn jobs_with_large_data_are_paused_and_drained_in_bounded_memory() {
    on_each_store(|cluster| drain(cluster, Submission::Add));
}

#[test]
fn enqueued_runs_with_large_data_are_paused_and_drained_in_bounded_memory() {
    on_each_store(|cluster| drain(cluster, Submission::Enqueue));
}

fn drain(cluster: &Cluster, submission: Submission) {
    let runs = load_size(48, 1024);
    let mut client = cluster.client();
    let at_rest = client.peak_memory();
    let assert_bounded = |node: &Node| {
        let growth = node.peak_memory() - at_rest;
        assert!(growth < runs * BYTES_PER_RUN, "{} grew by {} MiB", node.label, growth >> 20);
    };

    let padding = RawValue::from_string(format!("[{}0]", "0,".repeat(50 << 10))).unwrap();
    let data = Padded { work: Work::default(), padding };
    let job = |n: usize| Job::for_handler(n.to_string(), ON_TASK).data(&data);
    let jobs = (0..runs).map(|n| job(n).trigger(Trigger::after(ms(0))));
    cluster.call(async |scheduler| match submission {
        Submission::Add => scheduler.add_all(jobs).await.unwrap(),
        Submission::Enqueue => drop(scheduler.enqueue_all(jobs).await.unwrap()),
    });
    client.ask(Order::PauseAll);
    client.ask(Order::ResumeAll);
    assert_bounded(&client);

    let mut worker = cluster.node("worker").holding_runs().start();
    wait_until("every run to be going", || cluster.log.read(attempts).len() >= runs);
    worker.ask(Order::Release);
    wait_until("every run to end", || cluster.history().len() == runs);
    assert_bounded(&worker);
    assert_eq!(cluster.log.read(attempts).len(), runs);
}
