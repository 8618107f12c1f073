use scheduler_runtime::{ErrorKind, Job, JobFilter, JobState, RunFilter};

use crate::rig::*;

async fn ids(rig: &Rig, filter: JobFilter) -> Vec<String> {
    rig.jobs(filter).await.unwrap().into_iter().map(|job| job.id().to_owned()).collect()
}

#[apply(everywhere)]
async fn filters_combine() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("remind", || async {})).await;
    rig.put(Job::for_handler("remind/2", "remind").group("crm").trigger(once(9.0))).await;
    rig.put(Job::for_handler("remind/1", "remind").trigger(once(9.0))).await;
    rig.put(rig.lasting("Export", 5.0).group("crm").trigger(once(0.0))).await;
    rig.pause("remind/1").await.unwrap();
    rig.until(1.0).await;
    let all = JobFilter::new;
    assert_eq!(ids(&rig, all()).await, ["Export", "remind/1", "remind/2"]);
    assert_eq!(ids(&rig, all().group("crm")).await, ["Export", "remind/2"]);
    assert_eq!(ids(&rig, all().group("crm").handler("remind")).await, ["remind/2"]);
    assert_eq!(ids(&rig, all().id_prefix("remind/").state(JobState::Paused)).await, ["remind/1"]);
    assert_eq!(ids(&rig, all().search(" eXP ").state(JobState::Running)).await, ["Export"]);
    for limit in [0, 10_001] {
        assert_eq!(rig.jobs(all().limit(limit)).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[apply(everywhere)]
async fn pages_neither_repeat_nor_miss_a_job_while_others_come_and_go() {
    let rig = Rig::new().await;
    let expected: Vec<_> = (0..2500).map(|index| format!("{index:04}")).collect();
    rig.add_all(expected.iter().rev().map(|id| rig.quick(id))).await.unwrap();
    let (mut seen, mut pages) = (Vec::new(), 0);
    let mut next = Some(JobFilter::new().limit(500));
    while let Some(filter) = next {
        assert_eq!(rig.count_jobs(filter.clone()).await.unwrap(), 2500 - pages);
        let page = rig.jobs(filter).await.unwrap();
        seen.extend(page.jobs().iter().map(|job| job.id().to_owned()));
        rig.remove(seen.last().unwrap()).await.unwrap();
        (next, pages) = (page.next_page(), pages + 1);
    }
    assert_eq!((seen, pages), (expected, 5));
}

#[apply(everywhere)]
async fn a_job_is_failing_until_a_run_of_it_ends_otherwise() {
    let rig = Rig::new().await;
    let second_fails = |_, earlier| async move {
        tokio::time::sleep(secs(1.0)).await;
        anyhow::ensure!(earlier != 1);
        Ok(())
    };
    rig.put(rig.doing("a", second_fails).trigger(rate(10.0))).await;
    let mut counts = Vec::new();
    for second in [5.0, 10.5, 15.0, 20.5, 25.0] {
        rig.until(second).await;
        counts.push(rig.count_jobs(JobFilter::new().failing()).await.unwrap());
    }
    assert_eq!(counts, [0, 0, 1, 1, 0]);
}

#[apply(everywhere)]
async fn jobs_are_found_by_when_they_are_due() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await;
    for (id, due) in [("hog", 0.0), ("late", 1.0), ("paused", 2.0), ("soon", 20.0), ("later", 40.0)]
    {
        rig.put(rig.lasting(id, 100.0).trigger(once(due))).await;
    }
    rig.pause("paused").await.unwrap();
    rig.until(10.0).await;
    for (before, expected) in [(1.0, &[][..]), (5.0, &["late"]), (30.0, &["late", "soon"])] {
        let page = rig.jobs(JobFilter::new().due_before(wall(before))).await.unwrap();
        assert_eq!(Vec::from_iter(page.jobs().iter().map(|job| job.id())), expected);
    }
}

#[apply(everywhere)]
async fn the_history_has_runs_that_ended_or_were_skipped_the_latest_first() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.keep_history()).await;
    rig.put(rig.lasting("a", 1.5).trigger(cron("* * * * * *"))).await;
    rig.until(4.75).await;
    let (mut seen, mut next) = (Vec::new(), Some(RunFilter::new().job("a").limit(3)));
    while let Some(filter) = next {
        let page = rig.runs(filter).await.unwrap();
        seen.extend(
            page.runs().iter().map(|run| (run.info().scheduled_at(), run.outcome().is_success())),
        );
        next = page.next_page();
    }
    seen.sort_by_key(|(_, is_success)| *is_success);
    assert_eq!(
        seen,
        [(wall(4.0), false), (wall(2.0), false), (wall(3.0), true), (wall(1.0), true)]
    );
}
