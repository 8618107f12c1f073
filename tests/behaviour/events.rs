use futures::StreamExt;
use scheduler_runtime::{Event, Job, JobChange, Outcome};

use crate::rig::*;

#[apply(everywhere)]
async fn the_builders_stream_tells_the_whole_story_of_the_first_run() {
    let job = Job::new("a", |ctx: scheduler_runtime::JobContext| async move {
        tokio::time::sleep(secs(2.0)).await;
        ctx.set_output([ctx.group(), ctx.trigger_id()]);
    });
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.job(job.group("g").trigger(once(0.0).id("t")))).await;
    tokio::time::advance(secs(0.25)).await;
    rig.until(3.0).await;
    let events = rig.drain();
    let [
        Event::JobChanged { job_id, change: JobChange::Added, .. },
        Event::Started { run, lateness, .. },
        Event::Finished(end),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(
        (job_id.as_str(), run.job_id(), run.trigger_id(), run.scheduled_at()),
        ("a", "a", Some("t"), wall(0.0))
    );
    assert_eq!((end.info(), end.outcome(), end.attempts()), (run, &Outcome::Succeeded, 1));
    assert_eq!(
        (*lateness, end.lateness(), end.duration(), end.started_at()),
        (secs(0.25), secs(0.25), secs(2.0), Some(wall(0.25)))
    );
    assert_eq!(end.output(), Some(&vec!["g", "t"].into()));
}

#[tokio::test(start_paused = true)]
async fn a_slow_listener_slows_no_job_and_learns_what_it_missed() {
    let rig = Rig::new().await;
    rig.put(Job::new("a", || async {}).trigger(rate(0.001).max_runs(10_000))).await;
    rig.until(10.0).await;
    assert_eq!(rig.info("a").await.stats().succeeded(), 10_000);
    let events = rig.drain();
    assert!(
        matches!(events[0], Event::Lagged { missed, .. } if missed == 20_001 - 16_384),
        "{:?}",
        events[0]
    );
    assert_eq!(events.len(), 1 + 16_384);
}

#[tokio::test(start_paused = true)]
async fn a_quick_listener_keeps_up_with_a_burst() {
    let rig = Rig::new().await;
    for index in 0..30_000 {
        rig.put(Job::new(index.to_string(), || async {}).trigger(once(1.0))).await;
    }
    let about_runs = |event: &Event| {
        std::future::ready(matches!(event, Event::Started { .. } | Event::Finished(_)))
    };
    let listener = tokio::spawn(rig.events().filter(about_runs).count());
    rig.until(2.0).await;
    rig.shutdown().await;
    assert_eq!(listener.await.unwrap(), 60_000);
}

#[apply(everywhere)]
async fn a_job_keeps_counts_durations_and_its_last_error() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |_, earlier| async move {
        tokio::time::sleep(secs([1.0, 2.0, 99.0, 3.0, 3.0][earlier])).await;
        assert!(earlier != 1);
        anyhow::ensure!(earlier != 3, "the fourth");
        Ok(())
    });
    rig.put(job.trigger(rate(10.0)).timeout(secs(5.0))).await;
    let stats = rig.info("a").await.stats().clone();
    assert_eq!((stats.runs(), stats.last_outcome(), stats.mean_duration()), (0, None, None));
    rig.until(35.0).await;
    assert_eq!(rig.info("a").await.stats().last_outcome(), Some(&Outcome::failed("the fourth")));
    rig.until(45.0).await;
    let info = rig.info("a").await;
    let stats = info.stats();
    assert_eq!(
        [stats.runs(), stats.succeeded(), stats.panicked(), stats.timed_out(), stats.failed()],
        [5, 2, 1, 1, 1]
    );
    assert_eq!(
        (stats.last_outcome(), stats.last_error()),
        (Some(&Outcome::Succeeded), Some("the fourth"))
    );
    assert_eq!(
        [stats.last_duration(), stats.mean_duration(), stats.max_duration()],
        [3.0, 3.0, 6.0].map(|length| Some(secs(length)))
    );
    assert_eq!((stats.last_started_at(), info.next_time()), (Some(wall(40.0)), Some(wall(50.0))));
}
