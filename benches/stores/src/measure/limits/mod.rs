//! Limits, priority, and how idle nodes share long runs.

mod nodes;

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_common::histogram::Histogram;
use futures::future::{join_all, try_join_all};
use scheduler_runtime::{Job, Limit, Scheduler};
use tokio::time::{Instant, sleep, sleep_until};

use self::nodes::{LIMIT, Start, Starts, at_once, fill, job, producer};
use crate::cli::Options;
use crate::database::Database;
use crate::proxy::Proxy;
use crate::results::Measure::{self, *};
use crate::results::Report;

/// How many runs go at once in the `priority` workload.
pub const ROOM: u32 = 8;
const NODES: usize = 3;
const SECOND: Duration = Duration::from_secs(1);
const PROBES: u32 = 500;
/// A prime number of milliseconds, so that the calls fall at every phase of the node's polling.
const PROBE_PERIOD: Duration = Duration::from_millis(53);

pub async fn held(runs: u32, database: &Database) -> Result<Report> {
    let producer = producer(&database.url, Limit::new(LIMIT).concurrency(1)).await?;
    fill(&producer, runs, |id| job(id).limit_by(LIMIT, "busy")).await?;
    database.settle().await?;
    let (starts, proxy) = (Starts::default(), Proxy::counting(&database.url).await?);
    // The first run keeps its key's only permit.
    let length = |id| if id == 0 { 3600 * SECOND } else { Duration::ZERO };
    let node =
        starts.node(&proxy.url, 0, length).await?.shutdown_timeout(Duration::ZERO).start().await?;

    sleep(3 * SECOND).await;
    let before = proxy.queries();
    sleep(10 * SECOND).await;
    let queries = (proxy.queries() - before) as f64 / 10.0;
    let (mut figures, _) =
        probe(&producer, &starts, runs, |job| job.limit_by(LIMIT, "other")).await?;
    ensure!(starts.read(<[_]>::len) == 1 + PROBES as usize, "a run that was held has started");
    figures.push((QueriesPerSecond, queries));
    finish(figures, [node, producer]).await
}

pub async fn priority(runs: u32, database: &Database) -> Result<Report> {
    let producer = producer(&database.url, Limit::new(LIMIT)).await?;
    fill(&producer, runs, job).await?;
    database.settle().await?;
    let starts = Starts::default();
    let node = starts.node(&database.url, 0, |_| Duration::from_millis(20)).await?;
    let node = node.max_concurrent_runs(ROOM as usize).start().await?;

    sleep(SECOND).await;
    let (mut figures, overtaking) = probe(&producer, &starts, runs, |job| job.priority(1)).await?;
    ensure!(starts.read(<[_]>::len) < runs as usize, "the other runs ran out");
    figures.push((MostOvertaking, overtaking as f64));
    finish(figures, [node, producer]).await
}

/// Enqueues runs one at a time. Returns their lateness, and the most others that started between a
/// call's return and its run's start.
async fn probe(
    producer: &Scheduler,
    starts: &Starts,
    first_id: u32,
    prepare: impl Fn(Job) -> Job,
) -> Result<(Vec<(Measure, f64)>, usize)> {
    let (lateness, mut overtaking) = (Box::<Histogram>::default(), 0);
    for id in first_id..first_id + PROBES {
        let (sent, skipped) = (Instant::now(), starts.read(<[_]>::len));
        producer.enqueue(prepare(job(id))).await?;
        let enqueued = Instant::now();
        let find = |all: &[Start]| all[skipped..].iter().find(|own| own.id == id).map(|own| own.at);
        let started = starts.until(find).await?;
        lateness.record((started - sent).as_micros().try_into()?);
        let is_between = |own: &&Start| (enqueued..started).contains(&own.at);
        overtaking =
            overtaking.max(starts.read(|all| all[skipped..].iter().filter(is_between).count()));
        sleep_until(sent + PROBE_PERIOD).await;
    }
    let figure = |(measure, quantile)| Some((measure, lateness.quantile(quantile)? as f64 / 1e3));
    let figures = [(P50Ms, 0.5), (P99Ms, 0.99), (MaxMs, 1.0)].into_iter().filter_map(figure);
    Ok((figures.collect(), overtaking))
}

