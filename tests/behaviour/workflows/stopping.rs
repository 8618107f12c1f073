//! Cancelling a run or a step, and the job's timeout.

use std::time::Duration;

use scheduler_runtime::{ErrorKind, Outcome};

use super::support::*;

#[apply(everywhere)]
async fn cancelling_a_run_cancels_its_steps_and_skips_the_rest() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(hanging("b", "").retries(3)).retries(3)).await;
    rig.until(5.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome(), run.duration(), run.attempts()), (&REQUESTED, secs(5.0), 1));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:cancelled c:ok d:stopped");
    assert_eq!(rig.cancel(id(&run)).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[apply(everywhere)]
async fn a_cancelled_run_lasts_until_its_steps_have_ended() {
    let rig = Rig::new().await;
    let resting = flaky("resting", "", 0.0, 1).retries(1).backoff(secs(100.0));
    let steps =
        [step("deaf", "", 100.0), step("nearly", "", 2.5), resting, step("z", "nearly", 1.0)];
    let run = rig.begin(workflow(steps)).await;
    rig.until(2.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    rig.until(2.75).await;
    assert_eq!(
        rig.states(run.run_id()).await,
        "deaf:running nearly:ok resting:cancelled z:stopped"
    );
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome(), run.duration()), (&REQUESTED, secs(3.0)));
}

#[apply(everywhere)]
async fn a_cancelled_run_whose_last_step_succeeds_has_done_its_work() {
    let rig = Rig::new().await;
    let run = rig.begin(workflow([step("a", "", 1.5)])).await;
    rig.until(1.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    assert_eq!(run.await.outcome(), &Outcome::Succeeded);
}

#[apply(everywhere)]
async fn a_step_that_is_cancelled_alone_counts_as_failed() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(hanging("b", "").retries(3))).await;
    rig.until(2.0).await;
    let view = rig.view(run.run_id()).await;
    for name in ["a", "d"] {
        let error = rig.cancel(view.step(name).unwrap().run_id()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
    }
    rig.cancel(view.step("b").unwrap().run_id()).await.unwrap();
    let run = run.await;
    assert_eq!(run.outcome(), &Outcome::failed(format!(r#"step "b" {REQUESTED}"#)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:cancelled c:ok d:blocked");
}

#[apply(everywhere)]
async fn a_run_can_be_cancelled_between_its_attempts() {
    let rig = Rig::new().await;
    let run = rig.begin(workflow([flaky("a", "", 1.0, 1)]).retries(1).backoff(secs(100.0))).await;
    rig.until(5.0).await;
    assert_eq!(rig.view(run.run_id()).await.outcome(), None);
    rig.cancel(run.run_id()).await.unwrap();
    let view = rig.view(id(&run.await)).await;
    assert_eq!((view.outcome(), view.ended_at()), (Some(&REQUESTED), Some(wall(5.0))));
}

#[apply(everywhere)]
async fn the_jobs_timeout_is_for_the_whole_run() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(hanging("b", "").allow_failure()).timeout(secs(5.0))).await;
    assert_eq!((run.outcome(), run.duration()), (&Outcome::TimedOut, secs(5.0)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:cancelled c:ok d:stopped");

    let run = rig.run_now("w").await.unwrap().await;
    rig.until(20.0).await;
    assert_eq!(rig.view(id(&run)).await.outcome(), Some(&Outcome::Succeeded));
}

#[apply(everywhere)]
async fn a_run_that_timed_out_is_retried_with_a_new_timeout() {
    let rig = Rig::new().await;
    let job = diamond(hanging("b", "")).timeout(secs(5.0)).retries(1).backoff(Duration::ZERO);
    let run = rig.run(job).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@5 d@5");
    assert_eq!((run.outcome(), run.attempts()), (&Outcome::Succeeded, 2));
}

#[apply(everywhere)]
async fn of_a_timeout_and_a_cancellation_the_first_is_the_outcome() {
    let rig = Rig::new().await;
    for (cancelled_at, outcome) in [(2.5, Outcome::TimedOut), (1.5, REQUESTED)] {
        let run = rig.begin(workflow([step("a", "", 100.0)]).timeout(secs(2.0)).retries(1)).await;
        rig.until(rig.elapsed() + cancelled_at).await;
        rig.cancel(run.run_id()).await.unwrap();
        let run = run.await;
        assert_eq!((run.outcome(), run.attempts()), (&outcome, 1));
    }
}
