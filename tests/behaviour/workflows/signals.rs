//! Steps that wait for a signal. The step `ok` waits, and `decide` branches on how that ended.

use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{ErrorKind, Job, Outcome, Run, RunId, Scheduler, Step, WaitsFor};

use super::support::*;

/// `ok` begins after a second, and times out ten seconds later.
fn approval() -> Job {
    let decide = doing("decide", "ok", |ctx, _| async move {
        ctx.set_output(ctx.output_of::<Value>("ok").await?);
        Ok(ctx.choose([if ctx.outcome_of("ok").await?.is_success() {
            "ship"
        } else {
            "remind"
        }])?)
    });
    let ok = Step::signal("ok").timeout(secs(10.0)).allow_failure().after(["a"]);
    workflow([
        step("a", "", 1.0),
        ok,
        decide,
        step("ship", "decide", 5.0),
        step("remind", "decide", 5.0),
    ])
}

impl Rig {
    async fn refusal(&self, run: RunId, name: &str, value: Value) -> (ErrorKind, String) {
        let error = self.signal(run, name, value).await.unwrap_err();
        (error.kind(), error.to_string().replace(&run.to_string(), "R"))
    }
}

#[apply(everywhere)]
async fn a_signal_ends_its_step_and_is_its_output() {
    let rig = Rig::new().await;
    let handle = rig.begin(approval()).await;
    rig.until(4.0).await;
    let step = rig.step_id(handle.run_id(), "ok").await;
    let Some(Run::Pending(status)) = rig.find_run(step).await.unwrap() else { panic!() };
    assert_eq!(
        (status.waits_for(), status.next_attempt_at()),
        (Some(WaitsFor::Signal), Some(wall(11.0)))
    );

    rig.signal(handle.run_id(), "ok", json!({"by": "it's \0 é"})).await.unwrap();
    let run = handle.await;
    assert_eq!(rig.timeline(), "a@0 decide@4 ship@4");
    assert_eq!(rig.output(&run, "decide").await, json!({"by": "it's \0 é"}));
}

#[apply(everywhere)]
async fn more_signals_and_outputs_than_one_transaction_may_read_all_arrive() {
    let rig = Rig::new().await;
    let (value, names) = ("x".repeat(1_000_000), Vec::from_iter((0..20).map(|at| at.to_string())));
    let waits = names.iter().map(|name| Step::signal(name).after(["plan"]));
    let large =
        |ctx: scheduler_runtime::JobContext| async move { ctx.set_output("y".repeat(1_000_000)) };
    let fan_outs = names.iter().map(|name| Step::new(format!("f{name}"), large).for_each("plan"));
    let first = [Step::sleep("nap", secs(1.0)), listing(json!([0])).after(["nap"])];
    let handle = rig.begin(workflow(first.into_iter().chain(waits).chain(fan_outs))).await;
    for name in &names {
        rig.signal(handle.run_id(), name, &value).await.unwrap();
    }
    let run = handle.await;
    assert_eq!((run.outcome().is_success(), rig.elapsed()), (true, 1.0));
    assert!(rig.output(&run, "19").await == json!(value));
    assert!(rig.output(&run, "f19").await == json!(["y".repeat(1_000_000)]));
}

#[apply(everywhere)]
async fn one_that_comes_before_its_step_or_its_run_is_kept() {
    let rig = Rig::new().await;
    let (going, queued) = (rig.begin(approval()).await, rig.run_now("w").await.unwrap());
    let later = rig.enqueue(workflow([Step::signal("ok")]).trigger(once(50.0))).await.unwrap();
    rig.until(0.5).await;
    for run in [&going, &queued, &later] {
        rig.signal(run.run_id(), "ok", ()).await.unwrap();
    }
    assert!(later.await.outcome().is_success());
    assert_eq!((rig.starts("ship"), rig.elapsed()), (vec![1.0, 7.0], 50.0));
}

#[apply(everywhere)]
async fn of_two_the_first_stands_and_a_repeat_is_no_error() {
    let rig = Rig::new().await;
    let run = rig.begin(approval()).await.run_id();
    rig.signal(run, "ok", 1).await.unwrap();
    for at in [0.5, 3.0, 99.0] {
        rig.until(at).await;
        rig.signal(run, "ok", 1).await.unwrap();
        let why = r#"run R has had the signal "ok" already, with another value"#;
        assert_eq!(rig.refusal(run, "ok", json!(2)).await, (ErrorKind::AlreadyExists, why.into()));
    }
    assert_eq!(rig.timeline(), "a@0 decide@1 ship@1");
    assert_eq!(rig.view(run).await.step("ok").unwrap().output(), Some(&json!(1)));
}

