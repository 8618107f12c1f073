//! Retrying runs that have ended, one by one and in bulk.

use scheduler_runtime::{Limit, RunState, Scope};

use super::*;

/// It fails until the hundredth second.
async fn echo(ctx: JobContext, State(log): State<Log>) -> Result<(), String> {
    log.note(&ctx);
    ctx.set_output((
        ctx.scheduled_at(),
        ctx.trigger_id(),
        ctx.data(),
        ctx.attempt(),
        ctx.metadata("m"),
    ));
    (ctx.now() >= wall(100.0)).then_some(()).ok_or("down".into())
}

async fn rig() -> Rig {
    let one = Limit::new("one").concurrency(1);
    Rig::with(MIDNIGHT, |own| handlers(own).handler("echo", echo).limit(one).keep_history()).await
}

fn job(id: &str) -> Job {
    Job::for_handler(id, "echo")
}

async fn refusal(rig: &Rig, run: RunId) -> String {
    rig.retry(run).await.unwrap_err().to_string().replace(&run.to_string(), "R")
}

#[apply(everywhere)]
async fn any_run_keeps_its_id_its_slot_and_its_data() {
    let rig = rig().await;
    let trigger = cron("0 1 0 * * *").id("t").data(json!({"b": 2}));
    rig.put(job("a").data(json!({"a": 1})).trigger(trigger)).await;
    let manual = rig.run_now_with("a", json!({"c": 3})).await.unwrap().await.info().run_id();
    let enqueued = rig.ended(job("e").data(7).metadata("m", "kept").limit("one").retries(1)).await;
    rig.until(100.0).await;
    let slot = rig.runs(all().job("a")).await.unwrap().runs()[0].info().run_id();
    for (run, output) in [
        (slot, json!([wall(60.0), "t", {"a": 1, "b": 2}, 1, null])),
        (manual, json!([wall(0.0), null, {"a": 1, "c": 3}, 1, null])),
        (enqueued, json!([wall(0.0), null, 7, 1, "kept"])),
    ] {
        let end = rig.retry(run).await.unwrap().await;
        assert_eq!((end.info().run_id(), end.output()), (run, Some(&output)));
        assert_eq!(rig.record(run).await.outcome(), &Outcome::Succeeded);
        assert_eq!(refusal(&rig, run).await, "run R can't be retried, as it has succeeded");
    }
    assert_eq!(rig.count_runs(all()).await.unwrap(), 6);
    assert_eq!(rig.info("a").await.next_time(), Some(wall(86_460.0)));
}

#[apply(everywhere)]
async fn a_slot_that_was_skipped_can_be_retried_and_an_edit_does_not_drop_it() {
    let rig = rig().await;
    rig.put(task("a", 15.0).trigger(cron("10,20 0 0 * * *"))).await;
    rig.until(21.0).await;
    let skipped = rig.runs(all()).await.unwrap().runs()[0].info().run_id();
    let handle = rig.retry(skipped).await.unwrap();
    assert_eq!(refusal(&rig, skipped).await, "run R can't be retried, as it hasn't ended");
    assert_eq!(rig.info("a").await.waiting_since(), Some(wall(21.0)));
    rig.replace(task("a", 1.0).trigger(cron("10,20 0 0 * * *"))).await.unwrap();
    assert!(handle.await.outcome().is_success());
    assert_eq!((rig.slots("a"), rig.starts("a")), (vec![10.0, 20.0], vec![10.0, 25.0]));
}

