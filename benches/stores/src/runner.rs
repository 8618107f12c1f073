//! Runs the chosen cases one after another.

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use tokio::signal::ctrl_c;

use crate::case::{Case, Engine, Workload};
use crate::cli::Options;
use crate::database::Database;
use crate::results::{Report, Results};
use crate::{measure, process};

pub async fn run(options: &Options) -> Result<Results> {
    let cases = cases(options);
    ensure!(!cases.is_empty(), "none of these engines runs any of these workloads");
    if cases.iter().any(|case| case.engine == Engine::GraphileWorker) {
        process::install_graphile_worker().await?;
    }
    if cases.iter().any(|case| case.engine == Engine::Awa) {
        process::build_awa().await?;
    }
    let mut results = Results::default();
    for (done, &case) in cases.iter().enumerate() {
        eprintln!("[{}/{}] {case}", done + 1, cases.len());
        let database = Database::create(case.engine, options).await?;
        // Ctrl-c ends the children too, which must not pass for a failure of this case alone.
        let outcome = tokio::select! {
            biased;
            _ = ctrl_c() => None,
            report = measure::run(case, &database, options) => Some(report),
        };
        database.erase().await?;
        let report = outcome.ok_or(anyhow!("interrupted"))?.unwrap_or_else(|error| {
            results.has_failure = true;
            Report { figures: Vec::new(), note: Some(format!("failed: {error:#}")) }
        });
        // The tables hide the spread between repeats.
        eprintln!("  {:.2?} {}", report.figures, report.note.as_deref().unwrap_or_default());
        results.add(case, report);
    }
    Ok(results)
}

/// Cases that are compared take turns, so that a change in the machine's load falls on all.
fn cases(options: &Options) -> Vec<Case> {
    let mut cases = Vec::new();
    for workload in chosen(Workload::value_variants(), &options.workloads) {
        // It takes a quarter of an hour for each engine.
        if workload == Workload::Snapshot && options.workloads.is_empty() {
            continue;
        }
        let sizes = if options.sizes.is_empty() { workload.sizes() } else { &options.sizes };
        let backlogs = if workload == Workload::Backlog { &options.waiting[..] } else { &[0] };
        for &size in sizes {
            for _ in 0..options.repeats {
                for engine in chosen(workload.engines(), &options.engines) {
                    let case = |&waiting| Case { workload, size, waiting, engine };
                    cases.extend(backlogs.iter().map(case));
                }
            }
        }
    }
    cases
}

/// Asking for none means all.
fn chosen<T: Copy + PartialEq>(all: &[T], wanted: &[T]) -> impl Iterator<Item = T> {
    all.iter().copied().filter(|item| wanted.is_empty() || wanted.contains(item))
}
