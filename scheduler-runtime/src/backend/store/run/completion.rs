//! A run's success as part of its handler's own transaction.
//!
//! That transaction writes the success into the run's row, under its fence, and takes no other lock. The run
//! is then ended as any other is: by its node's report or, should the node be lost, by its recovery. Both
//! look for the success under the row's lock before they decide anything else.

use std::sync::Arc;

use scheduler_core::internal::{Micros, Payload, present};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Results;
use super::lifecycle::Ended;
use crate::model::outcome::Outcome;
use crate::model::plan::{Listing, StepResults};
use crate::state::progress::Waits;

/// The JSON in a run's `completion`. It is a file format: a field is never renamed or given another meaning.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredCompletion {
    started: Micros,
    ended: Micros,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    output: Option<Arc<Value>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    saved: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chosen: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listing: Option<Listing>,
}

impl StoredCompletion {
    pub fn new(started: Micros, ended: Micros, Results { output, saved, step }: Results) -> Self {
        Self { started, ended, output, saved, chosen: step.chosen, listing: step.listing }
    }

    /// One that can't be read is a success all the same, at `now`.
    pub fn read(json: &str, now: Micros) -> Ended {
        let blank = |_| Self::new(now, now, Results::default());
        let Self { started, ended, output, saved, chosen, listing } =
            serde_json::from_str(json).unwrap_or_else(blank);
        Ended {
            outcome: Outcome::Succeeded,
            was_attempted: true,
            is_last: true,
            waits: Waits::default(),
            started,
            ended,
            results: Results { output, saved, step: StepResults { chosen, listing } },
        }
    }
}
