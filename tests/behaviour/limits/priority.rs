//! Which run goes first.

use scheduler_runtime::{Job, Step};

use super::*;

#[apply(everywhere)]
async fn a_higher_priority_goes_first_and_then_the_oldest() {
    let jobs = [
        ("low", -1),
        ("usual", 0),
        ("high", 5),
        ("highest", i32::MAX),
        ("later", 5),
        ("lowest", i32::MIN),
    ];
    for (rig, limit) in [(narrow(1).await, None), (limited([at_once("one", 1)]).await, Some("one"))]
    {
        let job =
            |(id, priority)| limit.into_iter().fold(task(id, 1.0).priority(priority), Job::limit);
        for run in rig.enqueue_all(jobs.map(job)).await.unwrap() {
            run.await;
        }
        let order = Vec::from_iter(rig.log.all().into_iter().map(|start| start.job));
        assert_eq!(order, ["highest", "high", "later", "usual", "low", "lowest"]);
    }
}

#[apply(everywhere)]
async fn all_the_room_goes_to_the_highest_priority_while_it_has_runs() {
    let rig = narrow(3).await;
    let low = ["l1", "l2", "l3"].map(|id| task(id, 1.0));
    let high = ["h1", "h2", "h3", "h4"].map(|id| task(id, 1.0).priority(1));
    rig.enqueue_all(low.into_iter().chain(high)).await.unwrap();
    rig.until(5.0).await;
    assert_eq!(rig.timeline(), "h1@0 h2@0 h3@0 h4@1 l1@1 l2@1 l3@2");
}

#[apply(everywhere)]
async fn every_kind_of_run_passes_a_backlog() {
    let rig = narrow(1).await;
    rig.enqueue_all((0..30).map(|n| task(&format!("run{n}"), 2.0))).await.unwrap();
    rig.add_all((0..30).map(|n| task(&format!("job{n}"), 2.0).trigger(once(0.0)))).await.unwrap();
    rig.put(task("scheduled", 0.0).priority(1).trigger(once(1.0))).await;
    rig.put(task("manual", 0.0).priority(1)).await;
    rig.until(3.0).await;
    rig.run_now("manual").await.unwrap();
    rig.until(5.0).await;
    rig.submit(task("enqueued", 0.0).priority(1)).await;
    rig.until(7.0).await;
    rig.submit(
        Job::workflow("flow", [Step::for_handler("step", "work").data((0.0, 0))]).priority(1),
    )
    .await;
    rig.until(13.0).await;
    let starts = ["scheduled", "manual", "enqueued"].map(|id| rig.starts(id));
    assert_eq!(starts, [[2.0], [4.0], [6.0]]);
    assert!([[8.0], [10.0]].iter().any(|at| rig.starts("step") == at), "{}", rig.timeline());
}

#[apply(everywhere)]
async fn of_the_jobs_that_are_due_together_the_highest_starts_first() {
    let rig = narrow(1).await;
    let job = |(id, priority)| rig.lasting(id, 1.0).priority(priority).trigger(cron("5 * * * * *"));
    rig.add_all([("a", -1), ("b", 0), ("c", 2), ("d", 1)].map(job)).await.unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "c@5 d@6 b@7 a@8");
}

#[apply(everywhere)]
async fn a_retry_keeps_its_priority() {
    let rig = narrow(1).await;
    rig.submit(flaky("urgent", 0.0, 1).priority(1).retries(1).backoff(secs(1.0))).await;
    rig.enqueue_all((0..5).map(|n| task(&n.to_string(), 2.0))).await.unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.starts("urgent"), [0.0, 2.0]);
}

#[apply(everywhere)]
async fn a_priority_that_a_limit_holds_keeps_no_lower_one_waiting() {
    let rig =
        Rig::with(MIDNIGHT, |builder| declare([at_once("one", 1)])(builder).max_concurrent_runs(2))
            .await;
    let high = ["h1", "h2", "h3"].map(|id| task(id, 5.0).priority(9).limit("one"));
    rig.enqueue_all(high.into_iter().chain([task("usual", 1.0), task("low", 1.0).priority(-1)]))
        .await
        .unwrap();
    rig.until(20.0).await;
    assert_eq!(rig.timeline(), "h1@0 usual@0 low@1 h2@5 h3@10");
}

#[apply(everywhere)]
async fn runs_with_and_without_limits_take_turns() {
    let rig = Rig::with(MIDNIGHT, |builder| {
        declare([at_once("wide", 9)])(builder).max_concurrent_runs(1)
    })
    .await;
    let plain = (0..10).map(|n| task(&format!("plain{n}"), 1.0));
    rig.enqueue_all(plain.chain((0..10).map(|n| task(&format!("limited{n}"), 1.0).limit("wide"))))
        .await
        .unwrap();
    rig.until(5.5).await;
    assert_eq!(rig.timeline(), "plain0@0 limited0@1 plain1@2 limited1@3 plain2@4 limited2@5");
}

#[apply(everywhere)]
async fn many_priorities_all_start_at_once_when_there_is_room() {
    let rig = rig().await;
    let job = |priority: i32| task(&priority.to_string(), 5.0).priority(priority);
    for run in rig.enqueue_all((-15..15).map(job)).await.unwrap() {
        assert_eq!(run.await.started_at(), Some(wall(0.0)));
    }
}
