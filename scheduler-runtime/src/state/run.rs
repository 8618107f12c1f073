//! What a run is: which job, trigger and slot it is for, and how it ended.

use scheduler_core::internal::Payload;
use std::sync::Arc;

use scheduler_core::internal::{Arrival, Micros, Now, Slot, to_duration, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::job::{FIRST_TRIGGER_ID, TriggerKey};
use crate::model::metadata::Metadata;
use crate::model::outcome::Outcome;
use crate::model::plan::StepRole;
use crate::model::run::{FinishedRun, Parent, RunId, RunInfo};

/// Why a run is wanted, and for when.
#[derive(Clone, Copy)]
pub(crate) struct Firing {
    pub(crate) number: u64,
    pub slot: Slot,
    pub(crate) arrival: Arrival,
    pub(crate) trigger: Option<TriggerKey>,
    /// Its trigger finds its next slot when this run ends.
    pub(crate) is_awaited: bool,
    /// It was asked for while the job was paused, so that pause doesn't hold it.
    pub(crate) defies_pause: bool,
    /// It retries a run that has ended, and has that run's number and slot.
    pub(crate) is_retry: bool,
}

/// What a run takes from its request, or from a trigger that has an id or data. A run without
/// details comes from a trigger that is first in its job and has no id of its own.
#[derive(Clone, Default)]
pub(crate) struct RunDetails {
    /// Absent for a manual run. A retry or a backfill has that of its slot.
    pub trigger_id: Option<SmolStr>,
    pub data: Option<Payload>,
    /// Present if a workflow's step has asked for it.
    pub parent: Option<Arc<Parent>>,
    /// That workflow's, which counts before its own job's.
    pub metadata: Metadata,
}

/// A run that hasn't started.
pub(crate) struct QueuedRun<Reply> {
    pub firing: Firing,
    pub details: Option<Box<RunDetails>>,
    pub reply: Reply,
}

/// How a run that had started has ended.
pub(crate) struct RunEnd {
    pub outcome: Outcome,
    /// How its latest attempt to fail ended.
    pub failure: Option<Outcome>,
    pub attempts: u32,
    pub started: Micros,
    pub duration: Micros,
    /// The data that it saved, unless its job has been given other data since.
    pub saved: Option<Payload>,
    /// Its job was removed. Any job that now has the same id is another.
    pub is_orphaned: bool,
}

/// As much of a job as it takes to name its runs.
#[derive(Clone, Copy)]
pub(crate) struct JobRef<'a> {
    pub id: &'a SmolStr,
    pub key: u64,
    pub role: Option<&'a StepRole>,
}

impl Firing {
    pub(crate) fn manual(number: u64, now: Micros) -> Self {
        let slot = Slot { scheduled: now, due: now };
        Self {
            number,
            slot,
            arrival: Arrival::Manual,
            trigger: None,
            is_awaited: false,
            defies_pause: false,
            is_retry: false,
        }
    }

    /// A manual run that is due now, and is for the same slot as `run`.
    pub(crate) fn within(run: &RunInfo, number: u64, now: Now) -> Self {
        let slot = Slot { scheduled: run.scheduled_at.timestamp_micros(), due: now.wall };
        Self { slot, ..Self::manual(number, now.wall) }
    }

    pub(crate) fn is_recurring(&self) -> bool {
        matches!(self.arrival, Arrival::Recurring(_))
    }

    pub(crate) fn is_backfill(&self) -> bool {
        self.arrival == Arrival::Backfill
    }

    /// Whether a caller has asked for it, and may be waiting for its end.
    #[cfg(feature = "_store")]
    pub(crate) fn is_requested(&self) -> bool {
        matches!(self.arrival, Arrival::Manual | Arrival::Backfill)
    }

    /// Pausing drops a recurring run that has made no attempt, because its trigger will fire again.
    /// Any other run waits for the resume.
    pub(crate) fn is_dropped_by_pause(&self, is_first_attempt: bool) -> bool {
        is_first_attempt && self.is_recurring()
    }
}

impl RunDetails {
    /// The metadata of a run whose job has `base`.
    pub fn metadata_over(details: Option<&Self>, base: &Metadata) -> Metadata {
        details.map_or_else(|| base.clone(), |details| details.metadata.over(base))
    }

    /// The data that a manual run was asked for with.
    pub fn requested_data(details: Option<&Self>) -> Option<Payload> {
        details.filter(|own| own.trigger_id.is_none())?.data.clone()
    }

    pub fn trigger_id(details: Option<&Self>) -> Option<&str> {
        details.map_or(Some(FIRST_TRIGGER_ID), |details| details.trigger_id.as_deref())
    }
}

impl JobRef<'_> {
    pub fn run_info(self, number: u64, scheduled: Micros, details: Option<&RunDetails>) -> RunInfo {
        let own = || RunInfo {
            id: RunId { job: self.key, number },
            job_id: self.id.clone(),
            trigger_id: RunDetails::trigger_id(details).map(SmolStr::new),
            scheduled_at: to_instant(scheduled),
            parent: details.and_then(|details| details.parent.clone()),
        };
        self.role.map_or_else(own, |role| role.info.clone())
    }

    pub fn info_of(self, firing: &Firing, details: Option<&RunDetails>) -> RunInfo {
        self.run_info(firing.number, firing.slot.scheduled, details)
    }
}

impl RunEnd {
    /// The end as users see it.
    pub fn finished(
        &self,
        info: RunInfo,
        firing: &Firing,
        output: Option<Arc<Value>>,
        is_workflow: bool,
    ) -> FinishedRun {
        let run = FinishedRun {
            info,
            outcome: self.outcome.clone(),
            started_at: Some(to_instant(self.started)),
            duration: to_duration(self.duration),
            lateness: to_duration(self.started - firing.slot.due),
            attempts: self.attempts,
            output,
            earlier_error: None,
            is_workflow,
        };
        run.after(self.failure.as_ref())
    }
}
