//! The console's pages, over a long history on PostgreSQL.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use bench_protocol::{say, signal};
use scheduler_console::Console;
use scheduler_runtime::sqlx::{self, PgPool};
use scheduler_runtime::{Job, RunId, RunLogs, Scheduler, Store, Trigger};
use serde_json::Value;
use tower::ServiceExt;
use tracing_subscriber::prelude::*;

use super::lateness::millis;
use super::logging::WRITING;
use crate::results::Measure::*;
use crate::results::Page;

const JOBS: u32 = 100;
/// As many as an attempt keeps whole, and as a page of its log holds.
const LINES: u32 = 1_000;

/// `$1` runs, evenly over the 23 hours before `$2`, so that the chart counts them all. Half belong to the `$3` jobs and
/// half were enqueued. One in 101 failed.
const FILL: &str = "
    INSERT INTO scheduler_runs (namespace, job_key, number, job_id, handler, group_name, data, scheduled_at, started_at,
                                ended_at, lateness, attempts, node, outcome, detail)
    SELECT 'default', COALESCE(j.job_key, at), CASE WHEN j.id IS NULL THEN (1::bigint << 62) + n ELSE 1000 + n END,
           COALESCE(j.id, 'hook/' || n), COALESCE(j.handler, 'hook'), j.group_name,
           CASE WHEN j.id IS NULL THEN '{\"id\":' || n || '}' END, at - 6000, at - 5000, at, 1000, 1, 'bench',
           CASE WHEN n % 101 = 0 THEN 'failed' ELSE 'succeeded' END,
           CASE WHEN n % 101 = 0 THEN 'the server answered with 503' END
    FROM (SELECT n, $2 - 82800000000 / $1 * ($1 - n) AS at FROM generate_series(1, $1) n) runs
    LEFT JOIN scheduler_jobs j ON n % 2 = 0 AND j.id = 'report/' || (n / 2 % $3)
    ORDER BY n";

pub async fn serve(url: &str, runs: u32, seconds: u32) -> Result<()> {
    tracing_subscriber::registry().with(RunLogs::layer()).init();
    let (scheduler, run) = start_and_fill(url, runs).await?;
    say(())?;
    signal().await?;

    let router = Console::guarded_by_app(scheduler.clone()).router();
    let (mut times, began) = (Page::ALL.map(|_| Vec::new()), Instant::now());
    while began.elapsed() < Duration::from_secs(seconds.into()) {
        for (page, times) in Page::ALL.into_iter().zip(&mut times) {
            let (path, list) = request_for(page, run);
            let (answer, time) = get(&router, &path).await?;
            if let Some((field, is_empty)) = list {
                let found = answer[field].as_array().map(Vec::is_empty);
                ensure!(found == Some(is_empty), "{path} was answered with {answer}");
            }
            times.push(millis(time));
        }
    }
    scheduler.shutdown().await;

    let mut figures = vec![(SlowestPageMs, times.iter().flatten().copied().fold(0.0, f64::max))];
    for (page, times) in Page::ALL.into_iter().zip(times) {
        let median = bench_common::median(times).context("no request was made")?;
        figures.push((HistoryPageMs(page), median));
    }
    say(figures)
}

/// Also gives a run that has a log.
async fn start_and_fill(url: &str, runs: u32) -> Result<(Scheduler, RunId)> {
    let report = || async { (0..LINES).for_each(|row| tracing::info!(row, "a row is written")) };
    let builder = Scheduler::builder().store(Store::open(url).await?).handler("report", report);
    let scheduler = builder.handler("hook", || async {}).start().await?;
    let far = Trigger::cron("0 0 9 1 1 * 2099".parse()?);
    let job = |id| Job::for_handler(format!("report/{id}"), "report").group("reports");
    scheduler.add_all((0..JOBS).map(|id| job(id).trigger(far.clone()))).await?;
    let run = scheduler.run_now("report/0").await?.await.info().run_id();
    tokio::time::sleep(WRITING).await;

    let fill = sqlx::query(FILL).bind(i64::from(runs)).bind(scheduler.now().timestamp_micros());
    fill.bind(i64::from(JOBS)).execute(&PgPool::connect(url).await?).await?;
    Ok((scheduler, run))
}

/// The path, and any list in the answer with whether it has to be empty.
fn request_for(page: Page, run: RunId) -> (String, Option<(&'static str, bool)>) {
    let (some_runs, no_runs) = (Some(("runs", false)), Some(("runs", true)));
    match page {
        Page::Overview => ("overview".into(), None),
        Page::Timeline => ("timeline?past=86400&ahead=43200".into(), Some(("lanes", false))),
        Page::Chart => ("activity".into(), Some(("buckets", false))),
        Page::History => ("runs".into(), some_runs),
        Page::Errors => ("runs?errors=true".into(), some_runs),
        Page::AbsentHandler => ("runs?handler=absent".into(), no_runs),
        Page::AbsentGroup => ("runs?group=absent".into(), no_runs),
        Page::OneJob => ("runs?job=report/1".into(), some_runs),
        Page::RetryCount => ("runs/retryable?handler=hook".into(), None),
        Page::Run => (format!("run?id={run}"), None),
        Page::Log => (format!("run/logs?id={run}"), Some(("lines", false))),
    }
}

async fn get(router: &Router, path: &str) -> Result<(Value, Duration)> {
    let (request, began) =
        (Request::get(format!("/api/{path}")).body(Body::empty())?, Instant::now());
    // On a worker thread, as a server's requests are.
    let response = tokio::spawn(router.clone().oneshot(request)).await??;
    ensure!(response.status().is_success(), "{path} was answered with {}", response.status());
    let body = to_bytes(response.into_body(), usize::MAX).await?;
    let time = began.elapsed();
    Ok((serde_json::from_slice(&body)?, time))
}
