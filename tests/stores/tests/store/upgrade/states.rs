//! Runs in the states that the fixture lacks. Its job "leased" has a run of 20 s whose lease ends at
//! 45, and a run of 1 s waiting. The second attempt of "retrying" is due at about 33.

use scheduler_runtime::{
    CancelReason, JobState, Outcome, PendingRunFilter, RunState, Scheduler, WaitsFor,
};

use super::copy_job;
use crate::formats::{Format, sources};
use crate::support::*;

on_both_stores!(altered:
    every_run_is_listed_in_its_state,
    paused_runs_wait_for_the_resume,
    a_run_that_was_asked_to_stop_or_has_lost_its_job_does_not_start_again,
    a_run_keeps_its_count_of_crashes,
    a_step_between_attempts_makes_its_next,
    a_run_of_a_source_is_recovered,
    the_runs_of_an_unreadable_job_come_back_when_it_is_mended,
);

/// An assignment that puts `new` before `old` in the JSON.
macro_rules! insert {
    ($new:literal, $old:literal) => {
        concat!("progress = replace(progress, '", $old, "', '", $new, ",", $old, "')")
    };
}

const SET_ASIDE: &str = "phase = 'unreadable', alert = 'unreadable', wake_at = NULL";

/// A job's id, the job that it is a copy of, and the assignments that make it differ.
const COPIES: [(&str, &str, &[&str]); 9] = [
    ("paused in line", "leased", &[insert!(r#""paused":true"#, r#""serial""#), "is_paused = 1"]),
    (
        "paused retry",
        "retrying",
        &[insert!(r#""paused":true"#, r#""serial""#), "is_paused = 1, wake_at = NULL"],
    ),
    (
        "cancelling",
        "leased",
        &[insert!(r#""cancelling":true"#, r#""lease""#), "alert = 'cancelling'"],
    ),
    (
        "removed",
        "abandon",
        &[
            insert!(r#""orphaned":true"#, r#""lease""#),
            insert!(r#""removed":true"#, r#""serial""#),
            r#"definition = replace(definition, '"recovery":"abandon"', ''), phase = 'removed'"#,
        ],
    ),
    ("crashed", "leased", &[insert!(r#""crashes":2"#, r#""lease""#)]),
    ("bad definition", "leased", &["definition = '!' || definition"]),
    ("bad progress", "leased", &["progress = '!' || progress"]),
    ("set aside, bad definition", "leased", &["definition = '!' || definition", SET_ASIDE]),
    ("set aside, bad progress", "leased", &["progress = '!' || progress", SET_ASIDE]),
];

fn altered(backend: Backend, test: impl AsyncFnOnce(&World)) {
    let alter = async |database: &Database| {
        let update = async |set: &str, which: &str| {
            let sql = format!("UPDATE scheduler_jobs SET {set} WHERE {which} RETURNING id");
            assert_eq!(database.sql(&sql).await.len(), 1, "{which}");
        };
        for (key, (id, original, assignments)) in COPIES.into_iter().enumerate() {
            copy_job(database, original, &format!("'{id}'"), key, 1).await;
            for assignment in assignments {
                update(assignment, &format!("id = '{id}'")).await;
            }
        }
        let [started, until] = [2, 30].map(|second| at(second).timestamp_micros());
        let run = json!({"number": 1, "cause": "manual", "scheduled": started});
        let setback = json!({"kind": "failed", "detail": "not yet"});
        let attempt = json!({"started": started, "attempt": 2, "until": until, "setback": setback});
        let progress = json!({"serial": 0, "cursors": [], "going": [[run, attempt]]});
        let going = format!("phase = 'running', active_key = job_key, wake_at = {until}");
        update(&format!("{going}, progress = '{progress}'"), "route = 'late'").await;

        let run = json!({"number": 2, "cause": "recurring", "scheduled": started, "trigger": 1});
        let lease = json!({"fence": 1, "node_id": 1, "node": "lost"});
        let until = at(25).timestamp_micros();
        let attempt = json!({"started": started, "attempt": 1, "until": until, "lease": lease});
        let going = format!("phase = 'running', active_key = job_key, wake_at = {until}");
        let runs = json!([[run, attempt]]);
        let progress = format!(r#"'{{"going":{runs},' || substr(progress, 2)"#);
        update(&format!("{going}, progress = {progress}"), "id = 'table/live'").await;
    };
    Format(1).open_after(backend, alter, test);
}

async fn states(node: &Scheduler, job: &str) -> Vec<(RunState, Option<WaitsFor>, u32)> {
    let runs = node.pending_runs(PendingRunFilter::new().job(job)).await.unwrap();
    runs.into_iter().map(|run| (run.state(), run.waits_for(), run.attempt())).collect()
}

async fn outcomes(world: &World<'_>, job: &str) -> Vec<Outcome> {
    world.history(job).await.iter().rev().map(|run| run.outcome().clone()).collect()
}

async fn every_run_is_listed_in_its_state(world: &World<'_>) {
    use RunState::{Retrying, Running, Waiting};
    let node = world.start().await;
    let leased = [(Running, None, 1), (Waiting, Some(WaitsFor::Job), 1)];
    assert_eq!(states(&node, "leased").await, leased);
    assert_eq!(states(&node, "abandon").await, [(Running, None, 1)]);
    assert_eq!(states(&node, "retrying").await, [(Retrying, Some(WaitsFor::Time), 2)]);
    assert_eq!(states(&node, "paused retry").await, [(Retrying, Some(WaitsFor::Resume), 2)]);

    let (retrying, cancelling) = (info(&node, "retrying").await, info(&node, "cancelling").await);
    let first = async |job| {
        let runs = node.pending_runs(PendingRunFilter::new().job(job)).await.unwrap();
        runs.into_iter().next().unwrap()
    };
    let run = first("retrying").await;
    assert_eq!(run.info(), &retrying.running()[0]);
    assert_eq!((run.last_error(), run.started_at()), (Some("no luck"), Some(at(10))));
    let run = first("cancelling").await;
    assert_eq!(run.info(), &cancelling.running()[0]);
    assert_eq!((run.is_cancelling(), run.node()), (true, Some("writer")));
}

async fn paused_runs_wait_for_the_resume(world: &World<'_>) {
    let node = world.start().await;
    world.reach(60).await;
    assert_eq!(world.starts("paused in line"), NEVER);
    assert_eq!(outcomes(world, "paused retry").await, []);
    for job in ["paused in line", "paused retry"] {
        node.resume(job).await.unwrap();
    }
    world.pass(81).await;
    assert_eq!(world.starts("paused in line"), [60, 80]);
    let retried = &world.history("paused retry").await[0];
    assert_eq!((retried.attempts(), retried.ended_at()), (2, at(60)));
}

async fn a_run_that_was_asked_to_stop_or_has_lost_its_job_does_not_start_again(world: &World<'_>) {
    let node = world.start().await;
    assert!(!exists(&node, "removed").await);
    world.pass(50).await;
    let cancelled = Outcome::Cancelled(CancelReason::Requested);
    assert_eq!(outcomes(world, "cancelling").await, [cancelled, Outcome::Succeeded]);
    assert_eq!(world.starts("cancelling"), [45]);
    assert_eq!((world.starts("removed").len(), outcomes(world, "removed").await.len()), (0, 1));
    assert_eq!(states(&node, "removed").await, []);
}

/// Format 1 counted every lost node, whoever was to blame, so the run is only a suspect.
async fn a_run_keeps_its_count_of_crashes(world: &World<'_>) {
    let _node = world.start().await;
    world.pass(70).await;
    assert_eq!(world.starts("crashed"), [45, 65]);
    assert_eq!(outcomes(world, "crashed").await, [Outcome::Succeeded, Outcome::Succeeded]);
}

async fn a_step_between_attempts_makes_its_next(world: &World<'_>) {
    let node = world.node().store(world.store.clone().namespace("workflows"));
    let node = node.handler("late", note).start().await.unwrap();
    let id = info(&node, "going").await.running()[0].run_id();
    world.pass(30).await;
    let run = node.workflow_run(id).await.unwrap().unwrap();
    let step = run.step("waiting").unwrap();
    assert_eq!((step.outcome(), step.attempts()), (Some(&Outcome::Succeeded), 2));
    assert_eq!(world.starts("going"), [30]);
}

async fn a_run_of_a_source_is_recovered(world: &World<'_>) {
    let _node = sources::follow(world).await;
    world.pass(30).await;
    assert_eq!(world.starts("table/live"), [25, 30]);
}

async fn the_runs_of_an_unreadable_job_come_back_when_it_is_mended(world: &World<'_>) {
    let node = world.start().await;
    let spoilt = || COPIES.iter().map(|(id, ..)| *id).filter(|id| id.contains("bad"));
    world.reach(50).await;
    assert_eq!(world.starts("leased"), [45]);
    for id in spoilt() {
        assert_eq!(info(&node, id).await.state(), JobState::Unreadable, "{id}");
        let column = id.rsplit(' ').next().unwrap();
        let mend = format!("{column} = substr({column}, 2)");
        world.database.sql(&format!("UPDATE scheduler_jobs SET {mend} WHERE id = '{id}'")).await;
        node.resume(id).await.unwrap();
    }
    world.pass(75).await;
    for id in spoilt() {
        // Its lease has run out, which the node may not see until its next poll.
        assert!(matches!(world.starts(id)[..], [50, 70] | [51, 71]), "{id}");
        assert_eq!(outcomes(world, id).await, [Outcome::Succeeded, Outcome::Succeeded], "{id}");
    }
}
