//! This scheduler, on either store.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use bench_common::clock;
use scheduler_runtime::chrono::{TimeDelta, Utc};
use scheduler_runtime::{Data, Job, JobContext, Scheduler, SchedulerBuilder, Store, Trigger};

use super::{Payload, Schedule, Start, chunks, note_run, say, signal};

const HANDLER: &str = "job";

static STARTS: Mutex<Vec<Start>> = Mutex::new(Vec::new());

/// Returns how long it took to add `jobs`, after those that wait.
pub async fn fill(url: &str, jobs: u32, schedule: Schedule, waiting: u32) -> Result<Duration> {
    // A node without the handler runs none of its jobs, but may add them only once it is known.
    builder(url, true).await?.handler(HANDLER, count).start().await?.shutdown().await;
    let scheduler = builder(url, true).await?.start().await?;
    add(&scheduler, "waiting", waiting, Schedule::NextMonth).await?;
    let start = Instant::now();
    add(&scheduler, "job", jobs, schedule).await?;
    let elapsed = start.elapsed();
    scheduler.shutdown().await;
    Ok(elapsed)
}

pub async fn drain(url: &str, history: bool) -> Result<()> {
    let _scheduler = builder(url, history).await?.handler(HANDLER, count).start().await?;
    std::future::pending().await
}

pub async fn node(url: &str, history: bool) -> Result<()> {
    let scheduler = builder(url, history).await?.handler(HANDLER, record).start().await?;
    say(())?;
    signal().await?;
    scheduler.shutdown().await;
    say(&*STARTS.lock().unwrap())
}

async fn builder(url: &str, history: bool) -> Result<SchedulerBuilder> {
    Ok(Scheduler::builder().store(Store::open(url).await?.keep_history(history)))
}

async fn add(scheduler: &Scheduler, prefix: &str, jobs: u32, schedule: Schedule) -> Result<()> {
    let next_month = Utc::now() + TimeDelta::days(30);
    let every_second = Trigger::cron("* * * * * *".parse()?);
    let job = |id: u32| {
        let trigger = match schedule {
            Schedule::Due => Trigger::at(Utc::now()),
            Schedule::NextMonth => Trigger::at(next_month + TimeDelta::seconds(id.into())),
            Schedule::EverySecond => every_second.clone(),
            Schedule::Rate(period) => Trigger::fixed_rate(clock::duration(period)),
        };
        Job::for_handler(format!("{prefix}/{id}"), HANDLER).data(Payload { id }).trigger(trigger)
    };
    for ids in chunks(jobs) {
        scheduler.add_all(ids.map(job)).await?;
    }
    Ok(())
}

async fn count(_: Data<Payload>) {
    note_run();
}

async fn record(context: JobContext, Data(payload): Data<Payload>) {
    let slot = context.scheduled_at().timestamp_micros();
    let start = Start { job: payload.id, slot, lateness: clock::now() - slot };
    STARTS.lock().unwrap().push(start);
}
