//! Which steps run, and when.

use scheduler_runtime::Outcome;

use super::support::*;

#[apply(everywhere)]
async fn ready_steps_run_side_by_side_and_a_join_runs_once_after_all() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(step("b", "", 1.0))).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 d@3");
    assert_eq!((run.outcome(), run.duration()), (&Outcome::Succeeded, secs(4.0)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:ok c:ok d:ok");
}

#[apply(everywhere)]
async fn a_failed_step_fails_the_run_and_a_retry_goes_on_from_it() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 1))).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "b" failed: no"#));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:failed c:ok d:blocked");
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@3 d@4");
}

#[apply(everywhere)]
async fn cancelling_a_run_cancels_its_steps() {
    let rig = Rig::new().await;
    rig.put(diamond(hanging("b", ""))).await;
    let run = rig.run_now("w").await.unwrap();
    rig.until(5.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome(), run.duration()), (&REQUESTED, secs(5.0)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:cancelled c:ok d:stopped");
}
