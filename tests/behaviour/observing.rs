//! Logs and metrics.

use std::collections::BTreeMap;
use std::convert::identity;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use scheduler_runtime::{Job, JobContext, Step, blocking};
use tracing_subscriber::fmt::MakeWriter;

use crate::rig::*;

/// Until it is dropped, this thread logs to the writer.
pub fn log_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) -> impl Sized {
    let subscriber = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_ansi(false)
        .without_time()
        .with_target(false);
    let default = tracing::subscriber::set_default(subscriber.finish());
    // With a second dispatcher alive, tracing asks each one about a call site, and not only the
    // dispatcher of whichever test's thread reaches it first.
    (default, tracing::Dispatch::new(tracing_subscriber::registry()))
}

pub fn read(mut file: Arc<File>) -> String {
    file.rewind().unwrap();
    std::io::read_to_string(file).unwrap()
}

#[apply(everywhere)]
async fn each_run_has_a_span_and_failures_are_logged_as_plain_text() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let _logging = log_to(Arc::clone(&file));
    let expired =
        Job::new("expired", || async {}).trigger(rate(1.0).end(time("2020-01-01T00:00:00Z")));
    let rig = Rig::with(MIDNIGHT, |builder| builder.job(expired)).await;
    let suspending = |ctx: JobContext| async move {
        tracing::info!("before");
        tokio::time::sleep(secs(1.0)).await;
        ctx.spawn(async { tracing::info!("spawned") }).await.unwrap();
        Err("bad\n\x1b[2J")
    };
    rig.put(Job::new("async", suspending)).await;
    rig.put(Job::new("plain", blocking(|| tracing::info!("on a thread")))).await;
    let first = rig.run_now("async").await.unwrap().await.info().run_id();
    let second = rig.run_now("plain").await.unwrap().await.info().run_id();

    let text = read(file);
    let expected = [
        r#"WARN the trigger will not fire: its lifetime ended at 2020-01-01 00:00:00 UTC job="expired" trigger="0""#.to_owned(),
        format!(r#"INFO job{{id="async" run={first}}}: before"#),
        format!(r#"INFO job{{id="async" run={first}}}: spawned"#),
        format!(r#"ERROR job{{id="async" run={first}}}: the run failed job="async" outcome="failed: bad\n\u{{1b}}[2J""#),
        format!(r#"INFO job{{id="plain" run={second}}}: on a thread"#),
    ];
    assert_eq!(text.lines().map(str::trim).collect::<Vec<_>>(), expected);
}

#[apply(everywhere)]
async fn an_attempt_that_will_be_retried_is_a_warning_and_only_the_last_is_an_error() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let _logging = log_to(Arc::clone(&file));
    let rig = Rig::new().await;
    let fail = || async { Err::<(), _>("no") };
    rig.put(Job::new("a", fail).retries(2)).await;
    rig.put(Job::workflow("w", [Step::new("s", fail).retries(1).allow_failure()])).await;
    rig.run_now("a").await.unwrap().await;
    rig.run_now("w").await.unwrap().await;

    let text = read(file);
    let levels = Vec::from_iter(text.lines().filter_map(|line| line.split_whitespace().next()));
    assert_eq!(levels, ["WARN", "WARN", "ERROR", "WARN", "ERROR"], "{text}");
}

#[apply(on_stores)]
async fn a_run_that_is_given_up_is_logged() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let _logging = log_to(Arc::clone(&file));
    let job = Job::new("killer", |ctx: JobContext| async move { Err(ctx.cancelled().await) });
    let mut rig = Rig::new().await;
    for life in 1..=4 {
        rig.crash().await;
        let job = job.clone().trigger(once(1.0));
        rig = rig
            .another(
                |store| store.lease(secs(3.0)).poll_interval(secs(1.0)),
                |builder| builder.job(job),
            )
            .await;
        rig.until(f64::from(life) * 10.0).await;
    }
    let line = r#"ERROR the run failed job="killer" outcome="failed: given up after 3 nodes"#;
    assert_eq!(read(file).matches(line).count(), 1);
}

#[apply(on_stores)]
async fn a_subscriber_that_panics_after_a_commit_costs_the_node_no_room() {
    let rig = Rig::new().await;
    rig.shutdown().await;
    let rig = rig.another(identity, |builder| builder.shutdown_timeout(secs(100.0))).await;
    rig.put(Job::new("a", || async { Err("no") }).retries(1).trigger(once(0.0))).await;
    let _logging = log_to(PanicsAtWarnings);
    rig.until(5.0).await;
    assert_eq!(rig.info("a").await.stats().retries(), 1);
    rig.shutdown().await;
    assert_eq!(rig.elapsed(), 5.0);
}

struct PanicsAtWarnings;

impl MakeWriter<'_> for PanicsAtWarnings {
    type Writer = std::io::Sink;

    fn make_writer(&self) -> Self::Writer {
        std::io::sink()
    }

    fn make_writer_for(&self, line: &tracing::Metadata<'_>) -> Self::Writer {
        assert_ne!(*line.level(), tracing::Level::WARN);
        std::io::sink()
    }
}

