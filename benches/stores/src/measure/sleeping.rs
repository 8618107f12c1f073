//! What workflows' runs cost while they sleep.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_protocol::roles::chunks;
use bench_protocol::{Payload, Start};
use scheduler_runtime::{Job, Scheduler, Step, Store};
use tokio::time::sleep;

use crate::child::{HANDLER, Task};
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::proxy::Proxy;
use crate::results::Measure::*;
use crate::results::Report;

const NAP: Duration = Duration::from_secs(3 * 86_400);
/// For one more run to fall asleep.
const PATIENCE: Duration = Duration::from_secs(60);
/// It reads the whole queue, so it is asked only now and then.
const ASLEEP: &str = "SELECT count(*) FROM scheduler_queue WHERE step = 'nap'";
const LEASES: &str = "SELECT count(*) FROM scheduler_queue WHERE lease_until IS NOT NULL";

pub async fn measure(runs: u32, database: &Database, options: &Options) -> Result<Report> {
    let proxy = Proxy::counting(&database.url).await?;
    let warm_up = Duration::from_secs(options.warm_up.into());
    let start = async || {
        let mut node = Process::own(Task::Node { history: true }, &proxy.url)?;
        node.hear::<()>().await?;
        sleep(warm_up).await;
        anyhow::Ok(node)
    };
    let node = start().await?;
    let idle = node.megabytes("VmRSS");
    put_to_sleep(runs, database).await?;
    database.settle().await?;
    sleep(warm_up).await;

    let (before, seconds) = (proxy.queries(), options.seconds.unwrap_or(30));
    ensure!(before > 0, "the node's queries don't pass through the proxy");
    sleep(Duration::from_secs(seconds.into())).await;
    let rate = (proxy.queries() - before) as f64 / f64::from(seconds);
    let mut figures =
        vec![(QueriesPerSecond, rate), (Leases, database.count(LEASES).await? as f64)];
    let resident = node.megabytes("VmRSS");
    stop(node).await?;

    // The first node's allocator may keep what it needed to begin the runs.
    let node = start().await?;
    let restarted = node.megabytes("VmRSS");
    stop(node).await?;
    ensure!(database.count(ASLEEP).await? == u64::from(runs), "some runs are no longer asleep");
    let memory = [(IdleResidentMb, idle), (ResidentMb, resident), (RestartedResidentMb, restarted)];
    figures.extend(memory.into_iter().filter_map(|(measure, size)| Some((measure, size?))));
    Ok(Report { figures, note: None })
}

/// Enqueues the runs from this process, so that their handles are no part of the node's memory.
async fn put_to_sleep(runs: u32, database: &Database) -> Result<()> {
    let producer = Scheduler::attach(Store::open(&database.url).await?).await?;
    let job = |id| {
        let steps = [Step::sleep("nap", NAP), Step::for_handler("wake", HANDLER).after(["nap"])];
        Job::workflow(format!("sleeper/{id}"), steps).data(Payload { id })
    };
    for ids in chunks(runs) {
        producer.enqueue_all(ids.map(job)).await?;
    }
    producer.shutdown().await;

    let (mut asleep, mut grew) = (0, Instant::now());
    while asleep < u64::from(runs) {
        ensure!(grew.elapsed() < PATIENCE, "only {asleep} runs fell asleep, of {runs}");
        sleep(Duration::from_secs(2)).await;
        let count = database.count(ASLEEP).await?;
        if count > asleep {
            (asleep, grew) = (count, Instant::now());
        }
    }
    Ok(())
}

/// A node that had died would be quiet too.
async fn stop(mut node: Process) -> Result<()> {
    node.signal().await?;
    ensure!(node.hear::<Vec<Start>>().await?.is_empty(), "a run woke three days early");
    node.wait().await
}
