//! The console's API, asked without a pause, over jobs that wait for a far day.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::Request;
use bench_protocol::roles::chunks;
use bench_protocol::{Payload, say, signal};
use scheduler_console::Console;
use scheduler_runtime::{Job, Scheduler, Store, Trigger};
use tower::ServiceExt;

use super::lateness::{Lateness, frequent_job, millis};
use crate::results::Measure::*;

pub async fn serve(url: &str, jobs: u32, seconds: u32) -> Result<()> {
    let mut builder = Scheduler::builder().handler("remind", || async {});
    if !url.is_empty() {
        builder = builder.store(Store::open(url).await?);
    }
    let (scheduler, far) = (builder.start().await?, Trigger::cron("0 0 9 1 1 * 2099".parse()?));
    for ids in chunks(jobs) {
        let job = |id| Job::for_handler(format!("remind/{id}"), "remind").data(Payload { id });
        scheduler.add_all(ids.map(|id| job(id).trigger(far.clone()))).await?;
    }
    say(())?;
    signal().await?;

    let (lateness, span) = (Arc::<Lateness>::default(), Duration::from_secs(seconds.into()));
    let router = Console::guarded_by_app(scheduler.clone()).router();
    scheduler.add(frequent_job(Arc::clone(&lateness))).await?;
    tokio::time::sleep(span).await;
    lateness.is_busy.store(true, Relaxed);
    // The search and the filter match one job or none, and so go through them all.
    let mut requests = [
        (PageMs, "jobs?after=remind/5".to_owned()),
        (SearchMs, format!("jobs?search=D/{}", jobs - 1)),
        (FilterMs, "jobs?state=paused".to_owned()),
        (OverviewMs, "overview".to_owned()),
    ]
    .map(|(measure, path)| (measure, path, Vec::new()));
    let asking = Instant::now();
    while asking.elapsed() < span {
        for (_, path, times) in &mut requests {
            let (request, began) =
                (Request::get(format!("/api/{path}")).body(Body::empty())?, Instant::now());
            // On a worker thread, as a server's requests are.
            let response = tokio::spawn(router.clone().oneshot(request)).await??;
            ensure!(
                response.status().is_success(),
                "{path} was answered with {}",
                response.status()
            );
            to_bytes(response.into_body(), usize::MAX).await?;
            times.push(millis(began.elapsed()));
        }
    }
    scheduler.shutdown().await;
    let mut figures = lateness.figures();
    let slowest = requests[..3].iter().flat_map(|(.., times)| times).copied().fold(0.0, f64::max);
    figures.push((SlowestPageMs, slowest));
    for (measure, _, times) in requests {
        figures.push((measure, bench_common::median(times).context("no request was made")?));
    }
    say(figures)
}
