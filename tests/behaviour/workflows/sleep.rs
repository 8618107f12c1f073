//! Steps that let time pass.

use scheduler_runtime::{Event, Limit, Outcome, Run, SchedulerBuilder, Step, WaitsFor};

use super::support::*;

const DAY: f64 = 86_400.0;

fn onboarding() -> [Step; 3] {
    [step("a", "", 1.0), Step::sleep("nap", secs(3.0 * DAY)).after(["a"]), step("b", "nap", 0.0)]
}

#[apply(everywhere)]
async fn a_sleep_says_until_when_and_holds_no_permit() {
    let one = Limit::new("one").concurrency(1);
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1).limit(one)).await;
    let handle = rig.begin(workflow(onboarding()).limit("one")).await;
    rig.until(5.0).await;
    let (view, end) = (rig.view(handle.run_id()).await, Some(wall(1.0 + 3.0 * DAY)));
    let nap = view.step("nap").unwrap();
    assert_eq!((nap.started_at(), nap.waits_until()), (Some(wall(1.0)), end));
    let Some(Run::Pending(status)) = rig.find_run(nap.run_id()).await.unwrap() else { panic!() };
    assert_eq!((status.waits_for(), status.next_attempt_at()), (Some(WaitsFor::Time), end));
    assert_eq!(rig.states(handle.run_id()).await, "a:ok nap:waiting b:pending");
    assert_eq!(rig.health().await.lag(), secs(0.0));

    rig.put(rig.quick("other").limit("one").trigger(once(0.0))).await;
    assert!(handle.await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 other@5 b@259201");
    let of_nap = rig.drain().into_iter().filter_map(|event| match event {
        Event::StepStarted { run, .. } if run.step() == Some("nap") => Some(secs(0.0)),
        Event::StepFinished(run) if run.info().step() == Some("nap") => Some(run.duration()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(of_nap), [secs(0.0), secs(3.0 * DAY)]);
}

#[apply(everywhere)]
async fn a_workflow_of_sleeps_alone_needs_no_handler() {
    let rig = Rig::new().await;
    let nap = |n: u32| Step::sleep(n.to_string(), secs(n.into()));
    let job = workflow([nap(0), nap(2), nap(3).after(["2"]), nap(4)]);
    assert_eq!(rig.run(job.clone()).await.duration(), secs(5.0));
    assert_eq!(rig.enqueue(job).await.unwrap().await.duration(), secs(5.0));
    assert!(rig.health().await.is_healthy());
}

#[apply(everywhere)]
async fn a_sleep_ends_at_once_when_it_or_its_run_is_stopped_and_a_retry_starts_it_again() {
    let rig = Rig::new().await;
    let timed_out = rig.run(workflow(onboarding()).timeout(secs(10.0))).await;
    assert_eq!((timed_out.outcome(), rig.elapsed()), (&Outcome::TimedOut, 10.0));
    assert_eq!(rig.states(id(&timed_out)).await, "a:ok nap:cancelled b:stopped");

    let handle = rig.begin(workflow(onboarding())).await;
    rig.until(20.0).await;
    rig.cancel(rig.step_id(handle.run_id(), "nap").await).await.unwrap();
    let run = id(&handle.await);
    assert_eq!(
        (rig.states(run).await.as_str(), rig.elapsed()),
        ("a:ok nap:cancelled b:blocked", 20.0)
    );
    assert_eq!(rig.unended().await, 0);
    rig.retry(run).await.unwrap().await;
    assert_eq!(rig.starts("b"), [20.0 + 3.0 * DAY]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_for_a_sleep_in_memory() {
    let rig = Rig::new().await;
    let handle = rig.begin(workflow(onboarding())).await;
    rig.until(5.0).await;
    assert!(rig.shutdown().await.is_clean());
    assert_eq!((handle.await.outcome().is_success(), rig.elapsed()), (false, 5.0));
}

#[apply(on_stores)]
async fn a_sleep_outlasts_a_deploy_and_one_that_ends_with_no_node_goes_on_with_the_next() {
    let declare = |builder: SchedulerBuilder| builder.job(workflow(onboarding()).max_concurrent(2));
    let first = Rig::with(MIDNIGHT, declare).await;
    first.run_now("w").await.unwrap();
    first.until(DAY).await;
    first.run_now("w").await.unwrap();
    first.until(DAY + 5.0).await;
    first.shutdown().await;
    assert_eq!(first.elapsed(), DAY + 5.0);

    let shorter = [Step::sleep("nap", secs(1.0)), step("b", "nap", 0.0)];
    first.until(3.5 * DAY).await;
    let second = first.another(|store| store, |builder| builder.job(workflow(shorter))).await;
    first.until(5.0 * DAY).await;
    assert_eq!(second.starts("b"), [3.5 * DAY, 4.0 * DAY + 1.0]);
    assert_eq!(second.info("w").await.stats().succeeded(), 2);
}
