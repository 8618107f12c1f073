//! Shutdown in mid-run and, with a store, what the next scheduler makes of it.

use std::convert::identity;

use scheduler_runtime::{CancelReason, FinishedRun, Outcome, Recovery};

use super::support::*;

fn names(runs: &[FinishedRun]) -> Vec<&str> {
    runs.iter().map(|run| run.info().step().unwrap_or(run.info().job_id())).collect()
}

#[apply(everywhere)]
async fn steps_that_are_going_get_their_time_and_no_other_starts() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(hanging("b", ""))).await;
    rig.until(1.5).await;
    let report = rig.shutdown().await;
    assert_eq!((rig.elapsed(), rig.timeline().as_str()), (3.0, "a@0 b@1 c@1"));
    assert_eq!(names(report.finished()), ["c"]);
    assert_eq!(names(report.cut_off()), in_memory_or_stored(&["b", "w"][..], &["b"]));
    assert_eq!(run.await.outcome(), &Outcome::Cancelled(CancelReason::Shutdown));
}

#[apply(everywhere)]
async fn a_run_whose_last_step_ends_during_shutdown_succeeds() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(step("b", "", 1.0))).await;
    rig.until(3.5).await;
    assert!(rig.shutdown().await.is_clean());
    assert_eq!((run.await.outcome(), rig.elapsed()), (&Outcome::Succeeded, 4.0));
}

#[apply(everywhere)]
async fn a_step_that_outstays_the_shutdown_timeout_is_dropped() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.shutdown_timeout(secs(2.0))).await;
    rig.begin(workflow([step("a", "", 100.0)])).await;
    rig.until(1.0).await;
    let report = rig.shutdown().await;
    assert!(report.dropped().iter().any(|run| run.step() == Some("a")), "{report:?}");
    assert_eq!((rig.elapsed(), report.abandoned()), (3.0, &[][..]));
}

#[apply(everywhere)]
async fn a_run_can_be_cancelled_during_shutdown() {
    let rig = Rig::new().await;
    let run = rig.begin(workflow([step("a", "", 100.0), step("b", "a", 1.0)])).await;
    rig.until(1.0).await;
    rig.begin_shutdown();
    rig.until(2.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    rig.stopped().await;
    assert_eq!((rig.elapsed(), run.await.outcome()), (3.0, &REQUESTED));
}

#[apply(on_stores)]
async fn the_next_scheduler_goes_on_with_the_old_graph_though_the_definition_changed() {
    let rig = Rig::declaring(diamond(hanging("b", ""))).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(1.5).await;
    rig.shutdown().await;
    rig.until(10.0).await;
    let changed = workflow([step("d", "", 1.0), step("new", "d", 1.0), step("b", "new", 2.0)]);
    let rig = rig.another(identity, |builder| builder.job(changed)).await;
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@10 d@12");
    assert_eq!(rig.states(run).await, "a:ok b:ok c:ok d:ok");
    assert_eq!(rig.outcomes(), [Outcome::Succeeded]);
}

#[apply(on_stores)]
async fn a_step_that_is_cut_off_follows_the_jobs_recovery() {
    let job = diamond(hanging("b", "")).recovery(Recovery::Abandon);
    let rig = Rig::declaring(job.clone()).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(1.5).await;
    rig.shutdown().await;
    let rig = rig.another(identity, |builder| builder.job(job)).await;
    rig.until(10.0).await;
    assert_eq!(rig.states(run).await, "a:ok b:cancelled c:ok d:blocked");
    assert!(rig.retry(run).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@10 d@10");
}

#[apply(on_stores)]
async fn a_timeout_counts_while_no_scheduler_runs() {
    let job = diamond(step("b", "", 1.0)).timeout(secs(5.0));
    let rig = Rig::declaring(job.clone()).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(0.5).await;
    rig.shutdown().await;
    rig.until(10.0).await;
    let rig = rig.another(identity, |builder| builder.job(job)).await;
    rig.until(20.0).await;
    assert_eq!(rig.view(run).await.outcome(), Some(&Outcome::TimedOut));
    assert_eq!(rig.states(run).await, "a:ok b:cancelled c:cancelled d:stopped");
    assert_eq!(rig.timeline(), "a@0");
}
