//! How quickly jobs that are all due get done.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_protocol::{PROGRESS, Role, Slow};
use tokio::time::{Instant, sleep, timeout};

use super::setup::{self, Checks};
use crate::case::Case;
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::results::Measure::*;
use crate::results::Report;

/// The workers reach the database at `url`.
pub async fn measure(
    case: Case,
    slow: Option<Slow>,
    database: &Database,
    url: &str,
    options: &Options,
) -> Result<Report> {
    let (checks, jobs) = (Checks::of(case), u64::from(case.size));
    let filler = setup::child(case, Role::Fill { jobs: case.size }, &options.peers, &database.url)?;
    let adding = super::fill(filler, database).await?;
    ensure!(checks.done(database, jobs).await? == 0, "jobs ran before the start");
    let mut workers = setup::workers(case, slow, &options.peers, url)?;
    for worker in &mut workers {
        worker.hear::<()>().await?;
    }

    let limit = Duration::from_secs(options.limit.unwrap_or(setup::limit(case.engine)).into());
    let start = Instant::now();
    for worker in &mut workers {
        worker.signal().await?;
    }
    // The database is left alone until every body has run.
    let mut runs = 0;
    while runs < jobs && start.elapsed() < limit {
        sleep(PROGRESS / 2).await;
        runs += progress(&mut workers).await?;
    }
    // A query sees the database as it was when the query began.
    let mut elapsed = start.elapsed();
    while elapsed < limit && !checks.is_settled(database, jobs).await? {
        sleep(PROGRESS / 2).await;
        elapsed = start.elapsed();
    }

    let done = checks.done(database, jobs).await?;
    let mut figures = vec![
        (DrainedPerSecond, done as f64 / elapsed.as_secs_f64()),
        (DrainSeconds, elapsed.as_secs_f64()),
        (AddedPerSecond, jobs as f64 / adding),
    ];
    for (measure, field) in [(ResidentMb, "VmRSS"), (PeakResidentMb, "VmHWM")] {
        let total: Option<f64> = workers.iter().map(|worker| worker.megabytes(field)).sum();
        figures.extend(total.map(|total| (measure, total)));
    }
    if elapsed >= limit {
        return Ok(Report { figures, note: Some(format!("cut short with {done} done")) });
    }

    runs += progress(&mut workers).await?;
    ensure!(runs == jobs && done == jobs, "{runs} ran, and {done} are done, of {jobs}");
    if case.engine.keeps_history() {
        let recorded = database.count("SELECT count(*) FROM scheduler_runs").await?;
        ensure!(recorded == jobs, "the history has {recorded} runs of {jobs}");
    }
    Ok(Report { figures, note: None })
}

/// The runs that the workers have reported since the last call.
async fn progress(workers: &mut [Process]) -> Result<u64> {
    let mut runs = 0;
    for worker in workers {
        while let Ok(more) = timeout(Duration::ZERO, worker.hear::<u64>()).await {
            runs += more?;
        }
    }
    Ok(runs)
}