#[apply(everywhere)]
async fn metrics_have_as_many_series_for_a_thousand_dynamic_jobs_as_for_one() {
    let recorder = DebuggingRecorder::new();
    let _default = metrics::set_default_local_recorder(&recorder);
    let declared =
        Job::new("declared", || tokio::time::sleep(secs(2.0))).trigger(cron("* * * * * *"));
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.job(declared).handler("remind", || async {})).await;
    let jobs = (0..500).flat_map(|index| {
        let named = Job::for_handler(format!("named/{index}"), "remind").group(index.to_string());
        [named, Job::new(format!("closure/{index}"), || async { Err("no") })]
    });
    rig.add_all(jobs.map(|job| job.trigger(once(1.0)))).await.unwrap();
    rig.until(3.5).await;

    let series =
        recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, _, value)| {
            let labels = key.key().labels().filter(|label| label.key() != "job_name");
            let labels: Vec<_> = labels.map(|label| label.value()).collect();
            let value = match value {
                DebugValue::Counter(count) => count.to_string(),
                DebugValue::Gauge(level) => level.to_string(),
                DebugValue::Histogram(values) => format!(
                    "{} summing to {}",
                    values.len(),
                    values.iter().map(|value| value.0).sum::<f64>()
                ),
            };
            (format!("{} {}", key.key().name(), labels.join(" ")), value)
        });
    let lines: Vec<_> = series
        .collect::<BTreeMap<_, _>>()
        .iter()
        .filter(|(_, value)| *value != "0")
        .map(|(name, value)| format!("{name}: {value}"))
        .collect();
    let expected = [
        "scheduler_run_duration_seconds declared: 1 summing to 2",
        "scheduler_run_duration_seconds dynamic: 500 summing to 0",
        "scheduler_run_duration_seconds remind: 500 summing to 0",
        "scheduler_run_lateness_seconds declared: 2 summing to 0",
        "scheduler_run_lateness_seconds dynamic: 500 summing to 0",
        "scheduler_run_lateness_seconds remind: 500 summing to 0",
        "scheduler_running : 1",
        "scheduler_runs_total declared skipped: 1",
        "scheduler_runs_total declared succeeded: 1",
        "scheduler_runs_total dynamic failed: 500",
        "scheduler_runs_total remind succeeded: 500",
    ];
    assert_eq!(lines, expected);
}

#[apply(everywhere)]
async fn counters_start_at_zero_and_have_a_label_that_prometheus_does_not_rename() {
    let recorder = DebuggingRecorder::new();
    let _default = metrics::set_default_local_recorder(&recorder);
    let declared = Job::new("declared", || async {});
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.job(declared).handler("remind", || async {})).await;

    let series = recorder.snapshotter().snapshot().into_vec();
    let zeros = series.iter().filter(|(.., value)| *value == DebugValue::Counter(0));
    let zeros = Vec::from_iter(zeros.map(|(key, ..)| key.key().to_string()));
    for job in ["declared", "remind", "dynamic", "step"] {
        let labels = format!("job = {job}, job_name = {job}");
        assert!(zeros.contains(&format!("Key(scheduler_misfires_total, [{labels}])")), "{zeros:?}");
        assert!(
            zeros.contains(&format!("Key(scheduler_runs_total, [{labels}, outcome = failed])"))
        );
    }
    assert_eq!(zeros.len(), 4 * 8);

    rig.run_now("declared").await.unwrap().await;
    for (key, ..) in recorder.snapshotter().snapshot().into_vec() {
        let label = |name| key.key().labels().find(|own| own.key() == name).map(|own| own.value());
        assert_eq!(label("job"), label("job_name"), "{key:?}");
    }
}
