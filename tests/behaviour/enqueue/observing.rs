//! The events, history and metrics of enqueued runs.

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use scheduler_runtime::{Event, Outcome, RunFilter};

use super::support::*;

#[apply(everywhere)]
async fn it_has_a_runs_events_and_none_of_a_jobs() {
    let rig = rig().await;
    let finished = rig.submit(flaky("a", 1.0, 1).retries(1)).await.await;
    rig.until(10.0).await;
    match &rig.drain()[..] {
        [Event::Started { run, .. }, Event::Retrying { attempt: 1, .. }, Event::Finished(end)] => {
            assert_eq!((run, end), (finished.info(), &finished));
        }
        other => panic!("{other:?}"),
    }
}

#[apply(everywhere)]
async fn the_history_has_it_under_its_id() {
    let rig = rig().await;
    rig.keep_history();
    rig.submit(task("a", 1.0)).await.await;
    rig.submit(task("b", 1.0)).await.await;
    rig.cancel(rig.submit(task("a", 1.0).trigger(once(5.0))).await.run_id()).await.unwrap();
    let page = rig.runs(RunFilter::new().job("a")).await.unwrap();
    let ends = Vec::from_iter(page.runs().iter().map(|run| (run.outcome(), run.ended_at())));
    assert_eq!(ends, [(&REQUESTED, wall(2.0)), (&Outcome::Succeeded, wall(1.0))]);
}

#[apply(everywhere)]
async fn metrics_count_it_under_its_handler() {
    let recorder = DebuggingRecorder::new();
    let _default = metrics::set_default_local_recorder(&recorder);
    let rig = rig().await;
    let jobs = [task("a", 1.0), task("b", 1.0), flaky("c", 0.0, 1), hanging("d")];
    rig.enqueue_all(jobs).await.unwrap();
    rig.cancel(rig.submit(task("e", 0.0).trigger(once(5.0))).await.run_id()).await.unwrap();
    rig.until(2.0).await;

    let series = recorder.snapshotter().snapshot().into_vec().into_iter();
    let mut lines = Vec::from_iter(series.filter_map(|(key, _, _, value)| {
        let labels = key.key().labels().filter(|label| label.key() != "job_name");
        let labels = Vec::from_iter(labels.map(|label| label.value())).join(" ");
        let count = match value {
            DebugValue::Counter(count) => count as usize,
            DebugValue::Gauge(level) => level.0 as usize,
            DebugValue::Histogram(values) => values.len(),
        };
        (count > 0).then(|| format!("{} {labels}: {count}", key.key().name()))
    }));
    lines.sort();
    let expected = [
        "scheduler_run_duration_seconds work: 3",
        "scheduler_run_lateness_seconds hang: 1",
        "scheduler_run_lateness_seconds work: 3",
        "scheduler_running : 1",
        "scheduler_runs_total work cancelled: 1",
        "scheduler_runs_total work failed: 1",
        "scheduler_runs_total work succeeded: 2",
    ];
    assert_eq!(lines, expected);
}
