//! awa as a child of the benchmark. Its arguments are its role and its number of workers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use awa::model::insert::params;
use awa::{Client, JobArgs, JobResult, QueueConfig, QueueStorage, QueueStorageConfig};
use bench_protocol::roles::{self, body, chunks, note_start};
use bench_protocol::{Payload, Role, Slow, Stamped, URL_VARIABLE, say};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

const QUEUE: &str = "default";

#[derive(Serialize, Deserialize, JobArgs)]
struct Drained(Payload);

#[derive(Serialize, Deserialize, JobArgs)]
struct Recorded(Stamped);

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |position| std::env::args().nth(position).context("an argument is missing");
    let (role, workers) = (serde_json::from_str(&argument(1)?)?, argument(2)?.parse()?);
    let pool = PgPool::connect_lazy(&std::env::var(URL_VARIABLE)?)?;
    match role {
        Role::Fill { jobs } => fill(pool, jobs).await,
        Role::Drain { slow } => roles::drain(drain(pool, workers, slow)).await,
        Role::Record => record(pool, workers).await,
        Role::Produce { calls, period } => {
            let insert = |job| {
                let pool = pool.clone();
                async move { Ok(awa::insert(&pool, &Recorded(job)).await.map(drop)?) }
            };
            roles::produce(calls, period, insert).await
        }
    }
}

async fn install(pool: &PgPool) -> Result<QueueStorage> {
    awa::migrations::run(pool).await?;
    let storage = QueueStorage::new(QueueStorageConfig::default())?;
    storage.install(pool).await?;
    Ok(storage)
}

/// With no deadline, awa writes one row for a batch of claims, which is its fastest way.
fn queue(max_workers: u32) -> QueueConfig {
    QueueConfig { max_workers, deadline_duration: Duration::ZERO, ..QueueConfig::default() }
}

async fn fill(pool: PgPool, jobs: u32) -> Result<()> {
    let storage = install(&pool).await?;
    let start = Instant::now();
    for ids in chunks(jobs) {
        let jobs: Result<Vec<_>, _> = ids.map(|id| params(&Drained(Payload { id }))).collect();
        storage.enqueue_params_copy(&pool, &jobs?).await?;
    }
    say(start.elapsed().as_secs_f64())
}

async fn drain(pool: PgPool, workers: u32, slow: Option<Slow>) -> Result<()> {
    let client = Client::builder(pool)
        .queue(QUEUE, queue(slow.map_or(workers, |slow| slow.at_once)))
        .register(move |_: Drained, _| async move {
            body(slow).await;
            Ok(JobResult::Completed)
        })
        .build()?;
    client.start().await?;
    std::future::pending().await
}

async fn record(pool: PgPool, workers: u32) -> Result<()> {
    install(&pool).await?;
    let client = Client::builder(pool)
        .queue(QUEUE, queue(workers))
        .register(|Recorded(job), _| async move {
            note_start(job.id, job.sent);
            Ok(JobResult::Completed)
        })
        .build()?;
    client.start().await?;
    roles::record(async || client.shutdown(Duration::from_secs(10)).await).await
}
