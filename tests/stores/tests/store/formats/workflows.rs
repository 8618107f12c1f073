//! The namespace "workflows" has a run that is going, and one that has failed.

use scheduler_runtime::{
    Data, Error, Job, JobContext, Outcome, RunFilter, RunId, Scheduler, SchedulerBuilder,
    SkipReason, Step, StepState, Trigger, WorkflowRun,
};

use super::{definitions, on_each_fixture};
use crate::support::*;

on_each_fixture!(since 1:
    a_run_goes_on_where_it_was,
    a_failed_run_is_retried_from_its_failed_step,
    the_same_workflows_are_still_written_the_same_way,
);

const NAMESPACE: &str = "workflows";

fn jobs() -> [Job; 2] {
    let step = Step::for_handler;
    let going = [
        step("triage", "triage").retries(2).backoff(secs(3)).max_backoff(secs(9)),
        step("leased", "work").after(["triage"]).data(25).timeout(secs(60)),
        step("waiting", "late").after(["triage"]),
        step("excused", "fail").after(["triage"]).data("no luck").allow_failure(),
        step("not taken", "note").after(["triage"]),
        step("sum", "sum").after(["leased", "waiting", "excused", "not taken"]),
    ];
    let failed = [
        step("triage", "seven"),
        step("flaky", "flaky").after(["triage"]),
        step("sum", "sum").after(["flaky"]),
    ];
    [
        Job::workflow("going", going).data(100).timeout(secs(600)),
        Job::workflow("failed", failed).data(200),
    ]
    .map(|job| job.trigger(Trigger::at(at(2))))
}

async fn seven(ctx: JobContext) {
    ctx.set_output(7);
}

async fn triage(ctx: JobContext) -> Result<(), Error> {
    ctx.set_output(7);
    ctx.choose(["leased", "waiting", "excused"])
}

async fn flaky(ctx: JobContext) -> Result<(), &'static str> {
    if ctx.now() < at(20) { Err("too early") } else { Ok(()) }
}

async fn sum(ctx: JobContext, Data(data): Data<u32>) -> Result<(), Error> {
    ctx.set_output(data + ctx.output_of::<u32>("triage").await?);
    Ok(())
}

fn node(world: &World<'_>, name: &str) -> SchedulerBuilder {
    (world.node().store(world.store.clone().namespace(NAMESPACE).node_name(name)))
        .handler("seven", seven)
        .handler("triage", triage)
        .handler("flaky", flaky)
        .handler("sum", sum)
}

/// It has the handler that the writer lacks.
async fn reader(world: &World<'_>) -> Scheduler {
    node(world, "reader").handler("late", note).start().await.unwrap()
}

#[cfg(feature = "servers")]
pub async fn write(world: &World<'_>) -> Scheduler {
    reader(world).await.shutdown().await;
    let writer = node(world, "writer").start().await.unwrap();
    writer.add_all(jobs()).await.unwrap();
    writer
}

async fn look(node: &Scheduler, id: RunId) -> WorkflowRun {
    node.workflow_run(id).await.unwrap().unwrap()
}

/// The second in which each step started, if it did.
fn starts(run: &WorkflowRun) -> Vec<Option<i64>> {
    run.steps().iter().map(|step| Some((step.started_at()? - at(0)).num_seconds())).collect()
}

async fn a_run_goes_on_where_it_was(world: &World<'_>) {
    let onlooker = node(world, "onlooker").start().await.unwrap();
    let id = info(&onlooker, "going").await.running()[0].run_id();
    let run = look(&onlooker, id).await;
    let state = |step| run.step(step).unwrap().state().clone();
    assert_eq!(
        ["triage", "leased", "waiting", "not taken", "sum"].map(state),
        [
            StepState::Ended(Outcome::Succeeded),
            StepState::Running,
            StepState::Waiting,
            StepState::Ended(Outcome::Skipped(SkipReason::BranchNotTaken)),
            StepState::Pending,
        ]
    );
    let (triage, excused) = (run.step("triage").unwrap(), run.step("excused").unwrap());
    assert_eq!((triage.output(), triage.node()), (Some(&json!(7)), Some("writer")));
    assert_eq!(excused.outcome().unwrap().error(), Some("no luck"));
    onlooker.shutdown().await;

    // The writer last renewed its lease at 12.
    let reader = reader(world).await;
    world.pass(70).await;
    let run = look(&reader, id).await;
    assert_eq!(run.outcome(), Some(&Outcome::Succeeded));
    assert_eq!(world.starts("going"), [21, 42]);
    assert_eq!(starts(&run)[3..], [Some(2), None, Some(67)]);
    assert_eq!(run.step("sum").unwrap().output(), Some(&json!(107)));
}

async fn a_failed_run_is_retried_from_its_failed_step(world: &World<'_>) {
    let store = world.store.clone().namespace(NAMESPACE);
    let failed = RunFilter::new().job("failed");
    let history = look_at(&store, async |onlooker| onlooker.runs(failed).await.unwrap()).await;
    let id = history.into_iter().next().unwrap().info().run_id();
    let reader = reader(world).await;
    let run = look(&reader, id).await;
    assert!(run.outcome().unwrap().error().unwrap().contains("too early"), "{run:?}");
    let blocked = Outcome::Skipped(SkipReason::EarlierStepFailed);
    assert_eq!((run.step("sum").unwrap().outcome(), run.ended_at()), (Some(&blocked), Some(at(2))));

    assert_eq!(reader.retry(id).await.unwrap().await.outcome(), &Outcome::Succeeded);
    let run = look(&reader, id).await;
    assert_eq!(starts(&run), [Some(2), Some(21), Some(21)]);
    assert_eq!(run.step("sum").unwrap().output(), Some(&json!(207)));
}

async fn the_same_workflows_are_still_written_the_same_way(world: &World<'_>) {
    let before = definitions(world, NAMESPACE).await;
    let onlooker = node(world, "onlooker").start().await.unwrap();
    for job in jobs() {
        onlooker.replace(job).await.unwrap();
    }
    assert_eq!(definitions(world, NAMESPACE).await, before);
}
