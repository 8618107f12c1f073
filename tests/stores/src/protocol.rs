//! What the tests and the `node` program say to each other, as JSON: a [`Setup`] in its argument,
//! [`Order`]s on its input and [`Entry`]s on its output.

#![allow(missing_docs, reason = "most fields mirror the setting or accessor of the same name")]

use std::time::Duration;

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::serde_json::Value;
use scheduler_runtime::{CancelReason, FinishedRun, Outcome, RunInfo};
use serde::{Deserialize, Serialize};

pub type Time = DateTime<Utc>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// Tells this process from the others in the log.
    pub label: String,
    pub node_name: String,
    pub url: String,
    pub namespace: String,
    pub lease: Duration,
    pub max_concurrent_runs: Option<usize>,
    /// Its runs don't succeed until it gets [`Order::Release`].
    pub holds_runs: bool,
    /// Without them it can manage jobs, but runs only those that it declares.
    pub has_handlers: bool,
    pub declares: Vec<Plan>,
}

/// A job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub id: String,
    pub triggers: Vec<When>,
    pub work: Work,
    pub retries: u32,
    pub backoff: Option<Duration>,
    pub abandons: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum When {
    At(Time),
    Rate(Duration),
    Cron { expression: String, max_runs: Option<u32> },
}

/// A job's data, which says what its runs do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub manner: Manner,
    pub length: Duration,
    /// How many attempts fail before one succeeds.
    pub failures: u32,
    /// Goes into the log, to show which data a run got.
    pub note: String,
    /// Is saved as the note of later runs.
    pub next_note: Option<String>,
}

/// How a run takes being cancelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    /// It returns the cancellation as its error.
    #[default]
    Polite,
    /// It goes on until it is dropped.
    Deaf,
    /// It has a thread, so it goes on to its end and reports success.
    Blocking,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Add(Vec<Plan>),
    Pause(String),
    Resume(String),
    /// Is answered when the run has ended.
    RunNow(String),
    Cancel(String),
    Describe(String),
    IsReachable,
    Release,
}

/// The answer to [`Order::Describe`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub state: String,
    pub next_time: Option<Time>,
    pub failed: u64,
    pub retries: u64,
}

/// One line of a node's log. All nodes read the same clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub node: String,
    pub at: Time,
    pub fact: Fact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fact {
    Ready,
    /// Orders are numbered from 1.
    Answer(usize, Result<Value, String>),
    /// `add_all` has returned `Ok` for this job.
    Added(String),
    /// The handler was called.
    Start {
        run: Run,
        fence: u64,
        attempt: u32,
        note: String,
    },
    /// The handler returned, or was dropped.
    End {
        fence: u64,
        ending: Ending,
    },
    /// The scheduler's event.
    Retrying(Run, Verdict),
    /// The scheduler's event.
    Finished(Run, Verdict),
    /// A line of its standard error.
    Remark(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub slot: Slot,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub job: String,
    pub trigger: Option<String>,
    pub time: Time,
}

/// How a handler saw itself end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    Failed,
    Cancelled(Verdict),
    Dropped,
}

/// An outcome. A handler signs its result with its fence, so that whose result the store took is
/// known without trusting the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded { fence: u64 },
    Failed { fence: u64 },
    GivenUp,
    LeaseLost,
    CancelledOnRequest,
    CancelledByShutdown,
    Skipped,
    Other(String),
}

impl Run {
    pub fn of(info: &RunInfo) -> Self {
        let (job, trigger) = (info.job_id().into(), info.trigger_id().map(Into::into));
        Self {
            id: info.run_id().to_string(),
            slot: Slot { job, trigger, time: info.scheduled_at() },
        }
    }
}

impl Verdict {
    pub fn of_run(run: &FinishedRun) -> Self {
        match run.output().and_then(Value::as_u64) {
            Some(fence) if run.outcome().is_success() => Self::Succeeded { fence },
            _ => Self::of(run.outcome()),
        }
    }

    pub fn of(outcome: &Outcome) -> Self {
        let error = outcome.error().unwrap_or_default();
        match (outcome, error.parse()) {
            (Outcome::Failed(_), Ok(fence)) => Self::Failed { fence },
            (Outcome::Failed(_), _) if error.starts_with("given up") => Self::GivenUp,
            (Outcome::Cancelled(CancelReason::LeaseLost), _) => Self::LeaseLost,
            (Outcome::Cancelled(CancelReason::Requested), _) => Self::CancelledOnRequest,
            (Outcome::Cancelled(CancelReason::Shutdown), _) => Self::CancelledByShutdown,
            (Outcome::Skipped(_), _) => Self::Skipped,
            _ => Self::Other(outcome.to_string()),
        }
    }

    /// The fence of the handler whose result this is.
    pub fn signature(&self) -> Option<u64> {
        match self {
            Self::Succeeded { fence } | Self::Failed { fence } => Some(*fence),
            _ => None,
        }
    }
}

impl Plan {
    pub fn new(id: impl Into<String>, when: When) -> Self {
        Self { id: id.into(), triggers: vec![when], ..Self::default() }
    }

    /// A one-shot that is due at once.
    pub fn now(id: impl Into<String>) -> Self {
        Self::new(id, When::At(Utc::now()))
    }

    pub fn lasting(self, length: Duration) -> Self {
        Self { work: Work { length, ..self.work }, ..self }
    }

    pub fn manner(self, manner: Manner) -> Self {
        Self { work: Work { manner, ..self.work }, ..self }
    }

    pub fn note(self, note: &str) -> Self {
        Self { work: Work { note: note.into(), ..self.work }, ..self }
    }

    /// Each run fails so many times, and has just enough retries.
    pub fn failing(self, failures: u32, backoff: Duration) -> Self {
        let work = Work { failures, ..self.work };
        Self { work, retries: failures, backoff: Some(backoff), ..self }
    }
}
