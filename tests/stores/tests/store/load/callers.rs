//! Many callers of one job.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use futures::future::join_all;
use scheduler_runtime::{
    CancellationToken, Data, ErrorKind, FinishedRun, Job, JobContext, Overlap, Scheduler,
};
use scheduler_store_tests::load_size;

use crate::support::*;

on_both_stores!(in_real_time: runs_start_and_keep_their_leases_while_eight_callers_loop_on_run_now);
on_both_stores!(in_virtual_time: many_callers_are_answered_though_the_history_is_long);

async fn runs_start_and_keep_their_leases_while_eight_callers_loop_on_run_now(database: &Database) {
    let lease = secs(4);
    let (starts, release) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new());
    let (counted, released) = (Arc::clone(&starts), release.clone());
    let handler = move |ctx: JobContext, Data(is_long): Data<bool>| {
        counted.fetch_add(1, Relaxed);
        let released = released.clone();
        async move {
            tokio::select! {
                () = released.cancelled(), if is_long => Ok(()),
                why = ctx.cancelled(), if is_long => panic!("the long run is stopped: {why}"),
                else => Ok::<_, String>(()),
            }
        }
    };
    let node = Database::node_on(database.open().await.lease(lease)).handler("busy", handler);
    let node = node.start().await.unwrap();
    node.add(Job::for_handler("job", "busy").data(false).overlap(Overlap::Allow)).await.unwrap();
    let long = node.run_now_with("job", true).await.unwrap();
    until(async || starts.load(Relaxed) == 1).await;

    // They go on until the long run's first lease is over.
    let (began, accepted) = (Instant::now(), Cell::new(0));
    let caller = async |_| {
        while accepted.get() < 200 || began.elapsed() < lease {
            match node.run_now("job").await {
                Ok(_) => accepted.set(accepted.get() + 1),
                Err(error) => assert_eq!(error.kind(), ErrorKind::LineFull, "{error}"),
            }
        }
    };
    join_all((0..8).map(caller)).await;
    let (started, accepted) = (starts.load(Relaxed) - 1, accepted.get());
    assert!(started >= accepted / 2, "only {started} of {accepted} runs have started");

    release.cancel();
    assert!(long.await.outcome().is_success());
    until(async || info(&node, "job").await.stats().succeeded() == accepted as u64 + 1).await;
    assert_eq!(starts.load(Relaxed), accepted + 1);
}

async fn many_callers_are_answered_though_the_history_is_long(world: &World<'_>) {
    let node = world.start().await;
    node.add(Job::for_handler("job", "work").data(5).overlap(Overlap::Allow)).await.unwrap();
    node.shutdown().await;
    let now = at(0).timestamp_micros();
    let history = format!(
        "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < 30000)
         INSERT INTO scheduler_runs
             (job_key, number, scheduled_at, ended_at, lateness, attempts, namespace, job_id, outcome)
         SELECT job_key, 100000 + n, {now}, {now}, 0, 1, namespace, id, 'succeeded'
         FROM scheduler_jobs, series"
    );
    world.database.sql(&history).await;

    let callers = load_size(200, 1000);
    let client = Scheduler::attach(world.store.clone()).await.unwrap();
    let mut handles = Vec::new();
    for _ in 0..callers {
        handles.push(client.run_now("job").await.unwrap());
    }
    let _node = world.start().await;
    let answers = handles.into_iter().enumerate().map(async |(n, handle)| {
        let run: FinishedRun = match n % 2 {
            0 => handle.await,
            _ => client.wait_for(handle.run_id()).await.unwrap(),
        };
        assert!(run.outcome().is_success(), "{run:?}");
        let ended_at = run.started_at().unwrap() + run.duration();
        assert!(world.clock.now() <= ended_at + secs(1), "{run:?} is answered late");
    });
    tokio::time::timeout(secs(60), join_all(answers)).await.expect("every caller is answered");
    assert_eq!(world.starts("job").len(), callers);
}
