//! A scheduler on a simulated clock, with jobs that note when they start.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
pub use macro_rules_attribute::apply;
use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{
    Clock, Event, Events, Job, JobContext, JobInfo, Outcome, Scheduler, SchedulerBuilder,
    SkipReason, State, Store, Trigger,
};
use tempfile::TempDir;
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) use crate::place::{everywhere, is_stored, on_stores};
use crate::place::{execute, open_store};

/// A Monday.
pub const MIDNIGHT: &str = "2027-01-04T00:00:00Z";

pub fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

/// The wall time this many seconds after `MIDNIGHT`.
pub fn wall(seconds: f64) -> DateTime<Utc> {
    time(MIDNIGHT) + secs(seconds)
}

pub fn secs(seconds: f64) -> Duration {
    Duration::from_millis((seconds * 1000.0).round() as u64)
}

pub fn cron(expression: &str) -> Trigger {
    Trigger::cron(expression.parse().unwrap())
}

pub fn rate(seconds: f64) -> Trigger {
    Trigger::fixed_rate(secs(seconds))
}

pub fn delay(seconds: f64) -> Trigger {
    Trigger::fixed_delay(secs(seconds))
}

pub fn once(seconds: f64) -> Trigger {
    Trigger::after(secs(seconds))
}

/// A job whose runs last this many seconds, and take no notice of cancellation.
pub fn lasting(id: &str, seconds: f64) -> Job {
    Job::new(id, move |ctx: JobContext, State(log): State<Log>| {
        log.note(&ctx);
        async move {
            if seconds > 0.0 {
                sleep(secs(seconds)).await;
            }
        }
    })
}

/// For where the two differ by design, and for a long test, as a stored firing takes far longer.
pub fn in_memory_or_stored<T>(in_memory: T, stored: T) -> T {
    if is_stored() { stored } else { in_memory }
}

#[derive(Clone, Debug)]
pub struct Start {
    pub job: String,
    pub elapsed: Duration,
    pub wall: DateTime<Utc>,
    pub slot: DateTime<Utc>,
}

#[derive(Clone)]
pub struct Log {
    origin: Instant,
    starts: Arc<Mutex<Vec<Start>>>,
}

impl Log {
    /// Notes a start, and returns how many of the same job came before it. A step goes by its
    /// own name.
    pub fn note(&self, ctx: &JobContext) -> usize {
        let job = ctx.step().unwrap_or(ctx.job_id());
        let mut starts = self.starts.lock().unwrap();
        let earlier = starts.iter().filter(|start| start.job == job).count();
        starts.push(Start {
            job: job.into(),
            elapsed: self.origin.elapsed(),
            wall: ctx.now(),
            slot: ctx.scheduled_at(),
        });
        earlier
    }

    pub fn all(&self) -> Vec<Start> {
        self.starts.lock().unwrap().clone()
    }
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub clock: Clock,
    pub log: Log,
    pub store: Option<Store>,
    events: Mutex<Events>,
    directory: Option<Arc<TempDir>>,
}

