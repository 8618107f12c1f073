//! The JSON in a job's row. It is a file format: a field is never renamed or given another meaning.

use scheduler_core::internal::Payload;

use scheduler_core::Overlap;
use scheduler_core::internal::{
    Arrival, Micros, Slot, StoredCursor, StoredPolicy, StoredTrigger, is_default, present,
    to_duration, to_instant, to_micros,
};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::sql::outcome::StoredOutcome;
use super::workflow::format::{StoredRole, StoredStep};
use crate::model::info::{FailureCounts, JobStats};
use crate::model::node::NodeId;
use crate::model::outcome::Outcome;
use crate::state::binding::{Binding, Kept, PlanRun, Sequence};
use crate::state::job::TriggerKey;
use crate::state::run::{Firing, RunDetails};

#[derive(Serialize, Deserialize)]
pub(super) struct Definition {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<SmolStr>,
    /// It runs only on the nodes that hold it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: StoredPolicy,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub data: Option<Payload>,
    pub triggers: Vec<StoredTrigger>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<StoredObject>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StoredStep>,
    /// It is a workflow whose steps are wrapped in middleware of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_middleware: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StoredRole>,
}

/// The source's object that the job is made from.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredObject {
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<SmolStr>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub serial: u64,
    /// One for each trigger, in order, with its key.
    pub cursors: Vec<(u32, StoredCursor)>,
    /// A node that lacked the job's schedules has left its cursors to be moved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmoved: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed_serial: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The pause of its group or of the scheduler has been applied to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_pause: bool,
    /// The hashes of the declarations that it has had, ending with the one that it has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declarations: Vec<i64>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub saved: Option<Payload>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<StoredFiring>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "going")]
    pub active: Vec<(StoredFiring, StoredAttempt)>,
    #[serde(default, skip_serializing_if = "StoredStats::is_empty")]
    pub stats: StoredStats,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "tie")]
    pub binding: Option<StoredBinding>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredBinding {
    version: i64,
    #[serde(rename = "recipe")]
    template_hash: i64,
    #[serde(rename = "stamp")]
    sequence: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    gone: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    unlisted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<StoredPlanRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<StoredKept>,
}

#[derive(Serialize, Deserialize)]
struct StoredKept {
    version: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    paused: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    saved: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<(StoredTrigger, StoredCursor)>,
}

#[derive(Serialize, Deserialize)]
struct StoredPlanRun {
    number: u64,
    scheduled: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<StoredOutcome>,
    #[serde(default, skip_serializing_if = "is_default")]
    marked: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredFiring {
    number: u64,
    cause: Cause,
    scheduled: Micros,
    #[serde(default, skip_serializing_if = "is_default")]
    jitter: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger_id: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    awaited: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    defies_pause: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    retry: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Payload>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Recurring,
    OneShot,
    CatchUp,
    Manual,
}

/// How far a run that has started has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StoredAttempt {
    pub started: Micros,
    /// The attempt that is running, or that comes next.
    pub attempt: u32,
    /// When its lease runs out or, with no lease, when it may go on.
    pub until: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<StoredLease>,
    /// The node that had its last lease, while it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_node: Option<SmolStr>,
    /// How its latest attempt to fail ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "setback")]
    pub failure: Option<StoredOutcome>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub crashes: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelling: bool,
    /// Its job was removed. Any job that now has the same id is another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// The job's data was replaced during this attempt, and is newer than any that it saves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: bool,
    /// It has a row among the workflows' runs.
    #[serde(default, rename = "workflow", skip_serializing_if = "is_default")]
    pub is_workflow: bool,
    /// Its steps are under way. It has no lease, and `until` means nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "conducting")]
    pub is_orchestrating: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredLease {
    pub fence: u64,
    pub node_id: NodeId,
    pub node: SmolStr,
    /// Its node has shut down without being able to stop it, so its expiry is no crash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandoned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredStats {
    #[serde(skip_serializing_if = "is_default")]
    succeeded: u64,
    #[serde(skip_serializing_if = "is_default")]
    failed: u64,
    #[serde(skip_serializing_if = "is_default")]
    panicked: u64,
    #[serde(skip_serializing_if = "is_default")]
    timed_out: u64,
    #[serde(skip_serializing_if = "is_default")]
    cancelled: u64,
    #[serde(skip_serializing_if = "is_default")]
    skipped: u64,
    #[serde(skip_serializing_if = "is_default")]
    misfired: u64,
    #[serde(skip_serializing_if = "is_default")]
    retries: u64,
    /// The start and the duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_run: Option<(Micros, Micros)>,
    /// Left out if the last run succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_outcome: Option<StoredOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<StoredOutcome>,
    /// It is failing, though its last run was cancelled.
    #[serde(skip_serializing_if = "is_default")]
    still_failing: bool,
    #[serde(skip_serializing_if = "is_default")]
    total_duration: Micros,
    #[serde(skip_serializing_if = "is_default")]
    max_duration: Micros,
}

impl StoredFiring {
    pub fn new(firing: &Firing, details: Option<&RunDetails>) -> Self {
        Self {
            number: firing.number,
            cause: match firing.arrival {
                Arrival::Recurring(_) => Cause::Recurring,
                Arrival::OneShot => Cause::OneShot,
                Arrival::CatchUp => Cause::CatchUp,
                Arrival::Manual => Cause::Manual,
            },
            scheduled: firing.slot.scheduled,
            jitter: firing.slot.due - firing.slot.scheduled,
            trigger: firing.trigger.map(|key| key.0),
            trigger_id: details.and_then(|details| details.trigger_id.clone()),
            awaited: firing.is_awaited,
            defies_pause: firing.defies_pause,
            retry: firing.is_retry,
            data: details.and_then(|details| details.data.clone()),
        }
    }

