//! How long runs are kept, and rows that can't be read.

use std::convert::identity;

use scheduler_runtime::{ErrorKind, JobContext, Outcome, Overlap, RunId, Step};

use super::support::*;

/// The condition for a run's rows in the workflows' tables.
fn rows_of(run: RunId) -> String {
    let id = u128::from_str_radix(&run.to_string(), 16).unwrap();
    format!("job_key = {} AND number = {}", (id >> 64) as i64, id as i64)
}

/// The same for the row of the step at this position, in the queue.
fn row_of(run: RunId, step: usize) -> String {
    format!(
        "parent_{} AND position = {step}",
        rows_of(run).replace("job_", "").replace("AND ", "AND parent_")
    )
}

#[tokio::test(start_paused = true)]
async fn memory_keeps_the_latest_thousand_runs_and_any_that_is_going() {
    let rig = Rig::new().await;
    let going = rig.begin(workflow([hanging("a", "")]).overlap(Overlap::Allow)).await.run_id();
    rig.until(1.0).await;
    rig.replace(workflow([Step::new("a", || async {})]).overlap(Overlap::Allow)).await.unwrap();
    let mut runs = Vec::new();
    for _ in 0..1002 {
        runs.push(id(&rig.run_now("w").await.unwrap().await));
    }
    assert!(rig.workflow_run(runs[0]).await.unwrap().is_none());
    assert_eq!(rig.states(runs[2]).await, "a:ok");
    assert_eq!(rig.states(going).await, "a:running");
}

#[tokio::test(start_paused = true)]
async fn memory_keeps_fewer_runs_if_they_have_many_steps() {
    let job =
        workflow((1..1000).map(|own| step(&own.to_string(), "a", 0.0)).chain([hanging("a", "")]));
    let rig = Rig::declaring(job.middleware(|_, _| async { Outcome::vetoed("no") })).await;
    let mut runs = Vec::new();
    for _ in 0..102 {
        runs.push(id(&rig.run_now("w").await.unwrap().await));
    }
    assert!(rig.workflow_run(runs[0]).await.unwrap().is_none());
    assert!(rig.workflow_run(runs[2]).await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn memory_keeps_fewer_runs_if_they_have_large_outputs_but_always_the_latest() {
    let write = |ctx: JobContext| async move { ctx.set_output("x".repeat(1_000_000)) };
    let job = |steps: u32| workflow((0..steps).map(|own| Step::new(own.to_string(), write)));
    let (rig, mut runs) = (Rig::new().await, Vec::new());
    for (steps, expected) in [(30, 1), (30, 2), (10, 2), (70, 1), (1, 1)] {
        runs.push(id(&rig.run(job(steps)).await));
        let mut kept = Vec::new();
        for run in &runs {
            kept.extend(rig.workflow_run(*run).await.unwrap().map(|view| view.info().run_id()));
        }
        assert_eq!(kept, runs[runs.len() - expected..]);
    }
}

#[apply(on_stores)]
async fn a_run_is_kept_for_the_retention_from_its_last_end() {
    let job = workflow([flaky("a", "", 1.0, 2), hanging("b", "a")]);
    let rig = Rig::declaring(job.clone()).await;
    let (old, retried) = (id(&rig.run(job.clone()).await), id(&rig.run(job.clone()).await));
    rig.retry(retried).await.unwrap();
    rig.until(100.0).await;
    let sweeper = rig.another(|store| store.retention(secs(50.0)), identity).await;
    sweeper.until(101.0).await;
    assert!(rig.workflow_run(old).await.unwrap().is_none());
    assert_eq!(rig.retry(old).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rig.states(retried).await, "a:ok b:running");
    for table in ["scheduler_plans", "scheduler_steps"] {
        let touch = |run| format!("UPDATE {table} SET number = number WHERE {}", rows_of(run));
        assert_eq!((rig.tamper(touch(old)).await, rig.tamper(touch(retried)).await), (0, 1));
    }
}

#[apply(on_stores)]
async fn a_row_that_cannot_be_read_fails_only_its_own_run() {
    let job = workflow([step("a", "", 1.0), step("b", "a", 1.0)]).overlap(Overlap::Allow);
    let rig = Rig::declaring(job.clone()).await;
    let mut runs = Vec::new();
    for _ in 0..6 {
        runs.push(rig.run_now("w").await.unwrap().run_id());
    }
    rig.until(0.5).await;
    rig.shutdown().await;
    for sql in [
        format!("UPDATE scheduler_plans SET plan = '[' WHERE {}", rows_of(runs[0])),
        format!("DELETE FROM scheduler_plans WHERE {}", rows_of(runs[1])),
        format!("UPDATE scheduler_workflows SET marks = 's?' WHERE {}", rows_of(runs[2])),
        format!("UPDATE scheduler_queue SET step = NULL WHERE {}", row_of(runs[3], 1)),
        format!("UPDATE scheduler_queue SET step = 'a' WHERE {}", row_of(runs[4], 1)),
    ] {
        assert_eq!(rig.tamper(sql).await, 1);
    }
    let rig = rig.another(identity, |builder| builder.job(job)).await;
    rig.until(10.0).await;
    let info = rig.info("w").await;
    assert_eq!((info.stats().failed(), info.stats().succeeded(), info.running()), (5, 1, &[][..]));
    assert_eq!(rig.health().await.unreadable_jobs(), 0);
    for run in &runs[..3] {
        assert_eq!(rig.workflow_run(*run).await.unwrap_err().kind(), ErrorKind::Store);
        assert_eq!(rig.retry(*run).await.unwrap_err().kind(), ErrorKind::Store);
    }
    for run in &runs[3..5] {
        assert_eq!(rig.states(*run).await, "a:ok b:failed");
        assert!(rig.retry(*run).await.unwrap().await.outcome().is_success());
    }
}

#[apply(on_stores)]
async fn a_run_that_has_lost_a_steps_row_can_be_cancelled_and_retried() {
    let rig = Rig::new().await;
    let run = rig.begin(workflow([flaky("a", "", 0.0, 1).retries(1).backoff(secs(100.0))])).await;
    rig.until(1.0).await;
    rig.tamper(format!("DELETE FROM scheduler_queue WHERE {}", row_of(run.run_id(), 0))).await;
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!(run.outcome(), &REQUESTED);
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
}
