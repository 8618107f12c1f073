//! This scheduler following a source whose objects are in the process's memory.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bench_common::clock::Micros;
use bench_common::histogram::Histogram;
use bench_protocol::{Payload, say, signal};
use scheduler_runtime::{
    Event, HandledPlan, JobFilter, JobSource, Mode, Scheduler, Source, SourceObject, Store,
};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::lateness::{Lateness, frequent_job, millis, quantiles};
use crate::results::Measure::*;

const SOURCE: &str = "objects";
/// How many objects there are in `notify`.
const NOTIFIED: u32 = 1_000;
/// Lets the node fall idle before each notification.
const PAUSE: Duration = Duration::from_millis(5);

/// Each object's version, by its id.
#[derive(Clone)]
struct Objects(Arc<[AtomicI64]>);

impl Objects {
    fn new(count: u32) -> Self {
        Self((0..count).map(|_| AtomicI64::new(0)).collect())
    }

    /// Each version has another schedule, and none is ever due.
    fn get(&self, id: u32) -> Option<SourceObject> {
        let version = self.0.get(id as usize)?.load(Relaxed);
        let cron = format!("0 {} 0 1 1 * 2099", version % 60);
        Some(SourceObject::new(id, version, Mode::Cron(cron)).data(Payload { id }))
    }

    fn source(&self) -> Source {
        Source::new(SOURCE, self.clone(), || async {}).poll_interval(Duration::from_secs(86_400))
    }
}

impl JobSource for Objects {
    type Error = Infallible;

    /// It yields now and then, as one that reads rows from a database does.
    async fn list(&self) -> Result<Vec<SourceObject>, Infallible> {
        let mut objects = Vec::with_capacity(self.0.len());
        for id in (0..).take(self.0.len()) {
            objects.extend(self.get(id));
            if id % 256 == 255 {
                tokio::task::yield_now().await;
            }
        }
        Ok(objects)
    }

    async fn fetch(&self, id: &str) -> Result<Option<SourceObject>, Infallible> {
        Ok(id.parse().ok().and_then(|id| self.get(id)))
    }

    async fn mark_handled(&self, _: &HandledPlan) -> Result<(), Infallible> {
        Ok(())
    }
}

pub async fn poll(url: &str, count: u32, seconds: u32) -> Result<()> {
    let (objects, span) = (Objects::new(count), Duration::from_secs(seconds.into()));
    let (scheduler, first) = start(url, objects.source(), count).await?;
    let listing = Instant::now();
    let _listed = tokio::spawn(async move { objects.list().await }).await?;
    let listing = millis(listing.elapsed());
    let lateness = Arc::<Lateness>::default();
    scheduler.add(frequent_job(Arc::clone(&lateness))).await?;
    sleep(span).await;

    lateness.is_busy.store(true, Relaxed);
    let (mut polls, polling) = (Vec::new(), Instant::now());
    while polling.elapsed() < span {
        let began = Instant::now();
        scheduler.poll_source(SOURCE).await?;
        polls.push(millis(began.elapsed()));
    }
    scheduler.shutdown().await;

    let poll = bench_common::median(polls).context("no poll was made")?;
    let mut figures = vec![
        (FirstPollMs, millis(first)),
        (PollMs, poll),
        (ListMs, listing),
        (MicrosPerObject, poll * 1e3 / f64::from(count)),
    ];
    figures.extend(lateness.figures());
    say(figures)
}

pub async fn notify(url: &str, count: u32) -> Result<()> {
    let (objects, (sender, mut receiver)) = (Objects::new(NOTIFIED), mpsc::unbounded_channel());
    let ids = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
    let (scheduler, _) = start(url, objects.source().subscribe(ids), NOTIFIED).await?;
    let (mut events, delays) = (scheduler.events(), Box::<Histogram>::default());
    for id in (0..count).map(|number| number % NOTIFIED) {
        sleep(PAUSE).await;
        objects.0[id as usize].fetch_add(1, Relaxed);
        let sent = Instant::now();
        sender.send(id)?;
        let event = timeout(Duration::from_secs(10), events.recv()).await?;
        delays.record(sent.elapsed().as_micros() as Micros);
        match event {
            Some(Event::JobChanged { job_id, .. }) if job_id == format!("{SOURCE}/{id}") => {}
            other => bail!("object {id} was changed, and the next event was {other:?}"),
        }
    }
    scheduler.shutdown().await;
    say(quantiles(&delays, &[(P50Ms, 0.5), (P99Ms, 0.99), (MaxMs, 1.0)]))
}

/// Returns at the parent's signal, with the time from the start until every object had a job.
async fn start(url: &str, source: Source, count: u32) -> Result<(Scheduler, Duration)> {
    let mut builder = Scheduler::builder().source(source);
    if !url.is_empty() {
        builder = builder.store(Store::open(url).await?);
    }
    let (mut events, mut added) = (builder.events(), 0);
    let (scheduler, began) = (builder.start().await?, Instant::now());
    // `poll_source` would wait for a second poll as well.
    while added < u64::from(count) {
        added += match events.recv().await {
            Some(Event::JobChanged { .. }) => 1,
            Some(Event::Lagged { missed, .. }) => missed,
            other => bail!("the first poll brought {other:?}"),
        };
    }
    let first = began.elapsed();
    let jobs = scheduler.count_jobs(JobFilter::new()).await?;
    ensure!(jobs == count as usize, "{count} objects came to {jobs} jobs");
    say(())?;
    signal().await?;
    Ok((scheduler, first))
}
