//! An enqueued workflow, and steps as runs.

use scheduler_runtime::{ErrorKind, Job, JobFilter, PendingRunFilter, RunState, Step};

use super::support::*;

/// `a` and then `b` last a second each, and `b` fails the first few times.
fn chain(failures: usize) -> Job {
    let step = |name, failures| Step::for_handler(name, "work").data((1.0, failures));
    Job::workflow("w", [step("a", 0), step("b", failures).after(["a"])])
}

#[apply(everywhere)]
async fn it_runs_its_steps_and_keeps_its_id_until_the_last_has_ended() {
    let rig = narrow(1).await;
    let handle = rig.submit(chain(0).trigger(once(1.0))).await;
    rig.until(2.5).await;
    assert_eq!(rig.states(handle.run_id()).await, "a:ok b:running");
    assert!(rig.submit(chain(0)).await.was_duplicate());
    assert_eq!(rig.count_jobs(JobFilter::new()).await.unwrap(), 0);
    let run = handle.await;
    assert!(run.outcome().is_success() && run.is_workflow());
    assert_eq!((rig.timeline().as_str(), rig.elapsed()), ("a@1 b@2", 3.0));
    assert!(!rig.submit(chain(0)).await.was_duplicate());
}

#[apply(everywhere)]
async fn a_step_is_a_run_from_the_time_that_it_is_ready() {
    let rig = rig().await;
    let run = rig.submit(chain(0)).await.run_id();
    rig.until(0.5).await;
    let view = rig.view(run).await;
    let (a, b) = (view.steps()[0].run_id(), view.steps()[1].run_id());
    assert_eq!(rig.standing(a).await, (RunState::Running, None));
    assert_eq!(rig.status_of(a).await.info().workflow_run_id(), Some(run));
    assert!(rig.find_run(b).await.unwrap().is_none());
    assert_eq!(rig.pending(PendingRunFilter::new().handler("work")).await, ["a"]);
    assert_eq!(rig.pending(PendingRunFilter::new().job("w")).await.len(), 2);

    assert_eq!((rig.wait_for(a).await.unwrap().info().step(), rig.elapsed()), (Some("a"), 1.0));
    assert_eq!(rig.record(a).await.ended_at(), wall(1.0));
    rig.until(10.0).await;
    assert_eq!(rig.record(b).await.ended_at(), wall(2.0));
}

#[apply(everywhere)]
async fn a_pause_holds_it_only_until_it_has_started() {
    let rig = rig().await;
    rig.pause_all().await.unwrap();
    let run = rig.submit(chain(0)).await;
    rig.until(5.0).await;
    rig.resume_all().await.unwrap();
    rig.until(5.5).await;
    rig.pause_all().await.unwrap();
    assert!(run.await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@5 b@6");
}

#[apply(everywhere)]
async fn cancelling_it_cancels_its_steps() {
    let rig = rig().await;
    let steps = [Step::for_handler("a", "hang"), Step::for_handler("b", "hang").after(["a"])];
    let handle = rig.submit(Job::workflow("w", steps)).await;
    let run = handle.run_id();
    rig.until(1.0).await;
    rig.cancel(run).await.unwrap();
    assert_eq!(handle.await.outcome(), &REQUESTED);
    assert_eq!(rig.states(run).await, "a:cancelled b:stopped");
    assert!(rig.pending(PendingRunFilter::new()).await.is_empty());
}

#[apply(everywhere)]
async fn it_can_be_retried_from_where_it_fell_short() {
    let rig = rig().await;
    let run = rig.submit(chain(1)).await.await.info().run_id();
    assert!(rig.record(run).await.last_error().is_some());
    let retry = rig.retry(run).await.unwrap();
    assert_eq!(rig.retry(run).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(rig.submit(chain(0)).await.run_id(), run);
    assert!(rig.wait_for(run).await.unwrap().outcome().is_success());
    assert_eq!((retry.await.info().run_id(), rig.timeline().as_str()), (run, "a@0 b@1 b@2"));
    assert!(rig.record(run).await.outcome().is_success());
}

#[apply(everywhere)]
async fn a_retry_is_refused_while_another_run_has_the_id() {
    let rig = rig().await;
    let run = rig.submit(chain(1)).await.await.info().run_id();
    let other = rig.submit(task("w", 1.0)).await;
    assert_eq!(rig.retry(run).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    other.await;
    assert!(rig.retry(run).await.unwrap().await.outcome().is_success());
}

#[apply(everywhere)]
async fn a_pause_holds_a_retry_which_can_be_cancelled_and_asked_for_again() {
    let rig = rig().await;
    let run = rig.submit(chain(1)).await.await.info().run_id();
    rig.pause_all().await.unwrap();
    let retry = rig.retry(run).await.unwrap();
    rig.until(5.0).await;
    rig.cancel(run).await.unwrap();
    assert_eq!(retry.await.outcome(), &REQUESTED);
    rig.resume_all().await.unwrap();
    assert!(rig.retry(run).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 b@5");
}