impl std::ops::Deref for Rig {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(MIDNIGHT, |builder| builder).await
    }

    pub async fn declaring(job: Job) -> Self {
        Self::with(MIDNIGHT, |builder| builder.job(job)).await
    }

    pub async fn with(
        start: &str,
        set_up: impl FnOnce(SchedulerBuilder) -> SchedulerBuilder,
    ) -> Self {
        let clock = Clock::simulated(time(start));
        let log = Log { origin: Instant::now(), starts: Arc::default() };
        let (store, directory) = open_store(&clock).await.unzip();
        Self::start(clock, log, store, directory.map(Arc::new), set_up).await
    }

    /// Another scheduler with the same clock and log, on what `adjust` makes of the same store.
    pub async fn another(
        &self,
        adjust: impl FnOnce(Store) -> Store,
        set_up: impl FnOnce(SchedulerBuilder) -> SchedulerBuilder,
    ) -> Self {
        let store = self.store.clone().map(adjust);
        Self::start(self.clock.clone(), self.log.clone(), store, self.directory.clone(), set_up)
            .await
    }

    async fn start(
        clock: Clock,
        log: Log,
        store: Option<Store>,
        directory: Option<Arc<TempDir>>,
        set_up: impl FnOnce(SchedulerBuilder) -> SchedulerBuilder,
    ) -> Self {
        let builder =
            set_up(Scheduler::builder().no_discovery().clock(clock.clone()).state(log.clone()));
        let builder = store.iter().cloned().fold(builder, SchedulerBuilder::store);
        let events = Mutex::new(builder.events());
        Self { scheduler: builder.start().await.unwrap(), clock, log, store, events, directory }
    }

    /// Changes the store behind the scheduler's back, and returns how many rows that was.
    pub async fn tamper(&self, sql: String) -> u64 {
        execute(self.directory.as_ref().unwrap(), sql).await
    }

    /// Stops without a word of its runs reaching the store, so that their leases stay.
    pub async fn crash(&self) {
        let own = self.directory.as_ref().unwrap().path().display();
        let rename = async |from, to| {
            for table in ["scheduler_lanes", "scheduler_jobs", "scheduler_queue", "scheduler_nodes"]
            {
                let set = format!("SET namespace = '{own}{to}' WHERE namespace = '{own}{from}'");
                self.tamper(format!("UPDATE {table} {set}")).await;
            }
        };
        rename("", "/hidden").await;
        self.shutdown().await;
        rename("/hidden", "").await;
    }

    /// Makes the last heartbeats of its store's nodes too old, however long their leases last.
    pub async fn expire_heartbeats(&self) {
        let own = self.directory.as_ref().unwrap().path().display();
        self.tamper(format!("UPDATE scheduler_nodes SET expires_at = expires_at - 60000000 WHERE namespace = '{own}'")).await;
    }

    pub fn lasting(&self, id: &str, seconds: f64) -> Job {
        lasting(id, seconds)
    }

    pub fn quick(&self, id: &str) -> Job {
        self.lasting(id, 0.0)
    }

    /// A job whose body is told how many of its attempts came before.
    pub fn doing<Fut>(
        &self,
        id: &str,
        body: impl Fn(JobContext, usize) -> Fut + Send + Sync + 'static,
    ) -> Job
    where
        Fut: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let log = self.log.clone();
        Job::new(id, move |ctx: JobContext| {
            let earlier = log.note(&ctx);
            body(ctx, earlier)
        })
    }

    pub async fn put(&self, job: Job) {
        self.add(job).await.unwrap();
    }

    /// Lets time pass until this many seconds after the start.
    pub async fn until(&self, seconds: f64) {
        sleep_until(self.log.origin + secs(seconds)).await;
    }

    pub fn elapsed(&self) -> f64 {
        self.log.origin.elapsed().as_millis() as f64 / 1000.0
    }

    fn of<T>(&self, id: &str, part: impl Fn(&Start) -> T) -> Vec<T> {
        self.log.all().iter().filter(|start| start.job == id).map(part).collect()
    }

    /// Seconds on the monotonic clock.
    pub fn starts(&self, id: &str) -> Vec<f64> {
        self.of(id, |start| start.elapsed.as_millis() as f64 / 1000.0)
    }

    /// Seconds after `MIDNIGHT`.
    pub fn slots(&self, id: &str) -> Vec<f64> {
        self.of(id, |start| (start.slot - time(MIDNIGHT)).as_seconds_f64())
    }

    /// What a clock in `zone` showed at each start.
    pub fn local_starts(&self, id: &str, zone: &str, format: &str) -> Vec<String> {
        let zone: scheduler_runtime::Zone = zone.parse().unwrap();
        self.of(id, |start| zone.local_time(start.wall).format(format).to_string())
    }

    pub async fn info(&self, id: &str) -> JobInfo {
        self.job(id).await.unwrap().unwrap()
    }

    /// The events since the last call of this or one of the two below.
    pub fn drain(&self) -> Vec<Event> {
        let mut events = self.events.lock().unwrap();
        std::iter::from_fn(|| tokio::task::coop::unconstrained(events.recv()).now_or_never()?)
            .collect()
    }

    /// How each run ended, skipped ones included.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |event| match event {
            Event::Finished(run) => Some(run.outcome().clone()),
            Event::Skipped { reason, .. } => Some(Outcome::Skipped(reason)),
            _ => None,
        };
        self.drain().into_iter().filter_map(outcome).collect()
    }

    /// Each skipped slot, in seconds after `MIDNIGHT`, and why.
    pub fn skips(&self) -> Vec<(f64, SkipReason)> {
        let skip = |event| match event {
            Event::Skipped { run, reason, .. } => {
                Some(((run.scheduled_at() - time(MIDNIGHT)).as_seconds_f64(), reason))
            }
            _ => None,
        };
        self.drain().into_iter().filter_map(skip).collect()
    }
}
