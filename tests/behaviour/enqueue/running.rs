//! When an enqueued run starts, what it has, and what is refused.

use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::serde_json::{Value, from_value, json};
use scheduler_runtime::{
    Data, ErrorKind, Job, JobContext, JobFilter, Misfire, Outcome, PendingRunFilter, Scope, Trigger,
};

use super::support::*;

#[apply(everywhere)]
async fn it_runs_once_and_at_once() {
    let rig = rig().await;
    rig.until(1.0).await;
    let handle = rig.submit(task("a", 2.0)).await;
    let id = handle.run_id();
    assert!(!handle.was_duplicate());
    let run = handle.await;
    assert_eq!((run.outcome(), run.output()), (&Outcome::Succeeded, Some(&json!("a"))));
    assert_eq!((run.started_at(), run.duration()), (Some(wall(1.0)), secs(2.0)));
    let info = run.info();
    assert_eq!((info.run_id(), info.job_id(), info.trigger_id()), (id, "a", None));
    rig.until(100.0).await;
    assert_eq!((rig.starts("a"), rig.slots("a")), (vec![1.0], vec![1.0]));
}

#[apply(everywhere)]
async fn it_waits_for_its_trigger() {
    let rig = rig().await;
    rig.submit(task("after", 0.0).trigger(once(7.0))).await;
    rig.until(1.0).await;
    rig.submit(task("at", 0.0).trigger(Trigger::at(wall(5.0)))).await;
    rig.submit(task("sooner", 0.0).trigger(once(1.5))).await;
    rig.until(10.0).await;
    assert_eq!(rig.timeline(), "sooner@2.5 at@5 after@7");
    assert_eq!((rig.slots("at"), rig.slots("after")), (vec![5.0], vec![7.0]));
}

#[apply(everywhere)]
async fn a_time_that_has_passed_is_no_misfire() {
    let rig = rig().await;
    rig.until(1000.0).await;
    let job = task("a", 0.0).trigger(Trigger::at(wall(5.0))).misfire(Misfire::Skip);
    let run = rig.submit(job).await.await;
    assert_eq!((run.outcome(), run.started_at()), (&Outcome::Succeeded, Some(wall(1000.0))));
    assert_eq!(run.info().scheduled_at(), wall(5.0));
}

#[tokio::test(start_paused = true)]
async fn in_memory_only_an_at_follows_a_step_of_the_wall_clock() {
    let rig = rig().await;
    rig.submit(task("at", 0.0).trigger(Trigger::at(wall(100.0)))).await;
    let after = rig.submit(task("after", 0.0).trigger(once(100.0))).await;
    rig.until(10.0).await;
    rig.clock.step(TimeDelta::seconds(60));
    assert_eq!(rig.status_of(after.run_id()).await.next_attempt_at(), Some(wall(160.0)));
    assert_eq!(after.await.lateness(), secs(0.0));
    assert_eq!(rig.timeline(), "at@40 after@100");
}

#[apply(everywhere)]
async fn it_is_no_job() {
    let rig = rig().await;
    rig.submit(task("a", 1.0).group("g").trigger(once(5.0))).await;
    assert!(rig.job("a").await.unwrap().is_none());
    assert_eq!(rig.count_jobs(JobFilter::new()).await.unwrap(), 0);
    assert_eq!(rig.pause("a").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rig.remove("a").await.unwrap_err().kind(), ErrorKind::NotFound);

    rig.put(task("a", 1.0).trigger(once(4.5))).await;
    rig.until(10.0).await;
    assert_eq!(rig.starts("a"), [4.5, 5.0]);
    assert_eq!(rig.info("a").await.stats().runs(), 1);
}

#[apply(everywhere)]
async fn it_has_the_jobs_retries_and_timeout() {
    let rig = rig().await;
    let mended = rig.submit(flaky("mended", 1.0, 2).retries(2).backoff(secs(0.0))).await;
    let failed = rig.submit(flaky("failed", 1.0, 2).retries(1).backoff(secs(0.0))).await;
    let slow = rig.submit(hanging("slow").timeout(secs(5.0))).await;
    let (mended, failed, slow) = (mended.await, failed.await, slow.await);
    assert_eq!((mended.outcome(), mended.attempts()), (&Outcome::Succeeded, 3));
    assert_eq!(rig.starts("mended"), [0.0, 1.0, 2.0]);
    assert_eq!((failed.last_error(), failed.attempts()), (Some("no"), 2));
    assert_eq!((slow.outcome(), slow.duration()), (&Outcome::TimedOut, secs(5.0)));
}

#[apply(everywhere)]
async fn its_triggers_data_is_laid_over_the_jobs() {
    let echo = |ctx: JobContext, Data(data): Data<Value>| async move { ctx.set_output(data) };
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("echo", echo)).await;
    let job = Job::for_handler("a", "echo").data(json!({"kept": 1, "changed": 1}));
    let run = rig.submit(job.trigger(once(1.0).data(json!({"changed": 2})))).await.await;
    assert_eq!(run.output(), Some(&json!({"kept": 1, "changed": 2})));
}

#[apply(everywhere)]
async fn a_closure_and_its_middleware_can_be_enqueued_in_the_nodes_memory() {
    let rig = rig().await;
    let job = rig.lasting("a", 1.0).scope(Scope::Node).middleware(|_, next| async {
        tokio::time::sleep(secs(2.0)).await;
        next.run().await
    });
    let run = rig.submit(job).await.run_id();
    assert_eq!(rig.wait_for(run).await.unwrap().duration(), secs(3.0));
    assert_eq!(rig.starts("a"), [2.0]);
}

#[apply(everywhere)]
async fn a_batch_is_enqueued_whole_or_not_at_all() {
    let rig = rig().await;
    for bad in [
        task("bad", 0.0).trigger(rate(1.0)),
        task("bad", 0.0).trigger(once(1.0)).trigger(once(2.0)),
        task("bad", 0.0).trigger(from_value(json!({"cron": "-"})).unwrap()),
        task("", 0.0),
        task("bad", 0.0).data("x".repeat(2 << 20)),
    ] {
        let error = rig.enqueue_all([task("good", 1.0), bad]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    }
    assert!(rig.pending(PendingRunFilter::new()).await.is_empty());
    assert!(rig.enqueue_all([]).await.unwrap().is_empty());

    let handles = rig.enqueue_all([task("b", 2.0), task("a", 1.0)]).await.unwrap();
    let runs = futures::future::join_all(handles.into_iter().map(IntoFuture::into_future)).await;
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.info().job_id())), ["b", "a"]);
    assert_eq!(rig.timeline(), "a@0 b@0");
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_handler_must_exist() {
    let error = rig().await.enqueue(Job::for_handler("a", "wrok")).await.unwrap_err();
    assert_eq!(error.to_string(), r#"job "a": there is no handler "wrok"; did you mean "work"?"#);
}

#[tokio::test]
async fn fast_forward_stops_for_it_unless_it_is_paused() {
    let rig = rig().await;
    let due = rig.submit(task("due", 0.0).trigger(once(3600.0))).await.run_id();
    rig.pause_group("g").await.unwrap();
    rig.submit(task("held", 0.0).group("g")).await;
    rig.fast_forward(secs(7200.0)).await.unwrap();
    let started = rig.record(due).await.started_at().unwrap();
    assert!((wall(3600.0)..wall(3660.0)).contains(&started), "{started}");
    assert_eq!(rig.pending(PendingRunFilter::new()).await, ["held"]);
}