#[apply(everywhere)]
async fn it_says_why_a_run_cannot_be_retried() {
    let rig = rig().await;
    rig.put(job("gone")).await;
    let orphan = rig.run_now("gone").await.unwrap().await.info().run_id();
    rig.remove("gone").await.unwrap();
    assert_eq!(refusal(&rig, orphan).await, r#"there is no job "gone""#);

    let (first, second) = (rig.ended(job("e")).await, rig.submit(hanging("e")).await.run_id());
    let taken = format!(r#"run R can't be retried until run {second} ends, which has its id "e""#);
    assert_eq!(refusal(&rig, first).await, taken);

    let flow = rig.ended(Job::workflow("w", [Step::for_handler("s", "echo")])).await;
    let step = format!("run R is a step; retry its workflow's run, {flow}");
    assert_eq!(refusal(&rig, rig.step_id(flow, "s").await).await, step);

    let closure =
        rig.ended(Job::new("c", || async { Err::<(), _>("no") }).scope(Scope::Node)).await;
    assert_eq!(
        refusal(&rig, closure).await,
        "run R can't be retried, as its closure or its data is no longer kept"
    );
    assert_eq!(
        refusal(&rig, "0".repeat(32).parse().unwrap()).await,
        "there is no run R, or it is no longer kept"
    );
}

#[apply(everywhere)]
async fn a_run_is_not_given_to_another_job_or_run_without_its_triggers_data() {
    let rig = rig().await;
    rig.put(job("a").trigger(once(1.0).id("eu").data("eu"))).await;
    rig.until(2.0).await;
    let run = rig.runs(all()).await.unwrap().runs()[0].info().run_id();
    rig.remove_trigger("a", "eu").await.unwrap();
    assert_eq!(
        refusal(&rig, run).await,
        r#"run R can't be retried, as its trigger "eu" is gone with its data"#
    );

    rig.remove("a").await.unwrap();
    rig.put(job("a").trigger(once(1.0).id("eu"))).await;
    for at in [2.5, 4.0] {
        rig.until(at).await;
        assert_eq!(
            refusal(&rig, run).await,
            "run R is of a job that was removed; another has its id now"
        );
    }
}

#[apply(everywhere)]
async fn a_nested_run_is_left_to_its_workflow() {
    let rig = rig().await;
    rig.put(job("pay")).await;
    let flow = rig.ended(Job::workflow("w", [Step::for_job("s", "pay")])).await;
    let nested = rig.view(flow).await.steps()[0].nested_run_id().unwrap();
    rig.until(100.0).await;
    assert_eq!(
        refusal(&rig, nested).await,
        format!("run R is nested in a step; retry its workflow's run, {flow}")
    );
    assert_eq!(rig.retry_all(all()).await.unwrap().retried(), 1);
    rig.until(200.0).await;
    assert_eq!(
        (rig.starts("pay"), rig.count_retryable_runs(all()).await.unwrap()),
        (vec![0.0, 100.0], 0)
    );
}

#[apply(everywhere)]
async fn repeating_a_bulk_retry_runs_nothing_twice() {
    let rig = rig().await;
    rig.put(job("a")).await;
    for id in ["e1", "e2"] {
        rig.ended(job(id).group("g")).await;
        rig.run_now("a").await.unwrap().await;
    }
    rig.ended(Job::workflow("w", [Step::for_handler("s", "echo")]).group("g")).await;
    rig.until(50.0).await;
    let retry = async || {
        let count = rig.count_retryable_runs(all()).await.unwrap();
        let (one, other) =
            tokio::join!(rig.retry_all(all()), rig.retry_all(all().until(rig.now())));
        (count, one.unwrap().retried() + other.unwrap().retried())
    };
    // They fail again, but not within the reach of the call that retried them.
    assert_eq!(rig.retry_all(all()).await.unwrap().retried(), 5);

    rig.until(100.0).await;
    rig.pause_group("g").await.unwrap();
    assert_eq!(retry().await, (5, 5));
    rig.until(101.0).await;
    assert_eq!(rig.count_cancellable_runs(all().state(RunState::Waiting)).await.unwrap(), 3);
    assert_eq!(retry().await, (0, 0));
    rig.resume_group("g").await.unwrap();
    rig.until(102.0).await;
    assert_eq!(retry().await, (0, 0));
    assert_eq!(["e1", "e2", "s", "a"].map(|id| rig.starts(id).len()), [3, 3, 3, 6]);
    assert_eq!(rig.count_runs(all().outcome(OutcomeKind::Succeeded)).await.unwrap(), 5);
}

#[apply(everywhere)]
async fn a_bulk_retry_takes_the_errors_unless_told_otherwise_and_counts_what_it_cannot_retry() {
    let rig = rig().await;
    let cancelled = rig.submit(job("cancelled").trigger(once(9.0))).await.run_id();
    rig.cancel(cancelled).await.unwrap();
    rig.put(job("gone")).await;
    rig.run_now("gone").await.unwrap().await;
    rig.remove("gone").await.unwrap();
    rig.ended(job("failed")).await;
    rig.until(100.0).await;

    let report = rig.retry_all(all()).await.unwrap();
    assert_eq!((report.retried(), report.refused()), (1, 1));
    assert_eq!(report.first_refusal().unwrap().to_string(), r#"there is no job "gone""#);
    assert_eq!(rig.retry_all(all().outcome(OutcomeKind::Cancelled)).await.unwrap().retried(), 1);
    assert!(rig.wait_for(cancelled).await.unwrap().outcome().is_success());
    for filter in [all().outcome(OutcomeKind::Succeeded), all().state(RunState::Waiting)] {
        assert_eq!(rig.retry_all(filter).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[apply(everywhere)]
async fn a_bulk_retry_goes_through_more_than_one_batch() {
    let rig = Rig::with(MIDNIGHT, |own| {
        own.handler("hook", |ctx: JobContext| async move {
            (ctx.now() >= wall(100.0)).then_some(()).ok_or("down")
        })
    })
    .await;
    rig.keep_history();
    rig.enqueue_all((0..2500).map(|at| Job::for_handler(at.to_string(), "hook"))).await.unwrap();
    rig.until(100.0).await;
    assert_eq!(rig.retry_all(all().handler("hook")).await.unwrap().retried(), 2500);
    rig.until(200.0).await;
    assert_eq!(rig.count_runs(all().outcome(OutcomeKind::Succeeded)).await.unwrap(), 2500);
}
