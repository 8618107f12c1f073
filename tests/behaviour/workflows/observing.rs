//! Views, events and middleware.

use scheduler_runtime::{Event, JobContext, Next, Outcome, RunFilter, State, Step, StepRun};

use super::support::*;

#[apply(everywhere)]
async fn a_run_can_be_followed_step_by_step() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(flaky("b", "", 1.0, 1).retries(1).backoff(secs(10.0)))).await;
    let progress = |step: &StepRun| (step.attempts(), step.started_at(), step.ended_at());
    rig.until(0.5).await;
    assert_eq!(rig.states(run.run_id()).await, "a:running b:pending c:pending d:pending");
    rig.until(2.5).await;
    assert_eq!(rig.states(run.run_id()).await, "a:ok b:running c:running d:pending");
    let view = rig.view(run.run_id()).await;
    assert_eq!((view.info().run_id(), view.outcome(), view.ended_at()), (run.run_id(), None, None));
    let going = (1, Some(wall(1.0)), None);
    assert_eq!(
        Vec::from_iter(view.steps().iter().map(progress)),
        [(1, Some(wall(0.0)), Some(wall(1.0))), going, going, (0, None, None)]
    );
    let has_node = view.steps().iter().map(|step| step.node().is_some());
    assert_eq!(Vec::from_iter(has_node), [is_stored(), false, is_stored(), false]);
    assert!(view.step("d").unwrap().definition().after().eq(["b", "c"]));

    let view = rig.view(id(&run.await)).await;
    assert_eq!(view.outcome(), Some(&Outcome::Succeeded));
    assert_eq!(view.ended_at(), view.step("d").unwrap().ended_at());
    assert_eq!(progress(&view.steps()[1]), (2, Some(wall(1.0)), view.steps()[3].started_at()));
}

#[apply(everywhere)]
async fn steps_have_events_of_their_own_within_those_of_the_run() {
    let rig = Rig::new().await;
    let steps = [step("a", "", 1.0), flaky("b", "a", 1.0, 2).retries(1), step("c", "b", 1.0)];
    let finished = rig.run(workflow(steps)).await;
    let tell = |event: Event| {
        let (run, what) = match event {
            Event::Started { run, .. } => (run, "run started".to_owned()),
            Event::StepStarted { run, .. } => (run, "started".to_owned()),
            Event::Retrying { run, attempt, .. } => (run, format!("retries {attempt}")),
            Event::StepFinished(run) => (run.info().clone(), run.outcome().to_string()),
            Event::Finished(run) => (run.info().clone(), format!("run {}", run.outcome())),
            _ => return None,
        };
        assert_eq!(run.job_id(), "w");
        assert_eq!(run.workflow_run_id().unwrap_or(run.run_id()), id(&finished));
        Some(run.step().map_or(what.clone(), |step| format!("{step} {what}")))
    };
    let expected = [
        "run started",
        "a started",
        "a succeeded",
        "b started",
        "b retries 1",
        "b failed: no",
        "c skipped: an earlier step failed",
        r#"run failed: step "b" failed: no"#,
    ];
    assert_eq!(Vec::from_iter(rig.drain().into_iter().filter_map(tell)), expected);
    if rig.has_store() {
        let history = rig.runs(RunFilter::new()).await.unwrap();
        assert!(
            history
                .runs()
                .iter()
                .map(AsRef::<scheduler_runtime::FinishedRun>::as_ref)
                .eq([&finished])
        );
    }
}

fn append(ctx: &JobContext, word: &str) {
    let output = ctx.output().unwrap_or_default();
    ctx.set_output(format!("{}{word}", output.as_str().unwrap_or_default()));
}

#[apply(everywhere)]
async fn middleware_wraps_each_step_and_not_the_run() {
    let layer = |word| {
        move |ctx: JobContext, next: Next| async move {
            append(&ctx, &format!("{word} of {}, ", ctx.step().unwrap()));
            next.run().await
        }
    };
    let body = |ctx: JobContext| async move { append(&ctx, "body") };
    let rig = Rig::with(MIDNIGHT, |own| own.middleware(layer("outer")).handler("body", body)).await;
    let steps = [Step::for_handler("a", "body"), Step::new("b", body).after(["a"])];
    let run = rig.run(workflow(steps).middleware(layer("own"))).await;
    assert_eq!(rig.output(&run, "a").await, "outer of a, own of a, body");
    assert_eq!(rig.output(&run, "b").await, "outer of b, own of b, body");
}

#[apply(everywhere)]
async fn a_step_that_is_vetoed_counts_as_failed() {
    let note = |ctx: JobContext, State(log): State<Log>| async move { _ = log.note(&ctx) };
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("note", note)).await;
    let guard = |ctx: JobContext, next: Next| async move {
        if ctx.step() == Some("b") { Outcome::vetoed("closed") } else { next.run().await }
    };
    let run = rig.run(diamond(Step::for_handler("b", "note")).middleware(guard)).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "b" skipped: vetoed: closed"#));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:vetoed c:ok d:blocked");
    assert_eq!(rig.timeline(), "a@0 c@1");
}
