//! An outcome as it is stored: in two columns of the history, and as JSON in a job's progress.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::model::outcome::{CancelReason, Failure, Outcome, SkipReason};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredOutcome {
    pub(super) kind: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) detail: Option<String>,
}

const CANCEL_REASONS: [(&str, CancelReason); 4] = [
    ("shutdown", CancelReason::Shutdown),
    ("timeout", CancelReason::Timeout),
    ("requested", CancelReason::Requested),
    ("lease_lost", CancelReason::LeaseLost),
];

const SKIP_REASONS: [(&str, SkipReason); 9] = [
    ("overlap", SkipReason::Overlap),
    ("superseded", SkipReason::Superseded),
    ("paused", SkipReason::Paused),
    ("removed", SkipReason::Removed),
    ("max_runs", SkipReason::MaxRuns),
    ("shutdown", SkipReason::Shutdown),
    ("earlier_step_failed", SkipReason::EarlierStepFailed),
    ("branch_not_taken", SkipReason::BranchNotTaken),
    ("workflow_stopped", SkipReason::WorkflowStopped),
];

fn name_of<T: PartialEq>(reasons: &[(&'static str, T)], reason: &T) -> Option<&'static str> {
    reasons.iter().find(|(_, other)| other == reason).map(|(word, _)| *word)
}

fn reason_for<T: Clone>(reasons: &[(&str, T)], word: &str) -> Option<T> {
    reasons.iter().find(|(other, _)| *other == word).map(|(_, reason)| reason.clone())
}

impl From<&Outcome> for StoredOutcome {
    fn from(outcome: &Outcome) -> Self {
        let (kind, detail) = match outcome {
            Outcome::Succeeded => ("succeeded", None),
            Outcome::Failed(failure) => ("failed", Some(failure.message())),
            Outcome::Panicked(failure) => ("panicked", Some(failure.message())),
            Outcome::TimedOut => ("timed_out", None),
            Outcome::Cancelled(reason) => ("cancelled", name_of(&CANCEL_REASONS, reason)),
            Outcome::Skipped(SkipReason::Vetoed(reason)) => ("vetoed", Some(&**reason)),
            Outcome::Skipped(reason) => ("skipped", name_of(&SKIP_REASONS, reason)),
        };
        Self { kind: SmolStr::new_static(kind), detail: detail.map(str::to_owned) }
    }
}

/// An outcome that this release doesn't know reads as a failure that says so.
impl From<StoredOutcome> for Outcome {
    fn from(StoredOutcome { kind, detail }: StoredOutcome) -> Self {
        let detail = detail.unwrap_or_default();
        let known = match kind.as_str() {
            "succeeded" => Some(Self::Succeeded),
            "failed" => Some(Self::failed(&detail)),
            "panicked" => Some(Self::Panicked(Failure::new(detail.clone()))),
            "timed_out" => Some(Self::TimedOut),
            "cancelled" => reason_for(&CANCEL_REASONS, &detail).map(Self::Cancelled),
            "vetoed" => Some(Self::vetoed(&detail)),
            "skipped" => reason_for(&SKIP_REASONS, &detail).map(Self::Skipped),
            _ => None,
        };
        known.unwrap_or_else(|| Self::failed(format!("unknown outcome {kind:?}, {detail:?}")))
    }
}
