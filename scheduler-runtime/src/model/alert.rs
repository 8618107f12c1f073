//! What an `on_failure` handler is told.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Micros, describe_length, to_instant, to_micros};
use serde::{Deserialize, Serialize};

use super::run::{FinishedRun, RunId};

/// The data of an [`on_failure`](crate::Job::on_failure) handler. It prints as a sentence, and its JSON has a field for
/// each of its methods, so it can be posted to a webhook as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    kind: AlertKind,
    job_id: String,
    run_id: Option<RunId>,
    scheduled_at: Option<DateTime<Utc>>,
    #[serde(default)]
    attempts: u32,
    reason: String,
    raised_at: DateTime<Utc>,
}

/// Why an [`Alert`] was raised. It is serialized in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlertKind {
    /// A run has failed, panicked or timed out in its last attempt, or has been given up on.
    Failed,
    /// A job has gone without a success for [longer than expected](crate::Job::expect_success_within).
    Overdue,
}

impl Alert {
    /// `None` unless the run has failed. A step's failure is told as that of its workflow's run.
    pub(crate) fn of_failure(run: &FinishedRun, now: Micros) -> Option<Self> {
        run.outcome.error().filter(|_| !run.info.is_step())?;
        Some(Self {
            kind: AlertKind::Failed,
            job_id: run.info.job_id().into(),
            run_id: Some(run.info.id),
            scheduled_at: Some(run.info.scheduled_at),
            attempts: run.attempts,
            reason: run.outcome.to_string(),
            raised_at: to_instant(now),
        })
    }

    /// `active` is the job's oldest run that is going, if it has one.
    pub(crate) fn of_overdue(
        job: &str,
        within: Duration,
        active: Option<RunId>,
        now: Micros,
    ) -> Self {
        Self {
            kind: AlertKind::Overdue,
            job_id: job.into(),
            run_id: active,
            scheduled_at: None,
            attempts: 0,
            reason: format!("has had no success for {}", describe_length(to_micros(within))),
            raised_at: to_instant(now),
        }
    }

    /// Why it was raised.
    pub fn kind(&self) -> AlertKind {
        self.kind
    }

    /// The job's id, or the one that the run was enqueued with.
    pub fn job_id(&self) -> &str {
        &self.job_id
    }

    /// The run that failed. For an overdue job it is the run that is still going, if one is.
    pub fn run_id(&self) -> Option<RunId> {
        self.run_id
    }

    /// The slot of the run that failed.
    pub fn scheduled_at(&self) -> Option<DateTime<Utc>> {
        self.scheduled_at
    }

    /// How many attempts the run that failed had made.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// What happened, in words that follow the job's id, such as `failed: the disk is full`.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// When the run ended, or the job was found to be overdue.
    pub fn raised_at(&self) -> DateTime<Utc> {
        self.raised_at
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {:?} {}", self.job_id, self.reason)
    }
}
