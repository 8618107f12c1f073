//! A handler that does nothing but log, first with no subscriber and then with `RunLogs`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench_protocol::{say, signal};
use scheduler_runtime::{Job, JobContext, LogPosition, RunId, RunLogs, Scheduler, Store};
use tracing_subscriber::prelude::*;

use super::lateness::millis;
use crate::results::Measure::*;

const ROUNDS: usize = 5;
/// A run's end doesn't wait for its lines, which have reached a store by this much later.
pub const WRITING: Duration = Duration::from_secs(2);

pub async fn run(url: &str, lines: u32) -> Result<()> {
    let chatter = move |context: JobContext| async move {
        let began = Instant::now();
        (0..lines).for_each(|row| tracing::info!(row, "a row is written"));
        context.set_output(millis(began.elapsed()));
    };
    let mut builder = Scheduler::builder().keep_history().handler("chatter", chatter);
    if !url.is_empty() {
        builder = builder.store(Store::open(url).await?);
    }
    let scheduler = builder.start().await?;
    say(())?;
    signal().await?;

    let (unlogged_handler, unlogged_run, _) = time(&scheduler).await?;
    tracing_subscriber::registry().with(RunLogs::layer()).init();
    let (handler, run, last) = time(&scheduler).await?;
    tokio::time::sleep(WRITING).await;
    let kept = count_lines(&scheduler, last).await?;
    ensure!(kept > 0, "no line was kept");
    scheduler.shutdown().await;
    say([
        (HandlerMs, handler),
        (UnloggedHandlerMs, unlogged_handler),
        (RunMs, run),
        (UnloggedRunMs, unlogged_run),
        (LinesKept, kept as f64),
    ])
}

/// The median milliseconds in the handler and from the enqueue to the end, and the last run.
async fn time(scheduler: &Scheduler) -> Result<(f64, f64, RunId)> {
    let (mut in_handler, mut in_all, mut last) = (Vec::new(), Vec::new(), None);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let run = scheduler.enqueue(Job::for_handler("chatter", "chatter")).await?.await;
        in_all.push(millis(began.elapsed()));
        let output = run.output().and_then(|output| output.as_f64());
        in_handler.push(output.with_context(|| format!("the run {}", run.outcome()))?);
        last = Some(run.info().run_id());
    }
    let figures =
        || Some((bench_common::median(in_handler)?, bench_common::median(in_all)?, last?));
    figures().context("no round was made")
}

async fn count_lines(scheduler: &Scheduler, run: RunId) -> Result<usize> {
    let (mut count, mut from) = (0, LogPosition::default());
    loop {
        let page = scheduler.logs(run, from).await?;
        if page.lines().is_empty() {
            return Ok(count);
        }
        (count, from) = (count + page.lines().len(), page.next_position());
    }
}
