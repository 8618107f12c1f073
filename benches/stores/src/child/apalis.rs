//! apalis on PostgreSQL.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use apalis::prelude::*;
use apalis_postgres::{Config, PgPool, PostgresStorage};
use bench_protocol::roles::{body, chunks};
use bench_protocol::{Payload, say};
use tokio::task::JoinSet;

const QUEUE: &str = "job";

pub async fn fill(url: &str, jobs: u32) -> Result<()> {
    let pool = PgPool::connect(url).await?;
    PostgresStorage::setup(&pool).await?;
    let mut storage = PostgresStorage::new(&pool).with_config(Config::default().queue(QUEUE));
    let start = Instant::now();
    for ids in chunks(jobs) {
        storage.push_bulk(ids.map(|id| Payload { id }).collect()).await?;
    }
    say(start.elapsed().as_secs_f64())
}

pub async fn drain(url: &str, workers: u32, batch: u32) -> Result<()> {
    let pool = PgPool::connect(url).await?;
    // Fetching a job already claims it. Locking would only add a write to mark it as running.
    let config = Config::default().queue(QUEUE).batch_size(batch as usize).lock_tasks(false);
    // Without this, a worker that has run dry holds its last results until its next heartbeat.
    let polling = Duration::from_millis(20);
    let mut running = JoinSet::new();
    for number in 0..workers {
        let storage = PostgresStorage::<Payload>::new(&pool).with_config(config.clone());
        let worker = WorkerBuilder::new(format!("worker-{number}"))
            .backend(storage.poll_with_interval(polling))
            .build(|_: Payload| body(None));
        running.spawn(worker.run());
    }
    bail!("a worker stopped: {:?}", running.join_next().await)
}
