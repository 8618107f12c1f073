//! Jobs that one process adds at a steady rate, and another starts.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_common::clock::Micros;
use bench_common::histogram::Histogram;
use bench_protocol::{Role, Start};
use tokio::time::sleep;

use super::setup;
use crate::case::Case;
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;

/// How long late starts are waited for.
const GRACE: Duration = Duration::from_secs(2);

pub struct Stream {
    worker: Process,
    producer: Process,
    calls: u32,
}

/// The lateness of each job, by its id. There is none for one that never started.
pub struct Lateness(Vec<Option<Micros>>);

impl Stream {
    /// Returns as the first job is added.
    pub async fn start(
        case: Case,
        calls: u32,
        period: Micros,
        database: &Database,
        options: &Options,
    ) -> Result<Self> {
        let child = |role| setup::child(case, role, &options.peers, &database.url);
        // The tables aren't analysed while they are empty, which would mislead the planner.
        database.ensure_durable().await?;
        let mut worker = child(Role::Record)?;
        worker.hear::<()>().await?;
        let mut producer = child(Role::Produce { calls, period })?;
        producer.hear::<()>().await?;
        Ok(Self { worker, producer, calls })
    }

    pub async fn finish(mut self) -> Result<Lateness> {
        self.producer.hear::<Vec<Micros>>().await?;
        self.producer.wait().await?;
        sleep(GRACE).await;
        self.worker.signal().await?;
        let mut by_id = vec![None; self.calls as usize];
        for Start { job, lateness, .. } in self.worker.hear::<Vec<Start>>().await? {
            ensure!(by_id[job as usize].replace(lateness).is_none(), "job {job} started twice");
        }
        self.worker.wait().await?;
        Ok(Lateness(by_id))
    }
}

impl Lateness {
    pub fn millis(&self, ids: Range<u32>, quantile: f64) -> Option<f64> {
        let histogram = Box::<Histogram>::default();
        ids.filter_map(|id| self.0[id as usize]).for_each(|micros| histogram.record(micros));
        histogram.quantile(quantile).map(|micros| micros as f64 / 1e3)
    }

    /// The quantiles mean little if there is one.
    pub fn note(&self) -> Option<String> {
        let missing = self.0.iter().filter(|lateness| lateness.is_none()).count();
        (missing > 0).then(|| format!("{missing} of {} never started", self.0.len()))
    }
}
