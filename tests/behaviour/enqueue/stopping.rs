//! Cancelling an enqueued run, and shutdown.

use std::sync::Arc;

use scheduler_runtime::{
    CancelReason, ErrorKind, Job, Outcome, PendingRunFilter, Scheduler, SkipReason, blocking,
};

use super::support::*;

#[apply(everywhere)]
async fn a_run_that_is_cancelled_while_it_waits_never_starts() {
    let rig = narrow(1).await;
    rig.pause_group("g").await.unwrap();
    let jobs = [
        task("going", 5.0),
        task("timed", 0.0).trigger(once(3.0)),
        task("due", 0.0),
        task("held", 0.0).group("g"),
        task("next", 0.0),
    ];
    let mut handles = rig.enqueue_all(jobs).await.unwrap();
    rig.until(1.0).await;
    for handle in handles.drain(1..4) {
        let id = handle.run_id();
        rig.cancel(id).await.unwrap();
        let run = handle.await;
        assert_eq!((run.outcome(), run.started_at(), run.attempts()), (&REQUESTED, None, 0));
        assert_eq!(rig.record(id).await.ended_at(), wall(1.0));
        assert_eq!(rig.cancel(id).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    rig.resume_group("g").await.unwrap();
    rig.until(10.0).await;
    assert_eq!(rig.timeline(), "going@0 next@5");
}

#[apply(everywhere)]
async fn a_run_that_has_started_is_asked_to_stop_and_then_dropped() {
    let rig = rig().await;
    let jobs = [hanging("polite"), flaky("resting", 0.0, 1), task("deaf", 100.0)];
    let handles =
        rig.enqueue_all(jobs.map(|job| job.retries(1).backoff(secs(50.0)))).await.unwrap();
    rig.until(2.0).await;
    for handle in &handles {
        rig.cancel(handle.run_id()).await.unwrap();
    }
    assert!(rig.status_of(handles[2].run_id()).await.is_cancelling());
    for (handle, expected) in handles.into_iter().zip([(2.0, None), (2.0, Some("no")), (3.0, None)])
    {
        let run = handle.await;
        assert_eq!((run.outcome(), run.attempts()), (&REQUESTED, 1));
        assert_eq!((rig.elapsed(), run.last_error()), expected);
    }
}

#[apply(everywhere)]
async fn shutdown_waits_for_a_run_that_is_going_and_starts_no_other() {
    let rig = narrow(1).await;
    let jobs = [task("going", 3.0), task("due", 0.0), task("timed", 0.0).trigger(once(2.0))];
    let mut handles = rig.enqueue_all(jobs).await.unwrap();
    rig.until(1.0).await;
    let report = rig.shutdown().await;
    assert_eq!((rig.elapsed(), rig.timeline().as_str()), (3.0, "going@0"));
    assert_eq!(report.finished()[0].info().run_id(), handles[0].run_id());
    let left = in_memory_or_stored(
        Outcome::Skipped(SkipReason::Shutdown),
        Outcome::Cancelled(CancelReason::Shutdown),
    );
    for handle in handles.drain(1..) {
        assert_eq!(handle.await.outcome(), &left);
    }
    assert_eq!(rig.enqueue(task("late", 0.0)).await.unwrap_err().kind(), ErrorKind::Stopped);
}

#[apply(on_stores)]
async fn the_next_node_runs_what_was_left_waiting() {
    let rig = rig().await;
    let run = rig.submit(task("a", 0.0).trigger(once(5.0))).await.run_id();
    rig.shutdown().await;
    let next = rig.another(|store| store, handlers).await;
    assert_eq!(next.wait_for(run).await.unwrap().started_at(), Some(wall(5.0)));
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_run_that_outlasts_the_deadline_is_dropped() {
    let rig = Rig::with(MIDNIGHT, |own| handlers(own).shutdown_timeout(secs(5.0))).await;
    let handle = rig.submit(task("a", 100.0)).await;
    rig.until(1.0).await;
    rig.begin_shutdown();
    assert_eq!(rig.enqueue(task("b", 0.0)).await.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(rig.pending(PendingRunFilter::new()).await, ["a"]);
    let run = rig.wait_for(handle.run_id()).await.unwrap();
    assert_eq!((run.outcome(), rig.elapsed()), (&Outcome::Cancelled(CancelReason::Shutdown), 6.0));
    assert_eq!(rig.stopped().await.dropped(), [run.info().clone()]);
    assert_eq!(rig.find_run(handle.run_id()).await.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test]
async fn those_who_wait_for_runs_that_shutdown_abandons_are_answered() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (released, (begin, mut begun)) =
        (std::sync::Mutex::new(released), tokio::sync::mpsc::unbounded_channel());
    let stuck = blocking(move || {
        begin.send(()).unwrap();
        _ = released.lock().unwrap().recv();
    });
    let builder = Scheduler::builder().no_discovery().shutdown_timeout(secs(0.0));
    let scheduler = builder.handler("stuck", stuck).start().await.unwrap();
    scheduler.add(Job::for_handler("job", "stuck").trigger(once(0.0))).await.unwrap();
    scheduler.enqueue(Job::for_handler("enqueued", "stuck")).await.unwrap();
    assert_eq!((begun.recv().await, begun.recv().await), (Some(()), Some(())));

    let pending = scheduler.pending_runs(PendingRunFilter::new()).await.unwrap();
    let waits = pending.runs().iter().map(|run| scheduler.wait_for(run.info().run_id()));
    let (runs, report) = tokio::join!(futures::future::try_join_all(waits), scheduler.shutdown());
    assert_eq!(report.abandoned().len(), 2);
    let outcomes = Vec::from_iter(runs.unwrap().iter().map(|run| run.outcome().clone()));
    assert_eq!(outcomes, vec![Outcome::Cancelled(CancelReason::Shutdown); 2]);
    drop(release);
}

#[tokio::test(start_paused = true)]
async fn a_closure_is_dropped_when_its_run_ends_though_the_run_is_kept() {
    let (rig, shared) = (rig().await, Arc::new(()));
    let job = |id| {
        let shared = Arc::clone(&shared);
        Job::new(id, move || {
            let _captured = &shared;
            async {}
        })
        .trigger(once(1.0))
    };
    let handles = rig.enqueue_all([job("a"), job("a"), job("b")]).await.unwrap();
    assert_eq!(Arc::strong_count(&shared), 3);
    rig.cancel(handles[2].run_id()).await.unwrap();
    assert_eq!(Arc::strong_count(&shared), 2);
    rig.until(2.0).await;
    assert!(rig.record(handles[0].run_id()).await.outcome().is_success());
    rig.submit(job("c")).await;
    rig.shutdown().await;
    assert_eq!(Arc::strong_count(&shared), 1);
}
