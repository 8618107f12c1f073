//! This scheduler, on either store.

use std::time::Instant;

use anyhow::Result;
use bench_common::clock::{self, Micros};
use bench_protocol::roles::{self, body, chunks, note_start};
use bench_protocol::{Payload, Role, Slow, Stamped, say, signal};
use scheduler_runtime::chrono::{TimeDelta, Utc};
use scheduler_runtime::{Data, Job, JobContext, Scheduler, SchedulerBuilder, Store, Trigger};

use super::{Schedule, Submission};

pub const HANDLER: &str = "job";

pub async fn play(url: &str, role: Role, submission: Submission, history: bool) -> Result<()> {
    match role {
        Role::Fill { jobs } => fill(url, submission, jobs, Schedule::Due, 0).await,
        Role::Drain { slow } => roles::drain(drain(url, history, slow)).await,
        Role::Record => {
            let note = async |Data(job): Data<Stamped>| note_start(job.id, job.sent);
            record(builder(url, history).await?.handler(HANDLER, note)).await
        }
        Role::Produce { calls, period } => produce(url, submission, calls, period).await,
    }
}

/// Prints how long it took to submit `jobs`, after those that wait.
pub async fn fill(
    url: &str,
    submission: Submission,
    jobs: u32,
    schedule: Schedule,
    waiting: u32,
) -> Result<()> {
    // A node without the handler runs none of its jobs, but may add them only once it is known.
    builder(url, true).await?.handler(HANDLER, || body(None)).start().await?.shutdown().await;
    let scheduler = builder(url, true).await?.start().await?;
    submit(&scheduler, Submission::Add, "waiting", waiting, Schedule::NextMonth).await?;
    let start = Instant::now();
    submit(&scheduler, submission, "job", jobs, schedule).await?;
    let elapsed = start.elapsed();
    scheduler.shutdown().await;
    say(elapsed.as_secs_f64())
}

pub async fn node(url: &str, history: bool) -> Result<()> {
    let note = async |context: JobContext, Data(job): Data<Payload>| {
        note_start(job.id, context.scheduled_at().timestamp_micros());
    };
    record(builder(url, history).await?.handler(HANDLER, note)).await
}

pub async fn open(url: &str) -> Result<()> {
    let start = Instant::now();
    let _store = Store::open(url).await?;
    say(start.elapsed().as_secs_f64())?;
    signal().await
}

async fn drain(url: &str, history: bool, slow: Option<Slow>) -> Result<()> {
    let mut builder = builder(url, history).await?;
    if let Some(Slow { at_once, .. }) = slow {
        builder = builder.max_concurrent_runs(at_once as usize);
    }
    let _scheduler = builder.handler(HANDLER, move |_: Data<Payload>| body(slow)).start().await?;
    std::future::pending().await
}

async fn record(builder: SchedulerBuilder) -> Result<()> {
    let scheduler = builder.start().await?;
    roles::record(async || _ = scheduler.shutdown().await).await
}

async fn produce(url: &str, submission: Submission, calls: u32, period: Micros) -> Result<()> {
    let scheduler = builder(url, true).await?.start().await?;
    let submit = |data: Stamped| {
        let job = Job::for_handler(format!("call/{}", data.id), HANDLER).data(data);
        let scheduler = scheduler.clone();
        async move {
            match submission {
                Submission::Add => scheduler.add(job.trigger(Trigger::at(Utc::now()))).await?,
                Submission::Enqueue => _ = scheduler.enqueue(job).await?,
            }
            Ok(())
        }
    };
    roles::produce(calls, period, submit).await?;
    scheduler.shutdown().await;
    Ok(())
}

async fn builder(url: &str, history: bool) -> Result<SchedulerBuilder> {
    Ok(Scheduler::builder().store(Store::open(url).await?.keep_history(history)))
}

async fn submit(
    scheduler: &Scheduler,
    submission: Submission,
    prefix: &str,
    jobs: u32,
    schedule: Schedule,
) -> Result<()> {
    let next_month = Utc::now() + TimeDelta::days(30);
    let every_second = Trigger::cron("* * * * * *".parse()?);
    let job = |id: u32| {
        let job = Job::for_handler(format!("{prefix}/{id}"), HANDLER).data(Payload { id });
        let trigger = match schedule {
            Schedule::Due if submission == Submission::Enqueue => return job,
            Schedule::Due => Trigger::at(Utc::now()),
            Schedule::NextMonth => Trigger::at(next_month + TimeDelta::seconds(id.into())),
            Schedule::EverySecond => every_second.clone(),
            Schedule::Rate(period) => Trigger::fixed_rate(clock::duration(period)),
        };
        job.trigger(trigger)
    };
    for ids in chunks(jobs) {
        match submission {
            Submission::Add => scheduler.add_all(ids.map(job)).await?,
            Submission::Enqueue => _ = scheduler.enqueue_all(ids.map(job)).await?,
        }
    }
    Ok(())
}
