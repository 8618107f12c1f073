//! Picking runs from the history.

use scheduler_runtime::RunState;

use super::*;

#[apply(everywhere)]
async fn it_goes_by_time_handler_group_and_outcome() {
    let rig = rig().await;
    rig.put(task("job", 15.0).group("g").trigger(cron("10,20 0 0 * * *"))).await;
    rig.ended(flaky("failed", 1.0, 1).group("g")).await;
    rig.ended(hanging("slow").timeout(secs(1.0))).await;
    rig.until(30.0).await;
    for (filter, expected) in [
        (all(), "job@25 job@20 slow@2 failed@1"),
        (all().handler("work"), "job@25 job@20 failed@1"),
        (all().group("g").since(wall(20.0)), "job@25 job@20"),
        (all().group("g").until(wall(20.0)), "failed@1"),
        (all().outcome(OutcomeKind::Skipped).outcome(OutcomeKind::TimedOut), "job@20 slow@2"),
        (all().errors_only().handler("hang"), "slow@2"),
        (all().job("job").outcome(OutcomeKind::Succeeded), "job@25"),
        (all().handler("it's"), ""),
    ] {
        let page = rig.runs(filter.clone()).await.unwrap();
        let ends = page.runs().iter().map(|run| {
            format!("{}@{}", run.info().job_id(), (run.ended_at() - wall(0.0)).num_seconds())
        });
        assert_eq!(Vec::from_iter(ends).join(" "), expected);
        assert_eq!(rig.count_runs(filter.limit(1)).await.unwrap(), page.runs().len());
    }
    let latest = rig.runs(all().limit(1)).await.unwrap();
    assert_eq!((latest.runs()[0].handler(), latest.runs()[0].group()), (Some("work"), Some("g")));
    assert_eq!(
        rig.runs(all().state(RunState::Waiting)).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

#[apply(everywhere)]
async fn a_run_that_was_vetoed_is_among_the_skipped() {
    let rig = rig().await;
    rig.put(task("a", 0.0).middleware(async |_, _| Outcome::vetoed("no"))).await;
    rig.run_now("a").await.unwrap().await;
    assert_eq!(rig.count_runs(all().outcome(OutcomeKind::Skipped)).await.unwrap(), 1);
}
