//! A scheduler in virtual time, and a record of the runs that it starts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::serde_json::Value;
use scheduler_runtime::{Clock, Event, FinishedRun, JobInfo, Scheduler, SchedulerBuilder};

/// A Friday.
const START: &str = "2027-01-08T00:00:00Z";

pub const HOUR: u64 = 3600;
pub const DAY: u64 = 24 * HOUR;

pub fn instant(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

pub async fn sleep(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Discovers `module`, with `config` in place of the environment.
pub fn builder(module: &str, config: &'static [(&str, &str)]) -> SchedulerBuilder {
    Scheduler::builder().discover_in(module).config(|wanted| {
        config.iter().find(|(key, _)| *key == wanted).map(|(_, value)| (*value).to_owned())
    })
}

/// The lines of the error from `start()`, one for each problem.
pub async fn problems(builder: SchedulerBuilder) -> Vec<String> {
    let error = builder.clock(Clock::simulated(instant(START))).start().await.unwrap_err();
    error.to_string().split("\n  - ").skip(1).map(str::to_owned).collect()
}

struct Start {
    job: String,
    trigger: String,
    at: DateTime<Utc>,
}

pub struct Running {
    pub scheduler: Scheduler,
    pub clock: Clock,
    starts: Arc<Mutex<Vec<Start>>>,
}

impl Running {
    pub async fn module(module: &str) -> Self {
        Self::start(builder(module, &[])).await
    }

    pub async fn start(builder: SchedulerBuilder) -> Self {
        let clock = Clock::simulated(instant(START));
        let starts = Arc::<Mutex<Vec<_>>>::default();
        let (mut events, listener_clock, record) =
            (builder.events(), clock.clone(), starts.clone());
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                if let Event::Started { run, .. } = event {
                    record.lock().unwrap().push(Start {
                        job: run.job_id().to_owned(),
                        trigger: run.trigger_id().unwrap_or_default().to_owned(),
                        at: listener_clock.now(),
                    });
                }
            }
        });
        let scheduler = builder.clock(clock.clone()).start().await.unwrap();
        Self { scheduler, clock, starts }
    }

    /// Lets `seconds` pass, and what is due at the last of them start.
    pub async fn pass(self, seconds: u64) -> Self {
        tokio::time::sleep(Duration::from_secs(seconds) + Duration::from_millis(1)).await;
        self
    }

    fn each_start<T>(&self, job: &str, read: impl Fn(&Start) -> T) -> Vec<T> {
        self.starts.lock().unwrap().iter().filter(|start| start.job == job).map(read).collect()
    }

    /// When the job's runs started, counted from the scheduler's start.
    pub fn offsets(&self, job: &str) -> Vec<Duration> {
        self.each_start(job, |start| (start.at - instant(START)).to_std().unwrap())
    }

    /// The same, for runs that start on whole seconds.
    pub fn seconds(&self, job: &str) -> Vec<u64> {
        let offsets = self.offsets(job);
        assert!(offsets.iter().all(|offset| offset.subsec_nanos() == 0), "{job}: {offsets:?}");
        offsets.iter().map(Duration::as_secs).collect()
    }

    /// The trigger of each of the job's runs.
    pub fn triggers(&self, job: &str) -> Vec<String> {
        self.each_start(job, |start| start.trigger.clone())
    }

    pub async fn info(&self, job: &str) -> JobInfo {
        self.scheduler.job(job).await.unwrap().unwrap()
    }

    pub async fn run(&self, job: &str) -> FinishedRun {
        self.scheduler.run_now(job).await.unwrap().await
    }

    /// Runs the job now, and returns what it gave to `set_output`.
    pub async fn output(&self, job: &str) -> Value {
        let run = self.run(job).await;
        assert!(run.outcome().is_success(), "{job} {}", run.outcome());
        run.output().unwrap().clone()
    }
}

/// State in which jobs leave notes.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn add(&self, note: impl Into<String>) {
        self.0.lock().unwrap().push(note.into());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
