//! The namespace "waits" has a workflow's run with a step of each kind under way, and a broadcast job.

use scheduler_runtime::{
    ItemFilter, Job, JobContext, Outcome, PendingRunFilter, RunId, Scheduler, SchedulerBuilder,
    Scope, Step,
};

use super::on_each_fixture;
use crate::support::*;

on_each_fixture!(since 2: the_waits_are_read_as_they_stood, the_waits_go_on);

fn node(world: &World<'_>, name: &str) -> SchedulerBuilder {
    let plan = |ctx: JobContext| async move {
        ctx.add_items([json!(1), json!("no number"), json!(25), json!(2)]).await
    };
    world.node().handler("plan", plan).store(world.store.clone().namespace("waits").node_name(name))
}

fn jobs() -> [Job; 3] {
    let steps = [
        Step::for_handler("plan", "plan"),
        Step::for_handler("each", "work").for_each("plan").parallelism(1).allow_failure(),
        Step::sleep("nap", secs(40)),
        Step::signal("early").after(["nap"]),
        Step::signal("late").timeout(secs(60)).allow_failure(),
        Step::for_job("call", "inner"),
        Step::for_handler("all", "work").broadcast().data(25).allow_failure(),
    ];
    [
        Job::workflow("outer", steps).metadata("trace", "it's é"),
        Job::workflow("inner", [Step::sleep("nap", secs(45))]),
        once("everywhere", 30).scope(Scope::Broadcast),
    ]
}

#[cfg(feature = "servers")]
pub async fn write(world: &World<'_>) -> Scheduler {
    let writer = node(world, "writer").start().await.unwrap();
    writer.add_all(jobs()).await.unwrap();
    let run = writer.run_now("outer").await.unwrap();
    writer.signal(run.run_id(), "early", json!({"by": "it's é"})).await.unwrap();
    writer
}

async fn outer_run(node: &Scheduler) -> RunId {
    info(node, "outer").await.running()[0].run_id()
}

async fn the_waits_are_read_as_they_stood(world: &World<'_>) {
    let reader = node(world, "reader").start().await.unwrap();
    let run = outer_run(&reader).await;
    let view = reader.workflow_run(run).await.unwrap().unwrap();
    let step = |name| view.step(name).unwrap();
    let items = step("each").items().unwrap();
    assert_eq!([items.total(), items.active(), items.succeeded(), items.failed()], [4, 1, 1, 1]);
    let failed = reader.items(run, "each", ItemFilter::new().failed_only()).await.unwrap();
    assert_eq!(failed.items()[0].data(), Some(&json!("no number")));
    assert_eq!(
        [step("nap").waits_until(), step("late").waits_until()],
        [Some(at(40)), Some(at(60))]
    );
    assert_eq!(step("all").copies()[0].node(), Some("writer"));
    let inner = info(&reader, "inner").await.running()[0].clone();
    assert_eq!(
        (step("call").nested_run_id(), inner.nested_in()),
        (Some(inner.run_id()), Some((run, "call")))
    );
    assert_eq!(Vec::from_iter(info(&reader, "outer").await.metadata()), [("trace", "it's é")]);

    let events = reader.events();
    for job in jobs() {
        reader.replace(job).await.unwrap();
    }
    assert_eq!(all_events(reader, events).await, []);
}

async fn the_waits_go_on(world: &World<'_>) {
    let reader = node(world, "reader").start().await.unwrap();
    let run = outer_run(&reader).await;
    world.pass(90).await;
    let view = reader.workflow_run(run).await.unwrap().unwrap();
    let ends = view.steps().iter().map(|step| (step.ended_at().unwrap() - at(0)).num_seconds());
    // The writer last renewed the lease of its item at 11, and its heartbeat at 20.
    assert_eq!(Vec::from_iter(ends), [0, 68, 40, 40, 60, 45, 50]);
    assert_eq!(view.step("early").unwrap().output(), Some(&json!({"by": "it's é"})));
    assert_eq!((view.outcome(), world.starts("everywhere")), (Some(&Outcome::Succeeded), vec![30]));
    assert!(reader.pending_runs(PendingRunFilter::new()).await.unwrap().runs().is_empty());
}
