//! Workflows in memory on real threads, where the calls race with the steps.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use scheduler_runtime::{JobContext, Overlap, RunId, Scheduler, State, Step};
use tokio::task::{JoinSet, yield_now};

use super::support::workflow;

type Done = Arc<Mutex<Vec<RunId>>>;

async fn work(ctx: JobContext, State(done): State<Done>) -> anyhow::Result<()> {
    yield_now().await;
    anyhow::ensure!(!ctx.is_cancelled());
    done.lock().unwrap().push(ctx.run_id());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_step_succeeds_once_however_runs_are_cancelled_and_retried() {
    let steps = [("a", ""), ("b", "a"), ("c", "a"), ("d", "b c"), ("e", "d")]
        .map(|(name, after)| Step::new(name, work).after(after.split_whitespace()));
    let (done, job) = (Done::default(), workflow(steps).overlap(Overlap::Allow));
    let builder = Scheduler::builder().no_discovery().max_concurrent_runs(3);
    let scheduler = builder.state(done.clone()).job(job).start().await.unwrap();
    let mut callers = JoinSet::new();
    for turns in 0..100 {
        let scheduler = scheduler.clone();
        callers.spawn(async move {
            let mut handle = scheduler.run_now("w").await.unwrap();
            let run = handle.run_id();
            while scheduler.workflow_run(run).await.unwrap().is_none() {
                yield_now().await;
            }
            for _ in 0..3 {
                for _ in 0..turns % 20 {
                    yield_now().await;
                }
                // It may have ended already.
                _ = scheduler.cancel(run).await;
                if handle.await.outcome().is_success() {
                    return;
                }
                handle = scheduler.retry(run).await.unwrap();
            }
            assert!(handle.await.outcome().is_success());
        });
    }
    callers.join_all().await;
    assert!(scheduler.shutdown().await.is_clean());
    let done = done.lock().unwrap();
    assert_eq!((done.len(), done.iter().collect::<HashSet<_>>().len()), (500, 500));
}
