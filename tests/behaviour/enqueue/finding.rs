//! `find_run` and `wait_for`.

use futures::future::try_join_all;
use scheduler_runtime::serde_json::json;
use scheduler_runtime::{ErrorKind, Outcome, RunId, RunState, SkipReason, WaitsFor};
use tokio::time::timeout;

use super::support::*;

#[apply(everywhere)]
async fn an_enqueued_run_is_found_at_each_stage() {
    let rig = rig().await;
    let job = flaky("a", 2.0, 1).trigger(once(2.0)).retries(1).backoff(secs(10.0));
    let run = rig.submit(job).await.run_id();
    let status = rig.status_of(run).await;
    assert_eq!(rig.standing(run).await, (RunState::Waiting, Some(WaitsFor::Time)));
    assert_eq!((status.handler(), status.next_attempt_at()), (Some("work"), Some(wall(2.0))));

    rig.until(3.0).await;
    assert_eq!(rig.standing(run).await, (RunState::Running, None));
    assert_eq!(rig.status_of(run).await.started_at(), Some(wall(2.0)));

    rig.until(5.0).await;
    let status = rig.status_of(run).await;
    assert_eq!(rig.standing(run).await, (RunState::Retrying, Some(WaitsFor::Time)));
    assert_eq!((status.attempt(), status.last_error()), (2, Some("no")));

    let finished = rig.wait_for(run).await.unwrap();
    let (record, ended_at) = (rig.record(run).await, rig.now());
    assert_eq!((record.outcome(), record.attempts()), (&Outcome::Succeeded, 2));
    assert_eq!((record.output(), record.ended_at()), (Some(&json!("a")), ended_at));
    rig.until(100.0).await;
    assert_eq!((rig.wait_for(run).await.unwrap(), rig.elapsed()), (finished, 100.0));
}

#[apply(everywhere)]
async fn so_is_a_manual_run() {
    let rig = rig().await;
    rig.put(task("a", 2.0)).await;
    let first = rig.run_now("a").await.unwrap().run_id();
    let second = rig.run_now("a").await.unwrap().run_id();
    rig.until(1.0).await;
    assert_eq!(rig.standing(first).await, (RunState::Running, None));
    assert_eq!(rig.standing(second).await, (RunState::Waiting, Some(WaitsFor::Job)));
    assert_eq!(rig.wait_for(second).await.unwrap().started_at(), Some(wall(2.0)));
    assert_eq!(rig.elapsed(), 4.0);
    assert_eq!(rig.record(first).await.ended_at(), wall(2.0));
}

#[apply(everywhere)]
async fn a_triggers_run_can_be_waited_for_whether_it_runs_or_is_skipped() {
    let rig = rig().await;
    rig.put(task("a", 3.0).trigger(rate(2.0))).await;
    rig.until(2.5).await;
    let info = rig.info("a").await;
    let waits = [&info.running()[0], &info.waiting()[0]].map(|run| rig.wait_for(run.run_id()));
    let pause = async {
        rig.until(2.75).await;
        rig.pause("a").await
    };
    let (runs, ()) = tokio::try_join!(try_join_all(waits), pause).unwrap();
    assert_eq!((runs[0].output(), rig.elapsed()), (Some(&json!("a")), 3.0));
    assert_eq!(runs[1].outcome(), &Outcome::Skipped(SkipReason::Paused));
}

#[apply(everywhere)]
async fn many_can_wait_for_one_run_and_giving_up_leaves_it_alone() {
    let rig = rig().await;
    let run = rig.submit(task("a", 5.0)).await.run_id();
    assert!(timeout(secs(1.0), rig.wait_for(run)).await.is_err());
    let runs = try_join_all((0..20).map(|_| rig.wait_for(run))).await.unwrap();
    assert!(runs.iter().all(|run| run.outcome().is_success()));
    assert_eq!(rig.elapsed(), 5.0);
}

#[apply(everywhere)]
async fn a_run_that_never_was_is_not_found() {
    let rig = rig().await;
    for digits in ["0".repeat(32), "f".repeat(32), format!("{:032x}", 1)] {
        let run: RunId = digits.parse().unwrap();
        assert!(rig.find_run(run).await.unwrap().is_none());
        assert_eq!(rig.wait_for(run).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}
