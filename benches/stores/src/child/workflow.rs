//! This scheduler running workflows whose steps do nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench_protocol::roles::{body, take_runs};
use bench_protocol::{say, signal};
use scheduler_runtime::{Job, Scheduler, Step, Store};

use crate::results::Measure::{ChainStepMicros, FanOutStepMicros};

const HANDLER: &str = "step";
/// However long they take, so that there is a median.
const LEAST_RUNS: usize = 3;

pub async fn run(url: &str, steps: u32, seconds: u32) -> Result<()> {
    ensure!(steps >= 3, "a fan-out with a join needs three steps");
    let mut builder = Scheduler::builder().handler(HANDLER, || body(None));
    if !url.is_empty() {
        builder = builder.store(Store::open(url).await?);
    }
    let scheduler = builder.start().await?;
    let shapes =
        [(ChainStepMicros, "chain", chain(steps)), (FanOutStepMicros, "fan-out", fan_out(steps))];
    let mut jobs = Vec::new();
    for (measure, id, graph) in shapes {
        scheduler.add(Job::workflow(id, graph)).await?;
        // It opens the connections, and warms the caches.
        time_run(&scheduler, id, steps).await?;
        jobs.push((measure, id));
    }
    say(())?;
    signal().await?;

    let (span, mut figures) = (Duration::from_secs(seconds.into()), Vec::new());
    for (measure, id) in jobs {
        let (mut times, began) = (Vec::new(), Instant::now());
        while times.len() < LEAST_RUNS || began.elapsed() < span {
            times.push(time_run(&scheduler, id, steps).await?.as_secs_f64());
        }
        let time = bench_common::median(times).context("no run was made")?;
        figures.push((measure, time * 1e6 / f64::from(steps)));
    }
    scheduler.shutdown().await;
    say(figures)
}

async fn time_run(scheduler: &Scheduler, job: &str, steps: u32) -> Result<Duration> {
    let began = Instant::now();
    let run = scheduler.run_now(job).await?.await;
    let (time, ran) = (began.elapsed(), take_runs());
    ensure!(run.outcome().is_success(), "the {job} didn't succeed: {}", run.outcome());
    ensure!(ran == u64::from(steps), "{ran} steps of the {job} ran, of {steps}");
    Ok(time)
}

fn chain(steps: u32) -> Vec<Step> {
    (0..steps).map(|number| step(number, number.checked_sub(1))).collect()
}

/// One step, then all but the last side by side, and then their join.
fn fan_out(steps: u32) -> Vec<Step> {
    let last = steps - 1;
    let branches = (1..last).map(|number| step(number, [0]));
    [step(0, [])].into_iter().chain(branches).chain([step(last, 1..last)]).collect()
}

fn step(number: u32, after: impl IntoIterator<Item = u32>) -> Step {
    let after = after.into_iter().map(|earlier| earlier.to_string());
    Step::for_handler(number.to_string(), HANDLER).after(after)
}