#[apply(everywhere)]
async fn exactly_one_of_a_signal_and_its_timeout_counts_and_the_sender_is_told_which() {
    for (at, is_in_time) in [(10.999, true), (11.0, false), (12.0, false), (99.0, false)] {
        let rig = Rig::new().await;
        let run = rig.begin(approval()).await.run_id();
        rig.until(at).await;
        let sent = rig.signal(run, "ok", ()).await.map_err(|error| error.kind());
        rig.until(100.0).await;
        let (answer, timeline) = match is_in_time {
            true => (Ok(()), "a@0 decide@10.999 ship@10.999"),
            false => (Err(ErrorKind::Conflict), "a@0 decide@11 remind@11"),
        };
        assert_eq!((sent, rig.timeline().as_str()), (answer, timeline));
    }
}

#[apply(everywhere)]
async fn a_timeout_fails_the_run_and_a_retry_waits_again() {
    let rig = Rig::new().await;
    let run = rig.run(workflow([Step::signal("ok").timeout(secs(5.0))])).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "ok" timed out"#));
    let why = r#"it is too late for the signal "ok" to run R, as the run has ended"#;
    assert_eq!(rig.refusal(id(&run), "ok", json!(1)).await, (ErrorKind::Conflict, why.into()));

    let retry = rig.retry(id(&run)).await.unwrap();
    rig.until(9.0).await;
    rig.signal(id(&run), "ok", 2).await.unwrap();
    assert_eq!(rig.output(&retry.await, "ok").await, json!(2));
}

#[apply(everywhere)]
async fn an_unknown_run_or_name_is_refused_and_so_is_too_large_a_value() {
    let rig = Rig::new().await;
    let (going, queued) =
        (rig.begin(approval()).await.run_id(), rig.run_now("w").await.unwrap().run_id());
    rig.put(rig.lasting("plain", 9.0)).await;
    let plain = rig.run_now("plain").await.unwrap().run_id();
    rig.until(2.0).await;
    let hint = r#"run R waits for no signal "OK"; did you mean "ok"?"#;
    for (run, name, why) in [
        (going, "OK", hint),
        (queued, "OK", hint),
        (going, "decide", r#"run R waits for no signal "decide""#),
        (plain, "ok", r#"run R waits for no signal "ok""#),
        ("1".repeat(32).parse().unwrap(), "ok", "R is not a workflow's run, or is no longer kept"),
    ] {
        assert_eq!(rig.refusal(run, name, json!(1)).await, (ErrorKind::NotFound, why.into()));
    }
    assert_eq!(rig.refusal(going, "ok", json!("x".repeat(1 << 20))).await.0, ErrorKind::Invalid);
    assert_eq!(
        rig.states(going).await,
        "a:ok ok:waiting decide:pending ship:pending remind:pending"
    );
}

#[apply(everywhere)]
async fn a_jobs_id_or_an_enqueued_runs_stands_for_its_current_run() {
    let rig = Rig::new().await;
    let signal = async |id| rig.signal_job(id, "ok", ()).await.map_err(|error| error.kind());
    rig.put(approval()).await;
    assert_eq!(
        (signal("w").await, signal("other").await),
        (Err(ErrorKind::NotFound), Err(ErrorKind::NotFound))
    );

    let (going, queued) = (rig.run_now("w").await.unwrap(), rig.run_now("w").await.unwrap());
    assert_eq!(signal("w").await, Ok(going.run_id()));
    going.await;
    assert_eq!(signal("w").await, Ok(queued.run_id()));
    queued.await;
    assert_eq!(rig.starts("ship"), [1.0, 7.0]);

    let order = rig.enqueue(Job::workflow("order/7", [Step::signal("ok")])).await.unwrap();
    assert_eq!(signal("order/7").await, Ok(order.run_id()));
    assert!(order.await.outcome().is_success());

    rig.begin(approval().max_concurrent(2)).await;
    rig.run_now("w").await.unwrap();
    rig.until(14.0).await;
    assert_eq!(signal("w").await, Err(ErrorKind::Invalid));
}

#[apply(on_stores)]
async fn one_that_is_sent_in_time_counts_though_no_node_sees_it_until_after_the_timeout() {
    let rig = Rig::declaring(approval()).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(2.0).await;
    rig.shutdown().await;
    let tool = Scheduler::attach(rig.store.clone().unwrap()).await.unwrap();
    tool.signal(run, "ok", ()).await.unwrap();
    rig.until(50.0).await;
    let _next = rig.another(|store| store, |builder| builder.job(approval())).await;
    rig.until(60.0).await;
    assert_eq!(rig.timeline(), "a@0 decide@50 ship@50");
}
