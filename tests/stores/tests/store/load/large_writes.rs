//! PostgreSQL drops a connection that sends it a message of 1 GiB, so no message may grow with the
//! work. At the full size, the work is more than that.

use std::sync::Arc;

use scheduler_runtime::{Job, JobContext, JobFilter, Scheduler, State, Store, Trigger};
use scheduler_store_tests::{Postgres, Proxy, load_size};
use tokio::sync::{Barrier, Mutex};

use crate::support::*;

const LARGEST_MESSAGE: usize = 24 << 20;

/// With its quotes, it is the most that data or an output can be.
fn mebibyte() -> String {
    "x".repeat((1 << 20) - 2)
}

struct Rendezvous {
    all_done: Barrier,
    /// Encoding many outputs at once would keep the runtime's threads from the node's own tasks.
    turn: Mutex<()>,
}

async fn large_output(ctx: JobContext, State(meeting): State<Arc<Rendezvous>>) {
    let turn = meeting.turn.lock().await;
    ctx.set_output(mebibyte());
    drop(turn);
    meeting.all_done.wait().await;
}

/// Checks the size of the messages, and that a run which lasts through the load is left alone.
async fn beside_a_long_run(outputs: usize, load: impl AsyncFnOnce(&Scheduler)) {
    let server = Postgres::new();
    let proxy = Proxy::new(&server);
    let meeting = Arc::new(Rendezvous { all_done: Barrier::new(outputs), turn: Mutex::new(()) });
    let (starts, gate) = (Arc::new(Mutex::new(0)), Arc::new(Mutex::new(())));
    let (shut, counted) = (Arc::clone(&gate).lock_owned().await, Arc::clone(&starts));
    let long = move || {
        let (counted, gate) = (Arc::clone(&counted), Arc::clone(&gate));
        async move {
            *counted.lock().await += 1;
            drop(gate.lock().await);
        }
    };
    let node = Database::node_on(Store::open(proxy.url()).await.unwrap()).state(meeting);
    let node = node.handler("large output", large_output).handler("long", long);
    let node = node.start().await.unwrap();
    let long = node.enqueue(Job::for_handler("long", "long")).await.unwrap();
    until(async || *starts.lock().await == 1).await;

    patiently(load(&node)).await;
    drop(shut);
    assert!(long.await.outcome().is_success());
    assert_eq!(*starts.lock().await, 1);
    let largest = proxy.largest_request();
    assert!((1 << 20..LARGEST_MESSAGE).contains(&largest), "a message had {largest} bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn large_outputs_that_come_together_are_all_stored() {
    let runs = load_size(32, 1100);
    beside_a_long_run(runs, async |node| {
        let jobs = (0..runs).map(|n| Job::for_handler(n.to_string(), "large output"));
        let mut ids = Vec::new();
        for handle in node.enqueue_all(jobs).await.unwrap() {
            ids.push(handle.run_id());
            assert!(handle.await.outcome().is_success());
        }
        let expected = json!(mebibyte());
        for id in ids {
            assert!(node.wait_for(id).await.unwrap().output() == Some(&expected));
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn add_all_and_enqueue_all_take_any_amount_of_data() {
    let count = load_size(32, 1030);
    beside_a_long_run(0, async |node| {
        let job = |n: usize| Job::for_handler(n.to_string(), "idle").data(mebibyte());
        let jobs = || (0..count).map(|n| job(n).trigger(Trigger::after(secs(86_400))));
        node.add_all(jobs()).await.unwrap();
        assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), count);
        let last = info(node, &(count - 1).to_string()).await;
        assert!(last.data() == Some(&json!(mebibyte())));

        for handle in node.enqueue_all(jobs()).await.unwrap() {
            assert!(node.find_run(handle.run_id()).await.unwrap().is_some());
        }
    })
    .await;
}
