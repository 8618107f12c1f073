//! Retrying or cancelling many enqueued runs with one call, on a node that has two other jobs to keep on time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_protocol::roles::{body, chunks, take_runs};
use bench_protocol::{Payload, say, signal};
use scheduler_runtime::{Job, RunFilter, Scheduler, Store, Trigger};
use tokio::time::sleep;

use super::lateness::{Lateness, frequent_job, stored_job};
use crate::results::Measure::*;

const HOOK: &str = "hook";
const QUIET: Duration = Duration::from_secs(3);
/// Lets a run that the call has delayed start, and so be measured.
const AFTERMATH: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);

/// The runs fail again, and lateness is measured until they all have.
pub async fn retry_all(url: &str, runs: u32) -> Result<()> {
    let scheduler = start_with(url, runs, |job| job).await?;
    have_run(runs).await;
    while scheduler.count_cancellable_runs(filter()).await? > 0 {
        sleep(POLL).await;
    }
    let call = async || Ok(scheduler.retry_all(filter()).await?.retried());
    measure(&scheduler, runs, call, have_run(runs)).await
}

pub async fn cancel_all(url: &str, runs: u32) -> Result<()> {
    let tomorrow = Trigger::after(Duration::from_secs(86_400));
    let scheduler = start_with(url, runs, |job| job.trigger(tomorrow.clone())).await?;
    let call = async || Ok(scheduler.cancel_all(filter()).await?);
    measure(&scheduler, runs, call, async {}).await
}

fn filter() -> RunFilter {
    RunFilter::new().handler(HOOK)
}

async fn start_with(url: &str, runs: u32, adjust: impl Fn(Job) -> Job) -> Result<Scheduler> {
    let fail = || async {
        body(None).await;
        Err("the server answered with 503")
    };
    let scheduler =
        Scheduler::builder().store(Store::open(url).await?).handler(HOOK, fail).start().await?;
    for ids in chunks(runs) {
        let job = |id| adjust(Job::for_handler(format!("hook/{id}"), HOOK).data(Payload { id }));
        scheduler.enqueue_all(ids.map(job)).await?;
    }
    Ok(scheduler)
}

async fn have_run(runs: u32) {
    let mut ran = 0;
    while ran < u64::from(runs) {
        sleep(POLL).await;
        ran += take_runs();
    }
}

/// `call` returns how many runs it has changed, and `sequel` waits for the work that it has caused.
async fn measure(
    scheduler: &Scheduler,
    runs: u32,
    call: impl AsyncFnOnce() -> Result<usize>,
    sequel: impl Future<Output = ()>,
) -> Result<()> {
    say(())?;
    signal().await?;
    let (in_memory, stored) = (Arc::<Lateness>::default(), Arc::<Lateness>::default());
    scheduler.add(frequent_job(Arc::clone(&in_memory))).await?;
    scheduler.add(stored_job(Arc::clone(&stored))).await?;
    sleep(QUIET).await;
    in_memory.is_busy.store(true, Relaxed);
    stored.is_busy.store(true, Relaxed);

    let began = Instant::now();
    let changed = call().await?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(changed == runs as usize, "the call changed {changed} runs, of {runs}");
    sequel.await;
    sleep(AFTERMATH).await;
    scheduler.shutdown().await;
    say([vec![(CallSeconds, seconds)], in_memory.figures(), stored.figures_of_stored()].concat())
}
