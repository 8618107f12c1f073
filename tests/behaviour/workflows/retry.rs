//! Taking up a run that has ended.

use std::time::Duration;

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Data, ErrorKind, JobContext, Outcome, RunFilter, SkipReason, Step};

use super::support::*;

#[apply(everywhere)]
async fn a_retry_repeats_no_step_that_succeeded_however_often_it_is_asked_for() {
    let rig = Rig::new().await;
    let first = rig.run(diamond(flaky("b", "", 1.0, 2))).await;
    let second = rig.retry(id(&first)).await.unwrap().await;
    assert_eq!((id(&second), second.outcome()), (id(&first), first.outcome()));
    let third = rig.retry(id(&first)).await.unwrap().await;
    assert_eq!((third.outcome(), third.duration()), (&Outcome::Succeeded, secs(2.0)));
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@3 b@4 d@5");
    let view = rig.view(id(&first)).await;
    assert_eq!((view.started_at(), view.ended_at()), (wall(0.0), Some(wall(6.0))));
    let stats = rig.info("w").await.stats().clone();
    assert_eq!((stats.failed(), stats.succeeded()), (2, 1));
}

#[apply(everywhere)]
async fn outputs_choices_and_allowed_failures_stand() {
    let rig = Rig::new().await;
    let a = doing("a", "", |ctx, earlier| async move {
        ctx.set_output(earlier + 7);
        Ok(ctx.choose(["x"])?)
    });
    let x = doing("x", "a optional", |ctx, earlier| async move {
        ctx.set_output(ctx.output_of::<u32>("a").await?);
        anyhow::ensure!(earlier > 0);
        Ok(())
    });
    let optional = flaky("optional", "", 1.0, 1).allow_failure();
    let late = flaky("late", "", 2.0, 1);
    let run = rig.run(workflow([a, optional, late, x, step("y", "a late", 1.0)])).await;
    assert_eq!(rig.states(id(&run)).await, "a:ok optional:failed late:failed x:failed y:blocked");
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 late@0 optional@0 x@1 late@2 x@2");
    assert_eq!(rig.states(id(&run)).await, "a:ok optional:failed late:ok x:ok y:not_taken");
    assert_eq!(rig.output(&run, "x").await, 7);
}

#[apply(everywhere)]
async fn a_step_keeps_its_id_and_starts_again_at_its_first_attempt() {
    let rig = Rig::new().await;
    let a = doing("a", "", |ctx, _| async move {
        ctx.set_output((ctx.run_id(), ctx.attempt()));
        anyhow::bail!("no")
    });
    let run = rig.run(workflow([a.retries(1).backoff(Duration::ZERO)])).await;
    let expected = json!([rig.view(id(&run)).await.steps()[0].run_id(), 2]);
    assert_eq!(rig.output(&run, "a").await, expected);
    rig.retry(id(&run)).await.unwrap().await;
    assert_eq!((rig.output(&run, "a").await, rig.starts("a").len()), (expected, 4));
}

