//! Text that travels with a job to its handler.

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{ErrorKind, Job, JobContext, Step};

use crate::rig::*;

async fn echo(ctx: JobContext) {
    ctx.set_output([ctx.metadata("trace"), ctx.metadata("other")]);
}

fn job() -> Job {
    Job::for_handler("job", "echo")
}

async fn rig() -> Rig {
    Rig::with(MIDNIGHT, |builder| builder.handler("echo", echo)).await
}

#[apply(everywhere)]
async fn a_jobs_runs_an_enqueued_run_and_a_workflows_steps_have_it() {
    let (rig, expected) = (rig().await, json!(["it's \0 é", null]));
    let tag = |job: Job| job.metadata("trace", "old").metadata("trace", "it's \0 é");
    rig.put(tag(job())).await;
    assert_eq!(rig.run_now("job").await.unwrap().await.output(), Some(&expected));
    assert_eq!(rig.enqueue(tag(job())).await.unwrap().await.output(), Some(&expected));

    let flow = tag(Job::workflow("flow", [Step::for_handler("step", "echo")]));
    let run = rig.enqueue(flow).await.unwrap().await.info().run_id();
    let view = rig.workflow_run(run).await.unwrap().unwrap();
    assert_eq!(view.steps()[0].output(), Some(&expected));
}

#[apply(everywhere)]
async fn an_edit_keeps_it_and_a_replacement_does_not() {
    let rig = rig().await;
    let output = async || rig.run_now("job").await.unwrap().await.output().unwrap().clone();
    rig.put(job().metadata("trace", "1")).await;
    rig.edit(&rig.info("job").await, job().metadata("other", "2")).await.unwrap();
    assert_eq!(output().await, json!(["1", "2"]));
    rig.replace(job()).await.unwrap();
    assert_eq!(output().await, json!([null, null]));
}

#[apply(everywhere)]
async fn too_much_or_a_blank_key_is_refused() {
    let rig = rig().await;
    for (job, why) in [
        (job().metadata("trace", "x".repeat(16 << 10)), "16 KiB"),
        (job().metadata("", "x"), "metadata key"),
    ] {
        let error = rig.enqueue(job).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(why), "{error}");
    }
}

#[apply(everywhere)]
async fn the_builders_hook_fills_it_in_from_the_callers_task() {
    tokio::task_local! {
        static TRACE: &'static str;
    }
    let hook =
        || TRACE.try_with(|trace| [("trace", *trace), ("other", "filled")]).into_iter().flatten();
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.handler("echo", echo).fill_metadata(hook)).await;
    let run = TRACE.scope("1", rig.enqueue(job().metadata("other", "own"))).await.unwrap();
    assert_eq!(run.await.output(), Some(&json!(["1", "own"])));
    TRACE.scope("2", rig.put(job())).await;
    assert_eq!(rig.run_now("job").await.unwrap().await.output(), Some(&json!(["2", "filled"])));
    assert_eq!(rig.enqueue(job()).await.unwrap().await.output(), Some(&json!([null, null])));
}

#[apply(everywhere)]
async fn a_nested_run_has_its_workflows_over_its_own() {
    let rig = rig().await;
    rig.put(job().metadata("trace", "job").metadata("other", "job")).await;
    let flow = Job::workflow("flow", [Step::for_job("step", "job")]).metadata("trace", "flow");
    let run = rig.enqueue(flow).await.unwrap().await;
    assert_eq!(rig.output(&run, "step").await, json!(["flow", "job"]));
}
