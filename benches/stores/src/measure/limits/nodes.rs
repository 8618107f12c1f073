//! Schedulers in this process, each with its own connections, that note when their runs start.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bench_protocol::roles::chunks;
use scheduler_runtime::{Data, Job, Limit, Scheduler, SchedulerBuilder, Store};
use tokio::time::{Instant, sleep, timeout};

pub const LIMIT: &str = "limit";
const HANDLER: &str = "job";
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Start {
    pub node: usize,
    pub id: u32,
    pub at: Instant,
}

/// In the order in which they came.
#[derive(Clone, Default)]
pub struct Starts(Arc<Mutex<Vec<Start>>>);

impl Starts {
    pub fn read<T>(&self, look: impl FnOnce(&[Start]) -> T) -> T {
        look(&self.0.lock().expect("no holder panics"))
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, look: impl Fn(&[Start]) -> Option<T>) -> Result<T> {
        let polling = async {
            loop {
                match self.read(&look) {
                    Some(found) => return found,
                    None => sleep(Duration::from_millis(5)).await,
                }
            }
        };
        Ok(timeout(PATIENCE, polling).await?)
    }

    /// A node whose runs take as long as `length` says for their ids.
    pub async fn node(
        &self,
        url: &str,
        node: usize,
        length: fn(u32) -> Duration,
    ) -> Result<SchedulerBuilder> {
        let starts = self.clone();
        let body = move |Data(id): Data<u32>| {
            starts.0.lock().expect("no holder panics").push(Start { node, id, at: Instant::now() });
            async move {
                if !length(id).is_zero() {
                    sleep(length(id)).await;
                }
            }
        };
        Ok(Scheduler::builder().store(Store::open(url).await?).handler(HANDLER, body))
    }
}

pub fn at_once(_: u32) -> Duration {
    Duration::ZERO
}

/// Declares the handler and the limit, and returns a scheduler that runs nothing.
pub async fn producer(url: &str, limit: Limit) -> Result<Scheduler> {
    let node = Starts::default().node(url, 0, at_once).await?;
    node.limit(limit).start().await?.shutdown().await;
    Ok(Scheduler::attach(Store::open(url).await?).await?)
}

pub fn job(id: u32) -> Job {
    Job::for_handler(format!("job/{id}"), HANDLER).data(id)
}

pub async fn fill(producer: &Scheduler, runs: u32, job: impl Fn(u32) -> Job) -> Result<()> {
    for ids in chunks(runs) {
        producer.enqueue_all(ids.map(&job)).await?;
    }
    Ok(())
}
