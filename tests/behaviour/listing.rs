use scheduler_runtime::{ErrorKind, Job, JobFilter, JobState};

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
