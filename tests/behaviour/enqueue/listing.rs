//! `pending_runs`.

use scheduler_runtime::{ErrorKind, PendingRunFilter, RunState, Scope};

use super::support::*;

#[apply(everywhere)]
async fn filters_pick_among_enqueued_runs_and_those_of_jobs() {
    let rig = rig().await;
    rig.put(hanging("job")).await;
    rig.put(task("idle", 0.0).trigger(once(60.0))).await;
    for _ in 0..2 {
        rig.run_now("job").await.unwrap();
    }
    let jobs = [
        task("ended", 0.0),
        hanging("going"),
        flaky("resting", 0.0, 1).retries(1).backoff(secs(60.0)),
        task("timed", 0.0).trigger(once(60.0)),
    ];
    rig.enqueue_all(jobs).await.unwrap();
    rig.until(1.0).await;
    let all = PendingRunFilter::new;
    for (filter, expected) in [
        (all(), "going job job resting timed"),
        (all().state(RunState::Waiting), "job timed"),
        (all().state(RunState::Running), "going job"),
        (all().state(RunState::Retrying), "resting"),
        (all().handler("work"), "resting timed"),
        (all().handler("hang").state(RunState::Waiting), "job"),
        (all().job("job"), "job job"),
        (all().job("timed"), "timed"),
        (all().job("idle"), ""),
    ] {
        let mut found = rig.pending(filter.clone()).await;
        found.sort();
        assert_eq!(found.join(" "), expected, "{filter:?}");
    }
    assert_eq!(rig.pending_runs(all().limit(0)).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[apply(everywhere)]
async fn pages_have_each_run_once_and_enqueued_ones_in_the_order_of_their_calls() {
    let rig = rig().await;
    rig.put(hanging("job")).await;
    for index in 0..7 {
        rig.run_now("job").await.unwrap();
        let scope = if index % 2 == 0 { Scope::Cluster } else { Scope::Node };
        let job = task(&index.to_string(), 0.0).scope(scope);
        rig.submit(job.trigger(once(60.0 - f64::from(index)))).await;
    }
    let (mut filter, mut sizes, mut ids) = (Some(PendingRunFilter::new().limit(4)), vec![], vec![]);
    while let Some(next) = filter {
        let page = rig.pending_runs(next).await.unwrap();
        sizes.push(page.runs().len());
        ids.extend(page.runs().iter().map(|run| run.info().job_id().to_owned()));
        filter = page.next_page();
    }
    assert_eq!(sizes, [4, 4, 4, 2]);
    ids.retain(|id| id != "job");
    assert_eq!(ids.concat(), "0123456");
}

#[apply(everywhere)]
async fn a_filter_finds_a_run_behind_thousands_of_others() {
    let rig = rig().await;
    let jobs = (0..2500).map(|index| task(&index.to_string(), 0.0)).chain([hanging("last")]);
    rig.enqueue_all(jobs.map(|job| job.trigger(once(60.0)))).await.unwrap();
    assert_eq!(rig.pending(PendingRunFilter::new().handler("hang")).await, ["last"]);
    assert_eq!(rig.pending(PendingRunFilter::new().limit(10_000)).await.len(), 2501);
}
