//! How many runs go at once.

use scheduler_runtime::{Job, JobContext, Outcome, Overlap, SkipReason, Step};
use tokio::runtime::Handle;

use super::*;

#[apply(everywhere)]
async fn scheduled_manual_and_enqueued_runs_and_steps_share_a_limit() {
    let rig = limited([at_once("one", 1)]).await;
    rig.put(rig.lasting("manual", 10.0).limit("one")).await;
    rig.put(task("scheduled", 10.0).limit("one").trigger(once(1.0))).await;
    rig.run_now("manual").await.unwrap();
    rig.until(2.0).await;
    rig.submit(Job::for_handler("enqueued", "other").data((10.0, 0)).limit("one")).await;
    rig.until(3.0).await;
    let step = Step::new("step", async |ctx: JobContext, log: scheduler_runtime::State<Log>| {
        _ = log.note(&ctx)
    });
    rig.put(Job::workflow("flow", [step.limit("one")]).trigger(once(0.0))).await;
    rig.until(4.0).await;
    assert_eq!(rig.counts().await, "one 1+3");
    rig.until(60.0).await;
    assert_eq!(rig.timeline(), "manual@0 scheduled@10 enqueued@20 step@30");
    assert_eq!(rig.counts().await, "one 0+0");
}

#[apply(everywhere)]
async fn each_key_is_counted_apart_and_one_that_is_held_delays_no_other() {
    let rig = limited([at_once("tenant", 2)]).await;
    let backlog = (1..=50).map(|n| task(&format!("a{n}"), 10.0).limit_by("tenant", "a"));
    let last = rig.enqueue_all(backlog).await.unwrap().pop().unwrap();
    rig.until(1.0).await;
    rig.submit(task("b", 10.0).limit_by("tenant", 7)).await;
    rig.submit(task("keyless", 10.0).limit("tenant")).await;
    rig.submit(task("free", 10.0)).await;
    rig.until(2.0).await;
    assert_eq!(
        (rig.held_by(last.run_id()).await, rig.counts().await),
        ("tenant/a".into(), "tenant 4+48".into())
    );
    assert_eq!(rig.health().await.lag(), secs(0.0));
    rig.until(15.0).await;
    assert_eq!(rig.timeline(), "a1@0 a2@0 b@1 free@1 keyless@1 a3@10 a4@10");
}

#[apply(everywhere)]
async fn a_run_takes_all_of_its_limits_or_none() {
    let rig = limited([at_once("x", 1), at_once("y", 1)]).await;
    rig.submit(task("x", 10.0).limit("x")).await;
    rig.until(1.0).await;
    let both = rig.submit(task("both", 1.0).limit("x").limit("y")).await;
    rig.until(2.0).await;
    rig.submit(task("y", 10.0).limit("y")).await;
    rig.until(3.0).await;
    assert_eq!(rig.held_by(both.run_id()).await, "x");
    rig.until(11.0).await;
    assert_eq!(rig.held_by(both.run_id()).await, "y");
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "x@0 y@2 both@12");
}

#[apply(everywhere)]
async fn a_run_can_take_two_keys_of_one_limit() {
    let rig = limited([at_once("account", 1)]).await;
    for (at, [from, to]) in [["a", "b"], ["b", "c"], ["c", "d"]].into_iter().enumerate() {
        rig.until(at as f64).await;
        rig.submit(
            task(&format!("{from}{to}"), 5.0).limit_by("account", from).limit_by("account", to),
        )
        .await;
    }
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "ab@0 cd@2 bc@7");
}

#[apply(everywhere)]
async fn keys_take_turns_under_a_limit_that_they_share() {
    let rig = limited([at_once("tenant", 9), at_once("api", 1)]).await;
    let job = |id: &str| task(id, 1.0).limit("api").limit_by("tenant", &id[..1]);
    rig.enqueue_all(["z1", "z2", "z3", "z4", "b1", "b2", "m1"].map(job)).await.unwrap();
    rig.until(10.0).await;
    assert_eq!(rig.timeline(), "z1@0 b1@1 m1@2 z2@3 b2@4 z3@5 z4@6");
}

#[apply(everywhere)]
async fn the_jobs_of_one_key_share_their_turns() {
    let rig = limited([at_once("tenant", 9), at_once("api", 1)]).await;
    let job =
        |id: &str, at| task(id, 2.0).limit("api").limit_by("tenant", &id[..1]).trigger(once(at));
    let jobs = [("a1", 0.0), ("a2", 0.1), ("a3", 0.2), ("a4", 0.3), ("b1", 1.0), ("b2", 1.1)];
    rig.add_all(jobs.map(|(id, at)| job(id, at))).await.unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "a1@0 a2@2 b1@4 a3@6 b2@8 a4@10");
}

#[apply(everywhere)]
async fn a_run_has_no_permit_between_attempts_and_waits_for_one_again() {
    let rig = limited([at_once("one", 1)]).await;
    let retried = |id| flaky(id, 1.0, 1).limit("one").retries(1).backoff(secs(2.0));
    let enqueued = rig.submit(retried("enqueued")).await;
    rig.put(retried("job").trigger(once(1.0))).await;
    rig.submit(task("long", 10.0).limit("one").trigger(once(2.0))).await;
    rig.until(8.0).await;
    assert_eq!(
        (rig.held_by(enqueued.run_id()).await, rig.counts().await),
        ("one".into(), "one 1+2".into())
    );
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "enqueued@0 job@1 long@2 enqueued@12 job@13");
}

