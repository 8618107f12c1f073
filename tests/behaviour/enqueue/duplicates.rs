//! An id is unique until its run ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use scheduler_runtime::{Job, RunHandle, Scheduler};

use super::support::*;

#[apply(everywhere)]
async fn a_second_call_gets_the_first_run_while_that_waits_runs_or_rests() {
    let rig = rig().await;
    let first =
        rig.submit(flaky("a", 2.0, 1).trigger(once(2.0)).retries(1).backoff(secs(10.0))).await;
    let mut others = Vec::new();
    for second in [1.0, 3.0, 5.0] {
        rig.until(second).await;
        others.push(rig.submit(task("a", 0.0)).await);
    }
    let run = first.await;
    for other in others {
        assert!(other.was_duplicate());
        assert_eq!(other.await, run);
    }
    assert_eq!((run.attempts(), rig.starts("a").len()), (2, 2));
}

#[apply(everywhere)]
async fn the_id_is_free_as_soon_as_the_run_has_ended() {
    let rig = rig().await;
    let ended = rig.submit(task("a", 1.0)).await.await.info().run_id();
    let cancelled = rig.submit(task("a", 1.0).trigger(once(60.0))).await;
    rig.cancel(cancelled.run_id()).await.unwrap();
    let last = rig.submit(task("a", 1.0)).await;
    assert!(!cancelled.was_duplicate() && !last.was_duplicate());
    assert!(ended != cancelled.run_id() && cancelled.run_id() != last.run_id());
    last.await;
    assert_eq!(rig.starts("a"), [0.0, 1.0]);
}

#[apply(everywhere)]
async fn the_first_of_a_batch_wins() {
    let rig = rig().await;
    let jobs = [task("a", 1.0), task("b", 1.0), task("a", 5.0)];
    let mut handles = rig.enqueue_all(jobs).await.unwrap();
    assert_eq!(Vec::from_iter(handles.iter().map(RunHandle::was_duplicate)), [false, false, true]);
    assert_eq!(handles[2].run_id(), handles[0].run_id());
    assert_eq!(handles.remove(2).await.duration(), secs(1.0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn threads_that_race_for_an_id_never_have_two_runs_of_it_going() {
    let (going, runs) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&runs);
    let alone = move || {
        let (going, runs) = (Arc::clone(&going), Arc::clone(&counted));
        async move {
            assert_eq!(going.fetch_add(1, SeqCst), 0);
            tokio::task::yield_now().await;
            runs.fetch_add(1, SeqCst);
            going.fetch_sub(1, SeqCst);
        }
    };
    let builder = Scheduler::builder().no_discovery().handler("alone", alone);
    let scheduler = builder.start().await.unwrap();
    let race = |scheduler: Scheduler| async move {
        let mut new = 0;
        for _ in 0..500 {
            let handle = scheduler.enqueue(Job::for_handler("a", "alone")).await.unwrap();
            new += usize::from(!handle.was_duplicate());
            let found = scheduler.wait_for(handle.run_id()).await.unwrap();
            assert!(found.outcome().is_success());
            assert_eq!(handle.await, found);
        }
        new
    };
    let callers = (0..4).map(|_| tokio::spawn(race(scheduler.clone())));
    let new = futures::future::try_join_all(callers).await.unwrap();
    assert_eq!(new.iter().sum::<usize>(), runs.load(SeqCst));
}
