//! Logs and metrics.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use scheduler_runtime::{Job, JobContext, blocking};

use crate::rig::*;

#[apply(everywhere)]
async fn each_run_has_a_span_and_failures_are_logged_as_plain_text() {
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_writer(Arc::clone(&file))
        .with_ansi(false)
        .without_time()
        .with_target(false);
    let _default = tracing::subscriber::set_default(subscriber.finish());
    // With a second dispatcher alive, tracing asks each one about a call site, and not only the
    // dispatcher of whichever test's thread reaches it first.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());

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

    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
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
            let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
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
