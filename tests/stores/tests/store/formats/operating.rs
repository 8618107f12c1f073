//! The namespace "operating" has a run that failed twice with a log, its alert, and a paused job with a backfill.

use scheduler_runtime::{
    Alert, Data, Job, JobContext, LogPosition, Outcome, Overlap, PendingRunFilter, RunFilter,
    SchedulerBuilder, Trigger,
};

use super::on_each_fixture;
use crate::support::*;

on_each_fixture!(since 2: how_a_run_went_is_read_and_it_can_be_retried, the_backfill_and_the_alerts_go_on);

async fn export(ctx: JobContext) -> Result<(), String> {
    tracing::warn!(rows = 3, "it's é");
    ctx.progress(3, 10);
    ctx.retry_after(secs(1));
    (ctx.now() > at(10)).then_some(()).ok_or("no".into())
}

fn node(world: &World<'_>, name: &str) -> SchedulerBuilder {
    let page = |ctx: JobContext, Data(alert): Data<Alert>| async move {
        ctx.set_output(alert.to_string())
    };
    let store = world.store.clone().namespace("operating").node_name(name);
    world.node().handler("export", export).handler("page", page).store(store)
}

fn hourly() -> Job {
    let job =
        Job::for_handler("hourly", "note").trigger(Trigger::cron("0 * * * *".parse().unwrap()));
    let job = job.trigger(rate(30).id("often")).overlap(Overlap::QueueAll).max_queued(7);
    job.on_failure("page").expect_success_within(secs(60))
}

#[cfg(feature = "servers")]
pub async fn write(world: &World<'_>) -> scheduler_runtime::Scheduler {
    use tracing_subscriber::prelude::*;

    let layer = tracing_subscriber::registry().with(scheduler_runtime::RunLogs::layer());
    _ = tracing::subscriber::set_global_default(layer);
    let writer = node(world, "writer").start().await.unwrap();
    let failing = Job::for_handler("e", "export").data(7).group("g").retries(1).on_failure("page");
    writer.enqueue(failing).await.unwrap();
    writer
        .add_all([
            hourly(),
            Job::for_handler("idle", "note").on_failure("page").expect_success_within(secs(40)),
        ])
        .await
        .unwrap();
    writer.pause_trigger("hourly", "often").await.unwrap();
    writer.pause("hourly").await.unwrap();
    writer.backfill("hourly", at(0) - secs(7200)..at(0)).await.unwrap();
    writer
}

async fn how_a_run_went_is_read_and_it_can_be_retried(world: &World<'_>) {
    let reader = node(world, "reader").start().await.unwrap();
    let page = reader.runs(RunFilter::new().handler("export").group("g")).await.unwrap();
    let run = page.runs()[0].info().run_id();
    let seen = reader.describe_run(run).await.unwrap().unwrap();
    let attempts =
        seen.attempts().iter().map(|own| (own.number(), own.node(), own.outcome().cloned()));
    assert_eq!(
        Vec::from_iter(attempts),
        [1, 2].map(|number| (number, Some("writer"), Some(Outcome::failed("no"))))
    );
    assert_eq!(
        (seen.data(), seen.progress().map(|own| (own.done(), own.total()))),
        (Some(&json!(7)), Some((3, 10)))
    );
    let lines = reader.logs(run, LogPosition::default()).await.unwrap();
    let lines = lines.lines().iter().map(|line| (line.logged_at(), line.attempt(), line.message()));
    assert_eq!(Vec::from_iter(lines), [(at(0), 1, "it's é rows=3"), (at(1), 2, "it's é rows=3")]);
    assert!(reader.retry(run).await.unwrap().await.outcome().is_success());
}

async fn the_backfill_and_the_alerts_go_on(world: &World<'_>) {
    let reader = node(world, "reader").start().await.unwrap();
    let seen = info(&reader, "hourly").await;
    assert_eq!(
        (seen.backfill_runs(), seen.triggers()[1].is_paused(), seen.policies().max_queued()),
        (2, true, 7)
    );
    reader.resume("hourly").await.unwrap();
    world.pass(70).await;
    assert_eq!(world.starts("hourly"), [21, 21]);
    let alerts = reader.runs(RunFilter::new().handler("page")).await.unwrap();
    let alerts =
        Vec::from_iter(alerts.runs().iter().map(|run| run.output().unwrap().as_str().unwrap()));
    assert_eq!(
        alerts,
        [r#"job "idle" has had no success for 40 seconds"#, r#"job "e" failed: no"#]
    );
    assert!(reader.pending_runs(PendingRunFilter::new()).await.unwrap().runs().is_empty());

    let events = reader.events();
    reader.replace(hourly()).await.unwrap();
    assert_eq!(all_events(reader, events).await, []);
}
