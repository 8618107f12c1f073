//! What a step can read: data, outputs and its context.

use std::collections::BTreeMap;
use std::time::Duration;

use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{Data, Error, Job, JobContext, Outcome, Step, blocking};
use tokio::runtime::Handle;

use super::support::*;
use crate::place::keep_still;

async fn echo(ctx: JobContext, Data(data): Data<Value>) {
    ctx.set_output(data);
}

fn giving(name: &str, output: u32) -> Step {
    Step::new(name, echo).data(output)
}

#[apply(everywhere)]
async fn a_steps_data_is_merged_over_the_requests_and_the_workflows() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("echo", echo)).await;
    let steps = [Step::new("a", echo), Step::for_handler("b", "echo").data(json!({"z": 3}))];
    rig.put(workflow(steps).data(json!({"x": 1, "y": 1, "z": 1}))).await;
    let run = rig.run_now_with("w", json!({"y": 2, "z": 2})).await.unwrap().await;
    assert_eq!(rig.output(&run, "a").await, json!({"x": 1, "y": 2, "z": 2}));
    assert_eq!(rig.output(&run, "b").await, json!({"x": 1, "y": 2, "z": 3}));
}

#[apply(everywhere)]
async fn data_that_does_not_fit_fails_its_step_without_a_retry() {
    let rig = Rig::new().await;
    let run =
        rig.run(workflow([Step::new("a", |_: Data<u32>| async {}).retries(3)]).data("x")).await;
    assert_eq!(rig.states(id(&run)).await, "a:failed");
    assert_eq!(run.duration(), Duration::ZERO);
}

#[apply(everywhere)]
async fn a_step_reads_the_outputs_of_those_that_it_waits_for() {
    let rig = Rig::new().await;
    let broken = doing("broken", "", |ctx, _| async move {
        ctx.set_output(9);
        anyhow::bail!("no")
    });
    let last = doing("last", "b silent broken", |ctx, _| async move {
        let inputs: BTreeMap<_, Option<u32>> = ctx.inputs().await?;
        let broken: Option<u32> = ctx.output_of("broken").await?;
        ctx.set_output((ctx.output_of::<u32>("a").await?, broken, inputs));
        Ok(())
    });
    let b = giving("b", 2).after(["a"]);
    let steps = [giving("a", 1), b, step("silent", "", 1.0), broken.allow_failure(), last];
    let run = rig.run(workflow(steps)).await;
    assert_eq!(rig.output(&run, "last").await, json!([1, null, {"b": 2, "silent": null}]));
}

#[apply(everywhere)]
async fn an_output_that_cannot_be_had_is_an_error_that_says_why() {
    let rig = Rig::new().await;
    let last = doing("last", "a if x", |ctx, _| async move {
        let mut errors = Vec::new();
        for step in ["a", "if", "x", "other", "last", "zzzzzz"] {
            errors.push(ctx.output_of::<bool>(step).await.unwrap_err().to_string());
        }
        errors.push(ctx.save_data(1).unwrap_err().to_string());
        ctx.set_output(errors);
        Ok(())
    });
    let chooser = doing("if", "", |ctx, _| async move { Ok(ctx.choose(["last"])?) });
    let steps = [giving("a", 1), chooser, step("x", "if", 0.0), giving("other", 1), last];
    let run = rig.run(workflow(steps)).await;
    let expected = [
        r#"the output of step "a" is not a `bool`: invalid type: integer `1`, expected a boolean"#,
        r#"step "if" left no output (succeeded)"#,
        r#"step "x" left no output, as it was skipped"#,
        r#"step "last" doesn't wait for "other", so it can't read its output"#,
        r#"step "last" doesn't wait for "last", so it can't read its output"#,
        r#"there is no step "zzzzzz""#,
        "a step can't save data; pass it on with `set_output`",
    ];
    assert_eq!(rig.output(&run, "last").await, json!(expected));
}

#[apply(everywhere)]
async fn a_job_that_is_no_workflow_has_no_steps_to_ask_about() {
    let rig = Rig::new().await;
    let job = Job::new("w", |ctx: JobContext| async move {
        assert_eq!((ctx.step(), ctx.workflow_run_id()), (None, None));
        ctx.inputs::<Value>().await.map(drop)
    });
    let run = rig.run(job).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"job "w" is not a workflow"#));
    assert!(rig.workflow_run(id(&run)).await.unwrap().is_none());
}

#[apply(everywhere)]
async fn a_step_knows_its_workflows_job_trigger_slot_and_run() {
    let b = doing("b", "a", |ctx, _| async move {
        let (names, ids) = ((ctx.job_id(), ctx.group()), (ctx.workflow_run_id(), ctx.run_id()));
        ctx.set_output((ctx.step(), names, ctx.trigger_id(), ids));
        Ok(())
    });
    let job = workflow([step("a", "", 2.0), b]).group("g").trigger(once(1.0).id("soon"));
    let rig = Rig::declaring(job).await;
    rig.until(2.0).await;
    let run = rig.info("w").await.running()[0].run_id();
    rig.until(4.0).await;
    let view = rig.view(run).await;
    let [a, b] = view.steps() else { panic!() };
    assert_eq!(b.output(), Some(&json!(["b", ["w", "g"], "soon", [run, b.run_id()]])));
    assert!(a.run_id() != b.run_id() && b.run_id() != run);
    assert_eq!(rig.slots("b"), [1.0]);
}

#[apply(everywhere)]
async fn a_plain_function_can_be_a_step_and_read_outputs() {
    let rig = Rig::new().await;
    let double = blocking(|ctx: JobContext| -> Result<(), Error> {
        ctx.set_output(2 * Handle::current().block_on(ctx.output_of::<u32>("a"))?);
        Ok(())
    });
    let _still = keep_still();
    let run = rig.run(workflow([giving("a", 21), Step::new("b", double).after(["a"])])).await;
    assert_eq!(rig.output(&run, "b").await, 42);
}
