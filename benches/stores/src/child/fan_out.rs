//! This scheduler running a fan-out whose items do nothing, and as many plain runs to compare it with.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench_protocol::roles::{body, chunks, take_runs};
use bench_protocol::{say, signal};
use scheduler_runtime::sqlx::{self, PgPool};
use scheduler_runtime::{Data, Job, JobContext, Scheduler, Step, Store};
use tokio::time::sleep;

const LIST: &str = "list";
const EMPTY: &str = "empty";
/// Enough to open the connections and warm the caches, and too few to set the peak of memory.
const WARM_UP: u32 = 1_000;
/// However long they take, so that there is a median.
const LEAST_ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(1);

/// Prints the microseconds that an item takes, and exits on a second signal.
pub async fn time_items(url: &str, items: u32, seconds: u32) -> Result<()> {
    let scheduler = start(url).await?;
    let round = async |items| {
        run_fan_out(&scheduler, items).await?;
        let ran = take_runs();
        ensure!(ran == u64::from(items), "{ran} items ran, of {items}");
        Ok(())
    };
    time(items, seconds, round).await?;
    scheduler.shutdown().await;
    Ok(())
}

/// The same, for plain enqueued runs.
pub async fn time_runs(url: &str, runs: u32, seconds: u32) -> Result<()> {
    let (scheduler, pool) = (start(url).await?, PgPool::connect(url).await?);
    let round = async |runs| {
        let job = |id| Job::for_handler(format!("run/{id}"), EMPTY).data(id);
        for ids in chunks(runs) {
            scheduler.enqueue_all(ids.map(job)).await?;
        }
        // To await each handle would add to a run's cost, and so flatter an item's.
        let mut ran = 0;
        while ran < u64::from(runs) {
            sleep(POLL).await;
            ran += take_runs();
        }
        let is_any_left = "SELECT EXISTS (SELECT FROM scheduler_queue)";
        while sqlx::query_scalar(is_any_left).fetch_one(&pool).await? {
            sleep(POLL).await;
        }
        ran += take_runs();
        ensure!(ran == u64::from(runs), "{ran} runs ran, of {runs}");
        Ok(())
    };
    time(runs, seconds, round).await?;
    scheduler.shutdown().await;
    Ok(())
}

/// Runs items until the signal, and prints how many.
pub async fn count_items(url: &str) -> Result<()> {
    let scheduler = start(url).await?;
    say(())?;
    signal().await?;
    scheduler.shutdown().await;
    say(take_runs())
}

/// Enqueues a fan-out, and waits for its end.
pub async fn run_fan_out(scheduler: &Scheduler, items: u32) -> Result<()> {
    let list = Step::for_handler("list", LIST).data(items);
    let steps = [list, Step::for_handler("each", EMPTY).for_each("list")];
    let run = scheduler.enqueue(Job::workflow("fan-out", steps)).await?.await;
    ensure!(run.outcome().is_success(), "the fan-out didn't succeed: {}", run.outcome());
    Ok(())
}

async fn start(url: &str) -> Result<Scheduler> {
    let list =
        async |context: JobContext, Data(items): Data<u32>| context.add_items(0..items).await;
    let builder = Scheduler::builder().store(Store::open(url).await?);
    Ok(builder.handler(LIST, list).handler(EMPTY, |_: Data<u32>| body(None)).start().await?)
}

async fn time(size: u32, seconds: u32, round: impl AsyncFn(u32) -> Result<()>) -> Result<()> {
    round(size.min(WARM_UP)).await?;
    say(())?;
    signal().await?;

    let (mut times, began) = (Vec::new(), Instant::now());
    while times.len() < LEAST_ROUNDS || began.elapsed().as_secs() < seconds.into() {
        let start = Instant::now();
        round(size).await?;
        times.push(start.elapsed().as_secs_f64());
    }
    say(bench_common::median(times).context("no round was made")? * 1e6 / f64::from(size))?;
    // The parent can read this process's memory only while it lives.
    signal().await
}
