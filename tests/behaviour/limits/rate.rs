//! How often attempts start.

use scheduler_runtime::{Clock, Job, Scheduler};

use super::*;

fn per_ten_seconds(starts: u32) -> Limit {
    Limit::new("api").rate(starts, secs(10.0))
}

#[apply(everywhere)]
async fn no_stretch_of_the_period_has_more_starts_than_the_rate() {
    for limit in [per_ten_seconds(3), per_ten_seconds(3).per_node()] {
        let rig = limited([limit]).await;
        rig.submit(task("a", 0.0).limit("api")).await;
        rig.until(9.0).await;
        let jobs = ["b", "c", "d", "e", "f", "g"].map(|id| task(id, 0.0).limit("api"));
        let last = rig.enqueue_all(jobs).await.unwrap().pop().unwrap();
        rig.until(11.0).await;
        assert_eq!(rig.held_by(last.run_id()).await, "api");
        rig.until(40.0).await;
        assert_eq!(rig.timeline(), "a@0 b@9 c@9 d@10 e@19 f@19 g@20");
    }
}

#[apply(everywhere)]
async fn a_rate_counts_every_attempt() {
    let rig = limited([per_ten_seconds(1)]).await;
    rig.put(flaky("job", 0.0, 2).limit("api").retries(2).backoff(secs(0.1)).trigger(once(0.0)))
        .await;
    rig.until(40.0).await;
    assert_eq!(rig.starts("job"), [0.0, 10.0, 20.0]);
}

#[apply(everywhere)]
async fn each_key_has_a_rate_of_its_own() {
    let rig = limited([per_ten_seconds(1)]).await;
    let job = |id: &str| task(id, 0.0).limit_by("api", &id[..1]);
    rig.enqueue_all(["a1", "a2", "a3"].map(job)).await.unwrap();
    rig.until(4.0).await;
    let last = rig.enqueue_all(["b1", "b2", "a4"].map(job)).await.unwrap().pop().unwrap();
    rig.until(5.0).await;
    assert_eq!(rig.held_by(last.run_id()).await, "api/a");
    rig.until(40.0).await;
    assert_eq!(rig.timeline(), "a1@0 b1@4 a2@10 b2@14 a3@20 a4@30");
}

#[apply(everywhere)]
async fn a_limit_can_have_both_a_rate_and_a_concurrency() {
    let rig = limited([per_ten_seconds(2).concurrency(1)]).await;
    rig.enqueue_all(["a", "b", "c", "d"].map(|id| task(id, 3.0).limit("api"))).await.unwrap();
    rig.until(40.0).await;
    assert_eq!(rig.timeline(), "a@0 b@3 c@10 d@13");
}

#[apply(everywhere)]
async fn a_run_that_another_limit_holds_uses_none_of_the_rate() {
    let rig = limited([per_ten_seconds(1), at_once("closed", 0)]).await;
    rig.submit(task("held", 0.0).limit("api").limit("closed")).await;
    rig.until(1.0).await;
    rig.submit(task("free", 0.0).limit("api")).await;
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "free@1");
}

#[tokio::test]
async fn fast_forward_skips_the_wait_for_a_rate() {
    let builder = Scheduler::builder().no_discovery().clock(Clock::simulated(wall(0.0)));
    let builder =
        builder.limit(Limit::new("api").rate(1, secs(3600.0))).handler("idle", async || {});
    let scheduler = builder.start().await.unwrap();
    scheduler
        .enqueue_all((0..5).map(|n| Job::for_handler(n.to_string(), "idle").limit("api")))
        .await
        .unwrap();
    scheduler.fast_forward(secs(2.5 * 3600.0)).await.unwrap();
    assert_eq!(scheduler.limits().await.unwrap()[0].waiting(), 2);
}
