//! Steps that run another job, which is called "inner".

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Job, JobContext, Limit, Outcome, RunId, SkipReason, Step, StepState};

use super::support::*;

fn call() -> Step {
    Step::for_job("call", "inner")
}

fn outer(call: Step) -> Job {
    workflow([call, step("after", "call", 0.0)])
}

fn inner(steps: impl IntoIterator<Item = Step>) -> Job {
    Job::workflow("inner", steps)
}

impl Rig {
    async fn nested(&self, run: RunId) -> RunId {
        self.view(run).await.step("call").unwrap().nested_run_id().unwrap()
    }
}

#[apply(everywhere)]
async fn the_run_has_the_steps_data_gives_it_its_output_and_links_both_ways() {
    let rig = Rig::new().await;
    let echo = |ctx: JobContext| async move { ctx.set_output((ctx.data(), ctx.step())) };
    rig.put(Job::new("inner", echo).data(json!({"a": 1, "b": 1}))).await;
    let run = rig.run(outer(call().data(json!({"c": 3}))).data(json!({"b": 2}))).await;
    assert_eq!(rig.output(&run, "call").await, json!([{"a": 1, "b": 2, "c": 3}, null]));

    let child = rig.wait_for(rig.nested(id(&run)).await).await.unwrap();
    assert_eq!(
        (child.info().job_id(), child.info().nested_in()),
        ("inner", Some((id(&run), "call")))
    );
    assert_eq!(
        (child.info().workflow_run_id(), rig.info("inner").await.stats().succeeded()),
        (None, 1)
    );
}

#[apply(everywhere)]
async fn a_retry_of_the_parent_repeats_only_what_fell_short_in_the_nested_workflow() {
    let rig = Rig::new().await;
    rig.put(inner([step("a", "", 1.0), flaky("b", "a", 1.0, 2)])).await;
    let run = rig.run(outer(call())).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "call" failed: step "b" failed: no"#));
    let child = rig.nested(id(&run)).await;
    assert_eq!(rig.view(child).await.info().nested_in(), Some((id(&run), "call")));

    assert!(!rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert_eq!(
        (rig.timeline().as_str(), rig.nested(id(&run)).await),
        ("a@0 b@1 b@2 b@3 after@4", child)
    );
}

#[apply(everywhere)]
async fn a_nested_run_that_was_retried_by_hand_is_not_run_again() {
    for (at, expected) in [(1.5, "b@0 b@1 after@2"), (5.0, "b@0 b@1 after@5")] {
        let rig = Rig::new().await;
        rig.put(inner([flaky("b", "", 1.0, 1)])).await;
        let run = id(&rig.run(outer(call())).await);
        rig.retry(rig.nested(run).await).await.unwrap();
        rig.until(at).await;
        assert!(rig.retry(run).await.unwrap().await.outcome().is_success());
        assert_eq!(rig.timeline(), expected);
    }
}

#[apply(everywhere)]
async fn the_steps_own_timeout_and_retries_apply_to_the_run() {
    let rig = Rig::new().await;
    rig.put(rig.doing("inner", |ctx, earlier| async move {
        if earlier < 2 { Err(ctx.cancelled().await.into()) } else { Ok(()) }
    }))
    .await;
    let call = call().timeout(secs(5.0)).backoff(secs(0.0));
    let run = rig.run(outer(call.clone())).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "call" timed out"#));
    let run = rig.run(outer(call.retries(1))).await;
    assert_eq!(rig.timeline(), "inner@0 inner@5 after@10 inner@10");
    assert_eq!(rig.view(id(&run)).await.step("call").unwrap().attempts(), 2);
}

#[apply(everywhere)]
async fn a_job_that_is_busy_or_paused_is_waited_for() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("inner", 10.0).trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.run(outer(call())).await;
    rig.pause("inner").await.unwrap();
    let handle = rig.run_now("w").await.unwrap();
    rig.until(50.0).await;
    rig.resume("inner").await.unwrap();
    handle.await;
    assert_eq!(rig.timeline(), "inner@0 inner@10 after@20 inner@50 after@60");
}

#[apply(everywhere)]
async fn a_job_that_is_missing_or_is_removed_first_fails_the_step() {
    let rig = Rig::new().await;
    let run = rig.run(outer(call())).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "call" failed: there is no job "inner""#));

    rig.put(rig.lasting("inner", 10.0)).await;
    let job = outer(call()).max_concurrent(2);
    let going = rig.begin(job).await;
    rig.until(1.0).await;
    let waiting = rig.run_now("w").await.unwrap();
    rig.until(2.0).await;
    rig.remove("inner").await.unwrap();
    let view = rig.view(id(&waiting.await)).await;
    assert_eq!(view.steps()[0].state(), &StepState::Ended(Outcome::Skipped(SkipReason::Removed)));
    assert!(!view.outcome().unwrap().is_success());
    assert!(going.await.outcome().is_success());
    assert_eq!(rig.timeline(), "inner@0 after@10");
}

