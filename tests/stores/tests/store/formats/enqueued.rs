//! The namespace "enqueued" has runs without a job, in each state.

use scheduler_runtime::{
    Job, Outcome, PendingRunFilter, RunFilter, RunState, Scheduler, SchedulerBuilder, Step,
    WaitsFor,
};

use super::on_each_fixture;
use crate::support::*;

on_each_fixture!(since 2: runs_are_read_in_their_states, ids_stay_unique, the_runs_go_on);

fn jobs() -> [Job; 7] {
    let (job, step) = (Job::for_handler, Step::for_handler);
    let steps = [
        step("first", "note"),
        step("leased", "work").after(["first"]).data(25),
        step("last", "note").after(["leased"]),
    ];
    [
        job("ended", "echo").data(json!({"text": "it's é"})),
        once("delayed", 40),
        job("no node", "late"),
        job("leased", "work").data(25).timeout(secs(60)),
        job("retrying", "fail").data("no luck").retries(1).backoff(secs(60)),
        job("paused", "note").group("paused group"),
        Job::workflow("workflow", steps),
    ]
}

fn node(world: &World<'_>, name: &str) -> SchedulerBuilder {
    world.node().store(world.store.clone().namespace("enqueued").node_name(name))
}

/// It has the handler that the writer lacks.
async fn reader(world: &World<'_>) -> Scheduler {
    node(world, "reader").handler("late", note).start().await.unwrap()
}

#[cfg(feature = "servers")]
pub async fn write(world: &World<'_>) -> Scheduler {
    reader(world).await.shutdown().await;
    let writer = node(world, "writer").start().await.unwrap();
    writer.pause_group("paused group").await.unwrap();
    writer.enqueue_all(jobs()).await.unwrap();
    writer
}

async fn runs_are_read_in_their_states(world: &World<'_>) {
    let onlooker = node(world, "onlooker").start().await.unwrap();
    let runs = onlooker.pending_runs(PendingRunFilter::new()).await.unwrap();
    let (steps, runs): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|run| run.info().step().is_some());
    let states = runs.iter().map(|run| (run.info().job_id(), run.state(), run.waits_for()));
    assert_eq!(
        Vec::from_iter(states),
        [
            ("delayed", RunState::Waiting, Some(WaitsFor::Time)),
            ("no node", RunState::Waiting, Some(WaitsFor::Capacity)),
            ("leased", RunState::Running, None),
            ("retrying", RunState::Retrying, Some(WaitsFor::Time)),
            ("paused", RunState::Waiting, Some(WaitsFor::Resume)),
            ("workflow", RunState::Running, None),
        ]
    );
    assert_eq!((runs[0].next_attempt_at(), runs[1].handler()), (Some(at(40)), Some("late")));
    assert_eq!((runs[2].node(), runs[2].started_at()), (Some("writer"), Some(at(0))));
    assert_eq!((runs[3].attempt(), runs[3].last_error()), (2, Some("no luck")));
    assert_eq!(Vec::from_iter(steps.iter().map(|run| run.info().step())), [Some("leased")]);

    let history = onlooker.runs(RunFilter::new()).await.unwrap();
    let [ended] = history.runs() else { panic!("{history:?}") };
    let ended = onlooker.wait_for(ended.info().run_id()).await.unwrap();
    assert_eq!(
        (ended.info().job_id(), ended.output()),
        ("ended", Some(&json!({"text": "it's é"})))
    );
}

async fn ids_stay_unique(world: &World<'_>) {
    let onlooker = node(world, "onlooker").start().await.unwrap();
    let handles = onlooker.enqueue_all(jobs()).await.unwrap();
    let duplicates = Vec::from_iter(handles.iter().map(|handle| handle.was_duplicate()));
    assert_eq!(duplicates, [false, true, true, true, true, true, true]);
}

async fn the_runs_go_on(world: &World<'_>) {
    let reader = reader(world).await;
    world.reach(30).await;
    reader.resume_group("paused group").await.unwrap();
    world.pass(70).await;

    // The writer last renewed its leases at 20.
    for (id, starts) in [
        ("ended", &[][..]),
        ("delayed", &[40]),
        ("no node", &[21]),
        ("leased", &[50]),
        ("paused", &[30]),
        ("workflow", &[50]),
    ] {
        assert_eq!(world.starts(id), starts, "{id}");
    }
    world.pass(80).await;
    let history = reader.runs(RunFilter::new()).await.unwrap();
    let failed = history.runs().iter().filter(|run| run.outcome() != &Outcome::Succeeded);
    let failed = Vec::from_iter(failed.map(|run| (run.info().job_id(), run.attempts())));
    assert_eq!((history.runs().len(), failed), (jobs().len(), vec![("retrying", 2)]));
}
