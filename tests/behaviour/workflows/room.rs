//! Workflows under `max_concurrent_runs(1)`.

use std::time::Duration;

use scheduler_runtime::{Job, Outcome};

use super::support::*;

async fn narrow() -> Rig {
    Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await
}

/// `b` takes the room and keeps it, and `c` waits for it.
fn jammed() -> Job {
    workflow([step("a", "", 1.0), hanging("b", "a"), step("c", "a", 1.0), step("d", "b c", 1.0)])
}

#[apply(everywhere)]
async fn steps_take_turns_and_the_run_itself_takes_no_room() {
    let rig = narrow().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 1)).retries(1).backoff(Duration::ZERO)).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@2 b@4 d@5");
    assert!(run.outcome().is_success());
}

#[apply(everywhere)]
async fn a_run_needs_room_to_start_and_leaves_it_to_others_while_a_step_rests() {
    let rig = narrow().await;
    rig.put(rig.lasting("other", 2.0)).await;
    rig.run_now("other").await.unwrap();
    rig.until(1.0).await;
    let run = rig.begin(workflow([flaky("a", "", 1.0, 1).retries(1).backoff(secs(10.0))])).await;
    rig.until(1.5).await;
    assert!(rig.workflow_run(run.run_id()).await.unwrap().is_none());
    rig.until(4.0).await;
    rig.run_now("other").await.unwrap().await;
    assert_eq!(rig.timeline(), "other@0 a@2 other@4");
    assert_eq!(run.await.started_at(), Some(wall(2.0)));
}

#[apply(everywhere)]
async fn a_run_times_out_though_a_step_has_all_the_room() {
    let rig = narrow().await;
    let run = rig.run(jammed().timeout(secs(5.0))).await;
    assert_eq!((run.outcome(), run.duration()), (&Outcome::TimedOut, secs(5.0)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:cancelled c:cancelled d:stopped");
    assert_eq!(rig.timeline(), "a@0 b@1");
}

#[apply(everywhere)]
async fn a_run_is_cancelled_though_a_step_has_all_the_room() {
    let rig = narrow().await;
    let run = rig.begin(jammed()).await;
    rig.until(5.0).await;
    assert_eq!(rig.states(run.run_id()).await, "a:ok b:running c:waiting d:pending");
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome(), rig.timeline().as_str()), (&REQUESTED, "a@0 b@1"));
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.elapsed(), 7.0);
}

#[apply(everywhere)]
async fn a_step_that_waits_for_room_can_be_cancelled_alone() {
    let rig = narrow().await;
    let run = rig.begin(jammed()).await.run_id();
    rig.until(2.0).await;
    rig.cancel(rig.view(run).await.step("c").unwrap().run_id()).await.unwrap();
    rig.until(3.0).await;
    assert_eq!(rig.states(run).await, "a:ok b:running c:cancelled d:pending");
    let view = rig.view(run).await;
    assert_eq!((view.steps()[2].attempts(), view.steps()[2].started_at()), (0, None));
}
