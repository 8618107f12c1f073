//! Enqueued runs under `max_concurrent_runs`.

use scheduler_runtime::{Job, RunState, WaitsFor};
use tokio::runtime::Handle;

use super::support::*;

#[apply(everywhere)]
async fn runs_start_in_the_order_of_their_calls_as_room_comes_free() {
    let rig = narrow(2).await;
    let jobs = ["e", "d", "c", "b", "a"].map(|id| task(id, 2.0));
    let last = rig.enqueue_all(jobs).await.unwrap().pop().unwrap();
    rig.until(3.0).await;
    assert_eq!(rig.standing(last.run_id()).await, (RunState::Waiting, Some(WaitsFor::Capacity)));
    assert_eq!(rig.health().await.lag(), secs(3.0));
    assert_eq!(last.await.lateness(), secs(4.0));
    assert_eq!(rig.timeline(), "d@0 e@0 b@2 c@2 a@4");
}

#[apply(everywhere)]
async fn the_run_that_has_been_due_longest_goes_first() {
    let rig = narrow(1).await;
    rig.submit(task("first", 5.0)).await;
    rig.submit(task("late", 1.0).trigger(once(3.0))).await;
    rig.until(1.0).await;
    rig.submit(task("early", 1.0)).await;
    rig.until(10.0).await;
    assert_eq!(rig.timeline(), "first@0 early@5 late@6");
}

#[apply(everywhere)]
async fn a_backlog_keeps_neither_another_handler_nor_a_job_waiting() {
    let rig = narrow(1).await;
    rig.enqueue_all((0..50).map(|index| task(&index.to_string(), 1.0))).await.unwrap();
    rig.until(0.5).await;
    rig.submit(Job::for_handler("other", "other").data((1.0, 0))).await;
    rig.put(rig.lasting("job", 1.0).trigger(once(0.0))).await;
    rig.until(3.5).await;
    assert_eq!((rig.starts("other").len(), rig.starts("job").len()), (1, 1));
}

#[apply(everywhere)]
async fn a_run_leaves_its_room_to_others_while_it_rests() {
    let rig = narrow(1).await;
    let resting = rig.submit(flaky("resting", 1.0, 1).retries(1).backoff(secs(10.0))).await;
    rig.submit(task("next", 1.0)).await;
    assert!(resting.await.outcome().is_success());
    assert_eq!(rig.starts("next"), [1.0]);
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_handle_says_whether_there_was_room() {
    let rig = narrow(1).await;
    assert!(!rig.submit(task("a", 2.0)).await.was_queued());
    rig.until(1.0).await;
    assert!(rig.submit(task("b", 1.0)).await.was_queued());
}

#[tokio::test(start_paused = true)]
async fn runs_that_wait_for_time_room_or_a_resume_hold_no_task() {
    let rig = narrow(1).await;
    rig.pause_group("g").await.unwrap();
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let idle = tasks();
    let jobs = (0..3000).map(|index| match (index % 3, task(&index.to_string(), 10.0)) {
        (0, job) => job.trigger(once(60.0)),
        (1, job) => job.group("g"),
        (_, job) => job,
    });
    rig.enqueue_all(jobs).await.unwrap();
    rig.until(1.0).await;
    // The run that is going.
    assert_eq!(tasks(), idle + 1);
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_runs_that_are_due_together_all_start_on_time() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("nothing", || async {})).await;
    let job = |index: u32| Job::for_handler(index.to_string(), "nothing").trigger(once(1.0));
    for run in rig.enqueue_all((0..10_000).map(job)).await.unwrap() {
        assert_eq!(run.await.started_at(), Some(wall(1.0)));
    }
}