#[apply(everywhere)]
async fn cancelling_the_parent_or_its_timeout_cancels_all_below_it() {
    for (timeout, outcome) in [(99.0, REQUESTED), (5.0, Outcome::TimedOut)] {
        let rig = Rig::new().await;
        let each = doing("each", "", |ctx, _| async move { Err(ctx.cancelled().await.into()) });
        rig.put(Job::workflow(
            "deep",
            [listing(json!([1, 2])), each.for_each("plan"), Step::signal("s")],
        ))
        .await;
        rig.put(inner([Step::for_job("call", "deep")])).await;
        rig.put(rig.quick("paused")).await;
        rig.pause("paused").await.unwrap();
        let job = workflow([call(), Step::for_job("queued", "paused")]).timeout(secs(timeout));
        let handle = rig.begin(job).await;
        let run = handle.run_id();
        rig.until(5.0).await;
        if outcome == REQUESTED {
            rig.cancel(run).await.unwrap();
        }
        assert_eq!(
            (handle.await.outcome(), rig.elapsed(), rig.unended().await),
            (&outcome, 5.0, 0)
        );
        let deep = rig.nested(rig.nested(run).await).await;
        assert_eq!(rig.states(deep).await, "plan:ok each:cancelled s:cancelled");
        assert_eq!(rig.states(run).await, "call:cancelled queued:cancelled");
    }
}

#[apply(everywhere)]
async fn a_job_cannot_nest_itself_directly_or_not() {
    let rig = Rig::new().await;
    let error = rig.add(workflow([Step::for_job("call", "w")])).await.unwrap_err();
    assert_eq!(error.to_string(), r#"job "w": step "call": a job can't nest itself"#);

    // Each is in the other's way, so neither would ever see itself among its callers.
    let nesting = |id, other| {
        Job::workflow(id, [step("a", "", 1.0), Step::for_job("call", other).after(["a"])])
    };
    rig.add_all([nesting("w", "inner"), nesting("inner", "w")]).await.unwrap();
    let (first, second) = (rig.run_now("w").await.unwrap(), rig.run_now("inner").await.unwrap());
    let why = r#"step "call" failed: job "w" would nest itself, through "inner" -> "w""#;
    assert_eq!(first.await.outcome(), &Outcome::failed(why));
    assert!(!second.await.outcome().is_success());

    // No two definitions that exist together have a cycle, but the runs do.
    rig.replace(nesting("inner", "other")).await.unwrap();
    let handle = rig.run_now("w").await.unwrap();
    rig.put(Job::workflow("other", [step("b", "", 0.0)])).await;
    rig.until(2.5).await;
    rig.replace(workflow([step("b", "", 0.0)])).await.unwrap();
    rig.replace(nesting("other", "w")).await.unwrap();
    assert!(handle.await.last_error().unwrap().contains(r#"job "w" would nest itself"#));
}

#[apply(everywhere)]
async fn waiting_for_a_nested_job_takes_no_permit() {
    let one = Limit::new("one").concurrency(1);
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1).limit(one)).await;
    rig.put(rig.lasting("deep", 1.0).limit("one")).await;
    rig.put(inner([Step::for_job("call", "deep"), step("a", "call", 1.0)]).limit("one")).await;
    let run = rig.run(outer(call()).limit("one")).await;
    assert_eq!(
        (run.outcome(), rig.timeline().as_str()),
        (&Outcome::Succeeded, "deep@0 a@1 after@2")
    );
}

#[apply(on_stores)]
async fn a_step_whose_nested_run_has_lost_its_row_can_be_cancelled() {
    let rig = Rig::new().await;
    rig.put(rig.quick("inner")).await;
    rig.pause("inner").await.unwrap();
    let handle = rig.begin(outer(call())).await;
    rig.until(1.0).await;
    let key =
        u64::from_str_radix(&rig.nested(handle.run_id()).await.to_string()[..16], 16).unwrap();
    rig.tamper(format!("DELETE FROM scheduler_queue WHERE job_key = {}", key.cast_signed())).await;
    rig.cancel(handle.run_id()).await.unwrap();
    assert_eq!(handle.await.outcome(), &REQUESTED);
}

#[apply(on_stores)]
async fn removing_a_job_that_cannot_be_read_fails_the_step_that_waits_for_it() {
    let rig = Rig::new().await;
    rig.put(rig.quick("inner")).await;
    rig.pause("inner").await.unwrap();
    let handle = rig.begin(outer(call())).await;
    rig.until(1.0).await;
    let key =
        u64::from_str_radix(&rig.nested(handle.run_id()).await.to_string()[..16], 16).unwrap();
    let key = key.cast_signed();
    rig.tamper(format!("UPDATE scheduler_jobs SET progress = '!' WHERE job_key = {key}")).await;
    rig.remove("inner").await.unwrap();
    let view = rig.view(id(&handle.await)).await;
    assert_eq!(view.steps()[0].state(), &StepState::Ended(Outcome::Skipped(SkipReason::Removed)));
}