#[apply(everywhere)]
async fn a_permit_comes_back_however_the_run_ends() {
    let rig = Rig::with(MIDNIGHT, |builder| {
        declare([at_once("one", 1)])(builder)
            .handler("panic", async || -> () { panic!("on purpose") })
    })
    .await;
    let cancelled = rig.submit(hanging("cancelled").limit("one")).await;
    rig.until(1.0).await;
    let jobs = [
        Job::for_handler("panics", "panic"),
        hanging("times-out").timeout(secs(2.0)),
        flaky("fails", 1.0, 1),
    ];
    rig.enqueue_all(jobs.into_iter().chain([task("last", 0.0)]).map(|job| job.limit("one")))
        .await
        .unwrap();
    rig.until(5.0).await;
    rig.cancel(cancelled.run_id()).await.unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "cancelled@0 times-out@5 fails@7 last@8");
}

#[apply(everywhere)]
async fn a_jobs_overlap_policy_counts_the_run_that_waits_for_a_limit() {
    let rig = limited([at_once("one", 1)]).await;
    rig.submit(task("blocker", 12.0).limit("one")).await;
    rig.put(rig.quick("cron").limit("one").trigger(cron("*/5 * * * * *"))).await;
    rig.until(11.0).await;
    let waiting = rig.info("cron").await.waiting()[0].run_id();
    assert_eq!(rig.held_by(waiting).await, "one");
    rig.until(16.0).await;
    assert_eq!((rig.starts("cron"), rig.slots("cron")), (vec![12.0, 15.0], vec![5.0, 15.0]));
    assert_eq!(rig.skips(), [(10.0, SkipReason::Overlap)]);
}

#[apply(everywhere)]
async fn a_jobs_queued_runs_start_as_far_as_the_limit_allows() {
    let rig = limited([at_once("two", 2)]).await;
    rig.put(rig.lasting("job", 2.0).overlap(Overlap::Allow).limit("two")).await;
    for _ in 0..5 {
        rig.run_now("job").await.unwrap();
    }
    rig.until(10.0).await;
    assert_eq!(rig.starts("job"), [0.0, 0.0, 2.0, 2.0, 4.0]);
}

#[apply(everywhere)]
async fn a_run_that_is_paused_cancelled_or_removed_is_in_no_others_way() {
    let rig = limited([at_once("one", 1)]).await;
    let job = |id| task(id, 2.0).limit("one");
    rig.submit(job("first")).await;
    rig.until(0.5).await;
    let cancelled = rig.submit(job("cancelled")).await;
    rig.submit(job("paused-run").group("g")).await;
    rig.add_all(["paused-job", "removed"].map(|id| job(id).trigger(once(0.0)))).await.unwrap();
    rig.until(1.0).await;
    rig.submit(job("last")).await;
    rig.cancel(cancelled.run_id()).await.unwrap();
    rig.pause_group("g").await.unwrap();
    rig.pause("paused-job").await.unwrap();
    rig.remove("removed").await.unwrap();
    rig.until(10.0).await;
    rig.resume_group("g").await.unwrap();
    rig.until(20.0).await;
    rig.resume("paused-job").await.unwrap();
    rig.until(30.0).await;
    assert_eq!(rig.timeline(), "first@0 last@2 paused-run@10 paused-job@20");
}

#[apply(everywhere)]
async fn a_workflows_limit_is_taken_by_its_steps_and_not_by_its_own_run() {
    let rig = limited([at_once("tenant", 1)]).await;
    let step = |name| Step::for_handler(name, "work").data((1.0, 0));
    let steps =
        [step("a"), step("b"), step("c").limit_by("tenant", "other"), step("d").after(["a", "b"])];
    let run = rig.submit(Job::workflow("flow", steps).limit_by("tenant", "acme").priority(1)).await;
    assert_eq!(run.await.outcome(), &Outcome::Succeeded);
    assert_eq!(rig.timeline(), "a@0 c@0 b@1 d@2");
}

#[apply(everywhere)]
async fn a_run_in_a_lane_starts_at_its_time() {
    let rig = limited([at_once("one", 1)]).await;
    let job = |id, at| task(id, 0.0).limit("one").trigger(once(at));
    let cancelled = rig.submit(job("cancelled", 1.0)).await;
    rig.enqueue_all([job("late", 30.0), job("early", 3.0)]).await.unwrap();
    rig.cancel(cancelled.run_id()).await.unwrap();
    rig.until(40.0).await;
    assert_eq!(rig.timeline(), "early@3 late@30");
}

#[tokio::test(start_paused = true)]
async fn runs_that_wait_for_limits_hold_no_task_and_are_skipped_at_shutdown() {
    let rig = limited([at_once("closed", 0)]).await;
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let (idle, job) = (tasks(), |n: u32| task(&n.to_string(), 0.0).limit_by("closed", n));
    let last = rig.enqueue_all((0..1_000).map(job)).await.unwrap().pop().unwrap();
    rig.add_all((0..1_000).map(|n| job(n).trigger(once(0.5)))).await.unwrap();
    rig.until(1.0).await;
    assert_eq!((tasks(), rig.counts().await), (idle, "closed 0+2000".into()));
    assert!(last.was_queued() && rig.shutdown().await.is_clean());
    assert_eq!(last.await.outcome(), &Outcome::Skipped(SkipReason::Shutdown));
}
