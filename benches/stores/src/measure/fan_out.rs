//! What a fan-out's item costs beside a plain run, and how nodes share the items.

use anyhow::{Result, ensure};
use scheduler_runtime::{Scheduler, Store};

use crate::child::{Task, run_fan_out};
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::results::Measure::*;
use crate::results::Report;

const NODES: usize = 3;

pub async fn measure(items: u32, database: &Database, options: &Options) -> Result<Report> {
    let seconds = options.seconds.unwrap_or(3);
    let (item, peak) = time(Task::TimeItems { items, seconds }, database).await?;
    let (run, _) = time(Task::TimeRuns { runs: items, seconds }, database).await?;
    let mut figures = vec![(ItemMicros, item), (RunMicros, run)];
    figures.extend(peak.map(|peak| (PeakResidentMb, peak)));
    let shares = share(items, database).await?.into_iter().enumerate();
    figures.extend(shares.map(|(rank, items)| (NodeRuns(rank), items.into())));
    Ok(Report { figures, note: None })
}

/// The microseconds for each, and the peak memory of a process that has done nothing else.
async fn time(task: Task, database: &Database) -> Result<(f64, Option<f64>)> {
    let mut node = Process::own(task, &database.url)?;
    node.hear::<()>().await?;
    database.settle().await?;
    node.signal().await?;
    let figures = (node.hear().await?, node.megabytes("VmHWM"));
    node.signal().await?;
    node.wait().await?;
    Ok(figures)
}

/// How many items of one fan-out each node runs, the busiest first.
async fn share(items: u32, database: &Database) -> Result<Vec<u32>> {
    database.settle().await?;
    let mut nodes = Vec::new();
    for _ in 0..NODES {
        let mut node = Process::own(Task::CountItems, &database.url)?;
        node.hear::<()>().await?;
        nodes.push(node);
    }
    let producer = Scheduler::attach(Store::open(&database.url).await?).await?;
    run_fan_out(&producer, items).await?;
    producer.shutdown().await;

    let mut shares = Vec::new();
    for mut node in nodes {
        node.signal().await?;
        shares.push(node.hear::<u32>().await?);
        node.wait().await?;
    }
    ensure!(shares.iter().sum::<u32>() == items, "the nodes ran {shares:?} items, of {items}");
    shares.sort_by(|one, other| other.cmp(one));
    Ok(shares)
}