    pub fn read(self) -> (Firing, Option<Box<RunDetails>>) {
        let firing = Firing {
            number: self.number,
            slot: Slot {
                scheduled: self.scheduled,
                due: self.scheduled.saturating_add(self.jitter),
            },
            arrival: match self.cause {
                // A trigger's default for overlap matters only as its slot arrives.
                Cause::Recurring => Arrival::Recurring(Overlap::Queue),
                Cause::OneShot => Arrival::OneShot,
                Cause::CatchUp => Arrival::CatchUp,
                Cause::Manual => Arrival::Manual,
            },
            trigger: self.trigger.map(TriggerKey),
            is_awaited: self.awaited,
            defies_pause: self.defies_pause,
            is_retry: self.retry,
        };
        let has_details = self.trigger_id.is_some() || firing.arrival == Arrival::Manual;
        let details = || RunDetails { trigger_id: self.trigger_id, data: self.data };
        (firing, has_details.then(|| Box::new(details())))
    }
}

impl From<&Binding> for StoredBinding {
    fn from(binding: &Binding) -> Self {
        let plan = binding.plan.as_ref().map(|plan| StoredPlanRun {
            number: plan.number,
            scheduled: plan.scheduled,
            outcome: plan.outcome.as_ref().map(Into::into),
            marked: plan.is_marked,
        });
        Self {
            version: binding.version,
            template_hash: binding.template_hash,
            sequence: binding.sequence.0,
            gone: binding.is_gone,
            unlisted: binding.is_unlisted,
            plan,
            kept: binding.kept.as_ref().map(|kept| StoredKept {
                version: kept.version,
                paused: kept.is_paused,
                saved: kept.saved.clone(),
                progress: kept
                    .progress
                    .as_ref()
                    .map(|(own, cursor)| (own.into(), (*cursor).into())),
            }),
        }
    }
}

impl From<StoredBinding> for Binding {
    fn from(
        StoredBinding { version, template_hash, sequence, gone, unlisted, plan, kept }: StoredBinding,
    ) -> Self {
        let plan = plan.map(|StoredPlanRun { number, scheduled, outcome, marked }| PlanRun {
            number,
            scheduled,
            outcome: outcome.map(Into::into),
            is_marked: marked,
        });
        let kept = kept.map(|StoredKept { version, paused, saved, progress }| {
            let progress =
                progress.and_then(|(own, cursor)| own.read(&[]).ok().zip(cursor.try_into().ok()));
            Box::new(Kept { version, is_paused: paused, saved, progress })
        });
        Self {
            version,
            template_hash,
            sequence: Sequence(sequence),
            is_gone: gone,
            is_unlisted: unlisted,
            plan,
            kept,
        }
    }
}

impl StoredStats {
    fn is_empty(&self) -> bool {
        self.last_run.is_none() && self.skipped == 0 && self.misfired == 0
    }
}

fn has_error(outcome: Option<&Outcome>) -> bool {
    outcome.and_then(Outcome::error).is_some()
}

impl From<JobStats> for StoredStats {
    fn from(stats: JobStats) -> Self {
        let FailureCounts {
            failed,
            panicked,
            timed_out,
            cancelled,
            skipped,
            misfired,
            retries,
            last_error,
            is_failing,
        } = stats.failures;
        let last_outcome = stats.last_outcome.filter(|outcome| !outcome.is_success());
        Self {
            succeeded: stats.succeeded,
            failed,
            panicked,
            timed_out,
            cancelled,
            skipped,
            misfired,
            retries,
            last_run: stats.last_run.map(|(at, length)| (at.timestamp_micros(), to_micros(length))),
            last_outcome: last_outcome.as_ref().map(StoredOutcome::from),
            still_failing: is_failing && !has_error(last_outcome.as_ref()),
            last_error: last_error.as_ref().map(StoredOutcome::from),
            total_duration: to_micros(stats.total_duration),
            max_duration: to_micros(stats.max_duration),
        }
    }
}

impl From<StoredStats> for JobStats {
    fn from(stored: StoredStats) -> Self {
        let StoredStats {
            failed, panicked, timed_out, cancelled, skipped, misfired, retries, ..
        } = stored;
        let last_error = stored.last_error.map(Into::into);
        let last_outcome = stored.last_outcome.map(Into::into);
        Self {
            succeeded: stored.succeeded,
            failures: FailureCounts {
                failed,
                panicked,
                timed_out,
                cancelled,
                skipped,
                misfired,
                retries,
                last_error,
                is_failing: stored.still_failing || has_error(last_outcome.as_ref()),
            },
            last_outcome,
            last_run: stored.last_run.map(|(at, length)| (to_instant(at), to_duration(length))),
            total_duration: to_duration(stored.total_duration),
            max_duration: to_duration(stored.max_duration),
        }
    }
}
