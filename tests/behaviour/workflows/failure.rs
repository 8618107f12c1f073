//! Steps that fail, panic, time out and are retried.

use std::time::Duration;

use scheduler_runtime::{Event, Outcome};

use super::support::*;

#[apply(everywhere)]
async fn a_failed_step_fails_the_run_once_the_other_branches_have_ended() {
    let rig = Rig::new().await;
    let steps = [
        flaky("a", "", 1.0, 1),
        step("b", "a", 1.0),
        step("c", "b", 1.0),
        step("x", "", 2.0),
        step("y", "x", 2.0),
        step("join", "c y", 1.0),
    ];
    let run = rig.run(workflow(steps)).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "a" failed: no"#));
    assert_eq!((rig.timeline().as_str(), run.duration()), ("a@0 x@0 y@2", secs(4.0)));
    assert_eq!(rig.states(id(&run)).await, "a:failed b:blocked c:blocked x:ok y:ok join:blocked");
}

#[apply(everywhere)]
async fn a_panic_or_a_timeout_fails_a_step_and_the_run_names_the_first() {
    let rig = Rig::new().await;
    let steps = [
        step("slow", "", 100.0).timeout(secs(2.0)),
        doing("wild", "", |_, _| async { panic!("boom") }),
        hanging("polite", "").timeout(secs(1.0)),
    ];
    let run = rig.run(workflow(steps)).await;
    assert_eq!(run.outcome(), &Outcome::failed(r#"step "slow" (and 2 more) timed out"#));
    assert_eq!(run.duration(), secs(3.0));
    assert_eq!(rig.states(id(&run)).await, "slow:timed_out wild:panicked polite:timed_out");
}

#[apply(everywhere)]
async fn a_run_goes_on_and_succeeds_after_a_failure_that_is_allowed() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 1).allow_failure())).await;
    assert_eq!((run.outcome(), rig.timeline().as_str()), (&Outcome::Succeeded, "a@0 b@1 c@1 d@3"));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:failed c:ok d:ok");
}

#[apply(everywhere)]
async fn allowing_a_step_to_fail_does_not_cover_one_before_it() {
    let rig = Rig::new().await;
    let steps = [flaky("a", "", 1.0, 1), step("b", "a", 1.0).allow_failure(), step("c", "b", 1.0)];
    let run = rig.run(workflow(steps)).await;
    assert_eq!(rig.states(id(&run)).await, "a:failed b:blocked c:blocked");
}

#[apply(everywhere)]
async fn a_step_is_retried_alone_with_its_own_backoff() {
    let rig = Rig::new().await;
    let b = flaky("b", "", 1.0, 3).retries(3).backoff(secs(10.0)).max_backoff(secs(20.0));
    let run = rig.run(diamond(b)).await;
    let delay = |event| match event {
        Event::Retrying { run, delay, .. } if run.step() == Some("b") => Some(delay),
        _ => None,
    };
    let delays: Vec<_> = rig.drain().into_iter().filter_map(delay).collect();
    assert_eq!(delays.len(), 3);
    for (delay, least) in delays.iter().zip([10.0, 20.0, 20.0]) {
        assert!((secs(least)..=secs(least * 1.25)).contains(delay), "{delays:?}");
    }
    assert_eq!(run.duration(), secs(6.0) + delays.iter().sum());
    assert_eq!((run.outcome(), run.attempts(), rig.starts("a").len()), (&Outcome::Succeeded, 1, 1));
    assert_eq!(rig.view(id(&run)).await.step("b").unwrap().attempts(), 4);
}

#[apply(everywhere)]
async fn each_attempt_at_a_step_has_the_whole_timeout_and_the_last_decides() {
    let rig = Rig::new().await;
    let a = step("a", "", 100.0).timeout(secs(2.0)).retries(1).backoff(Duration::ZERO);
    let run = rig.run(workflow([a, step("b", "a", 1.0)])).await;
    assert_eq!((rig.timeline().as_str(), run.duration()), ("a@0 a@3", secs(6.0)));
    assert_eq!(rig.states(id(&run)).await, "a:timed_out b:blocked");
}

#[apply(everywhere)]
async fn the_jobs_retries_go_on_from_the_failed_steps() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 2)).retries(2).backoff(Duration::ZERO)).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@3 b@4 d@5");
    assert_eq!((run.outcome(), run.attempts()), (&Outcome::Succeeded, 3));
    let stats = rig.info("w").await.stats().clone();
    assert_eq!((stats.runs(), stats.retries(), stats.last_duration()), (1, 2, Some(secs(6.0))));
}