#[apply(everywhere)]
async fn a_cancelled_run_goes_on_from_the_steps_that_were_cut_off() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(hanging("b", "").allow_failure())).await;
    rig.until(5.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    assert!(rig.retry(id(&run.await)).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@5 d@5");
}

#[apply(everywhere)]
async fn a_retry_keeps_its_slot_data_and_graph_though_the_job_was_replaced() {
    let echo = Step::new("b", |ctx: JobContext, Data(data): Data<u32>| async move {
        ctx.set_output((data, ctx.trigger_id()));
    });
    let old = workflow([flaky("a", "", 1.0, 1), echo.after(["a"])]).data(1).trigger(once(1.0));
    let rig = Rig::declaring(old).await;
    rig.until(1.5).await;
    let first = rig.info("w").await.running()[0].run_id();
    rig.until(5.0).await;
    rig.replace(workflow([step("a", "", 1.0), step("new", "a", 1.0)]).data(2)).await.unwrap();
    let run = rig.retry(first).await.unwrap().await;
    assert_eq!((run.info().scheduled_at(), run.lateness()), (wall(1.0), Duration::ZERO));
    assert_eq!((rig.timeline().as_str(), rig.slots("a")), ("a@1 a@5", vec![1.0, 1.0]));
    assert_eq!(rig.output(&run, "b").await, json!([1, "0"]));
    if rig.has_store() {
        let history = rig.runs(RunFilter::new()).await.unwrap();
        let records =
            history.runs().iter().map(|run| (run.info().run_id(), run.info().trigger_id()));
        assert_eq!(Vec::from_iter(records), [(first, None), (first, Some("0"))]);
    }
}

#[apply(everywhere)]
async fn a_retry_waits_its_turn_and_can_be_cancelled_meanwhile() {
    let rig = Rig::new().await;
    let failed = id(&rig.run(workflow([flaky("a", "", 2.0, 1)])).await);
    rig.run_now("w").await.unwrap();
    let retry = rig.retry(failed).await.unwrap();
    rig.until(3.0).await;
    assert!(retry.was_queued() && rig.view(failed).await.outcome().is_none());
    assert_eq!(rig.retry(failed).await.unwrap_err().kind(), ErrorKind::Invalid);
    rig.cancel(failed).await.unwrap();
    assert_eq!(retry.await.outcome(), &REQUESTED);
    assert_eq!(rig.view(failed).await.outcome(), Some(&REQUESTED));

    assert!(rig.retry(failed).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 a@2 a@4");
}

#[apply(everywhere)]
async fn a_retry_runs_though_its_job_is_paused() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 1))).await;
    rig.pause("w").await.unwrap();
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.elapsed(), 5.0);
}

#[apply(everywhere)]
async fn a_waiting_retry_is_skipped_if_its_job_stops_being_a_workflow() {
    let rig = Rig::new().await;
    let failed = id(&rig.run(workflow([flaky("a", "", 2.0, 1)])).await);
    rig.run_now("w").await.unwrap();
    let retry = rig.retry(failed).await.unwrap();
    rig.until(3.0).await;
    rig.replace(rig.quick("w")).await.unwrap();
    let removed = Outcome::Skipped(SkipReason::Removed);
    assert_eq!(retry.await.outcome(), &removed);
    assert_eq!(rig.view(failed).await.outcome(), Some(&removed));
    let error = rig.retry(failed).await.unwrap_err();
    assert_eq!(error.to_string(), r#"job "w" is no longer a workflow"#);
    assert_eq!(rig.view(failed).await.outcome(), Some(&removed));
}

#[apply(everywhere)]
async fn only_a_workflows_run_that_fell_short_can_be_retried() {
    let rig = Rig::new().await;
    let refusal = async |run| rig.retry(run).await.unwrap_err().to_string();
    let handle = rig.begin(workflow([step("a", "", 2.0)])).await;
    let run = handle.run_id();
    rig.until(1.0).await;
    assert_eq!(refusal(run).await, format!("run {run} can't be retried, as it hasn't ended"));
    handle.await;
    assert_eq!(refusal(run).await, format!("run {run} can't be retried, as it has succeeded"));
    let step = rig.view(run).await.steps()[0].run_id();
    assert_eq!(rig.retry(step).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[apply(everywhere)]
async fn a_run_of_a_removed_job_can_be_looked_at_but_not_retried() {
    let rig = Rig::new().await;
    let job = workflow([flaky("a", "", 1.0, 1)]);
    let run = id(&rig.run(job.clone()).await);
    rig.remove("w").await.unwrap();
    assert_eq!(rig.retry(run).await.unwrap_err().kind(), ErrorKind::NotFound);
    rig.put(job).await;
    assert_eq!(rig.retry(run).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rig.states(run).await, "a:failed");
}

#[apply(everywhere)]
async fn nor_can_one_that_was_still_going_when_its_id_was_taken_again() {
    let rig = Rig::new().await;
    let job = workflow([flaky("a", "", 2.0, 2)]);
    let old = rig.begin(job.clone()).await;
    rig.until(1.0).await;
    rig.remove("w").await.unwrap();
    let new = rig.begin(job).await;
    assert_eq!(rig.retry(id(&old.await)).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(rig.retry(id(&new.await)).await.unwrap().await.outcome().is_success());
}