pub async fn keyed(runs: u32, database: &Database) -> Result<Report> {
    let producer = producer(&database.url, Limit::new(LIMIT).concurrency(2)).await?;
    let keys = runs.div_ceil(10);
    let drain = async |job: &dyn Fn(u32) -> Job| {
        database.execute("TRUNCATE scheduler_runs").await?;
        fill(&producer, runs, job).await?;
        database.settle().await?;
        let (starts, began) = (Starts::default(), Instant::now());
        let node = starts.node(&database.url, 0, at_once).await?.start().await?;
        starts.until(|all| (all.len() >= runs as usize).then_some(())).await?;
        while database.count("SELECT count(*) FROM scheduler_queue").await? > 0 {
            sleep(Duration::from_millis(5)).await;
        }
        let rate = f64::from(runs) / began.elapsed().as_secs_f64();
        node.shutdown().await;
        ensure!(starts.read(<[_]>::len) == runs as usize, "a run started twice");
        Ok(rate)
    };
    let unlimited = drain(&job).await?;
    let limited = drain(&|id| job(id).limit_by(LIMIT, id % keys)).await?;
    finish(vec![(UnlimitedPerSecond, unlimited), (DrainedPerSecond, limited)], [producer]).await
}

pub async fn rate(allowed: u32, database: &Database, options: &Options) -> Result<Report> {
    let seconds = options.seconds.unwrap_or(20);
    let producer = producer(&database.url, Limit::new(LIMIT).rate(allowed, SECOND)).await?;
    fill(&producer, allowed * (options.warm_up + seconds + 10), |id| job(id).limit(LIMIT)).await?;
    database.settle().await?;
    let starts = Starts::default();
    let nodes = cluster(&starts, database, at_once).await?;

    let from = Instant::now() + options.warm_up * SECOND;
    let measured = from..from + seconds * SECOND;
    sleep_until(measured.end).await;
    let times = starts.read(|all| Vec::from_iter(all.iter().map(|own| own.at)));
    let delivered = times.iter().filter(|at| measured.contains(at)).count() as f64;
    let within_a_second =
        |first: usize| times[first..].partition_point(|at| *at < times[first] + SECOND);
    let figures = vec![
        (RatePercent, 100.0 * delivered / f64::from(allowed * seconds)),
        (MostInAPeriod, (0..times.len()).map(within_a_second).max().unwrap_or(0) as f64),
    ];
    finish(figures, nodes.into_iter().chain([producer])).await
}

pub async fn sharing(runs: u32, database: &Database) -> Result<Report> {
    let (producer, starts) = (producer(&database.url, Limit::new(LIMIT)).await?, Starts::default());
    let nodes = cluster(&starts, database, |_| 5 * SECOND).await?;
    sleep(3 * SECOND).await;

    let sent = Instant::now();
    fill(&producer, runs, job).await?;
    let last = starts.until(|all| Some(all.get(runs as usize - 1)?.at)).await?;
    let share = |node| starts.read(|all| all.iter().filter(|own| own.node == node).count());
    let mut shares = Vec::from_iter((0..NODES).map(share));
    shares.sort_by(|one, other| other.cmp(one));
    let shares = shares.into_iter().enumerate().map(|(rank, runs)| (NodeRuns(rank), runs as f64));
    let figures = shares.chain([(MaxMs, (last - sent).as_secs_f64() * 1e3)]).collect();
    finish(figures, nodes.into_iter().chain([producer])).await
}

async fn cluster(
    starts: &Starts,
    database: &Database,
    length: fn(u32) -> Duration,
) -> Result<Vec<Scheduler>> {
    let start = async |node| Ok(starts.node(&database.url, node, length).await?.start().await?);
    try_join_all((0..NODES).map(start)).await
}

async fn finish(
    figures: Vec<(Measure, f64)>,
    all: impl IntoIterator<Item = Scheduler>,
) -> Result<Report> {
    join_all(all.into_iter().map(async |own| own.shutdown().await)).await;
    Ok(Report { figures, note: None })
}
