//! Pauses of a group or of the scheduler, and the removal of a group.

use scheduler_runtime::{Outcome, RunState, SkipReason, WaitsFor};

use super::support::*;

#[apply(everywhere)]
async fn pause_all_holds_runs_from_before_and_after_it() {
    let rig = rig().await;
    rig.submit(task("going", 3.0)).await;
    let before = rig.submit(task("before", 0.0).trigger(once(2.0))).await;
    rig.submit(task("later", 0.0).trigger(once(200.0))).await;
    rig.until(1.0).await;
    rig.pause_all().await.unwrap();
    let during = rig.submit(task("during", 0.0)).await.run_id();
    rig.until(100.0).await;
    assert_eq!(rig.outcomes(), [Outcome::Succeeded]);
    assert_eq!(rig.standing(during).await, (RunState::Waiting, Some(WaitsFor::Resume)));
    assert_eq!(rig.health().await.lag(), secs(0.0));
    rig.resume_all().await.unwrap();
    rig.until(300.0).await;
    assert_eq!(rig.timeline(), "going@0 before@100 during@100 later@200");
    assert_eq!(before.await.info().scheduled_at(), wall(2.0));
}

#[apply(everywhere)]
async fn a_groups_pause_holds_only_its_own_and_outlasts_the_schedulers() {
    let rig = rig().await;
    rig.submit(task("before", 0.0).group("g").trigger(once(1.0))).await;
    assert_eq!(rig.pause_group("g").await.unwrap(), 0);
    rig.submit(task("during", 0.0).group("g")).await;
    rig.submit(task("free", 0.0).group("h").trigger(once(1.0))).await;
    rig.until(5.0).await;
    rig.pause_all().await.unwrap();
    rig.resume_all().await.unwrap();
    rig.until(7.0).await;
    rig.pause_all().await.unwrap();
    rig.resume_group("g").await.unwrap();
    rig.until(10.0).await;
    rig.resume_all().await.unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "free@1 before@10 during@10");
}

#[apply(everywhere)]
async fn a_pause_holds_a_retry() {
    let rig = rig().await;
    let run = rig.submit(flaky("a", 2.0, 1).group("g").retries(1).backoff(secs(1.0))).await;
    rig.until(1.0).await;
    rig.pause_group("g").await.unwrap();
    rig.until(10.0).await;
    assert_eq!(rig.standing(run.run_id()).await, (RunState::Retrying, Some(WaitsFor::Resume)));
    rig.resume_group("g").await.unwrap();
    assert!(run.await.outcome().is_success());
    assert_eq!(rig.starts("a"), [0.0, 10.0]);
}

#[apply(everywhere)]
async fn removing_a_group_skips_what_waits_and_retries_nothing() {
    let rig = rig().await;
    let job = |id, seconds| flaky(id, seconds, 1).group("g").retries(5).backoff(secs(10.0));
    let waiting = rig.submit(job("waiting", 0.0).trigger(once(5.0))).await;
    let going = rig.submit(job("going", 2.0)).await;
    let resting = rig.submit(job("resting", 0.0)).await;
    rig.submit(task("apart", 0.0).trigger(once(5.0))).await;
    rig.until(1.0).await;
    assert_eq!(rig.remove_group("g").await.unwrap(), 0);
    assert_eq!(waiting.await.outcome(), &Outcome::Skipped(SkipReason::Removed));
    assert_eq!((resting.await.last_error(), rig.elapsed()), (Some("no"), 1.0));
    assert_eq!((going.await.last_error(), rig.elapsed()), (Some("no"), 2.0));
    rig.until(100.0).await;
    assert_eq!(rig.timeline(), "going@0 resting@0 apart@5");
}
