//! The JSON in a job's row. It is a file format: a field is never renamed or given another meaning.

use std::sync::Arc;

use scheduler_core::Overlap;
use scheduler_core::internal::{
    Arrival, CursorForm, Micros, PolicyForm, Slot, TriggerForm, is_default, present, to_duration,
    to_instant, to_micros,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::sql::outcome::OutcomeForm;
use super::workflow::form::{RoleForm, StepForm};
use crate::handler::active_run::Firing;
use crate::handler::record::Details;
use crate::model::info::{JobStats, Troubles};
use crate::model::node::NodeId;
use crate::model::outcome::Outcome;
use crate::state::binding::{Kept, PlanRun, Stamp, Tie};
use crate::state::job::TriggerKey;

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
    pub policy: PolicyForm,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub data: Option<Arc<Value>>,
    pub triggers: Vec<TriggerForm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectForm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepForm>,
    /// It is a workflow whose steps are wrapped in middleware of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_middleware: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<RoleForm>,
}

/// The source's object that the job is made from.
#[derive(Serialize, Deserialize)]
pub(super) struct ObjectForm {
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<SmolStr>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub serial: u64,
    /// One for each trigger, in order, with its key.
    pub cursors: Vec<(u32, CursorForm)>,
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
    pub saved: Option<Arc<Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<RunForm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub going: Vec<(RunForm, Standing)>,
    #[serde(default, skip_serializing_if = "StatsForm::is_empty")]
    pub stats: StatsForm,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tie: Option<TieForm>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TieForm {
    version: i64,
    recipe: i64,
    stamp: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    gone: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    unlisted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<PlanForm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<KeptForm>,
}

#[derive(Serialize, Deserialize)]
struct KeptForm {
    version: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    paused: bool,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    saved: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<(TriggerForm, CursorForm)>,
}

#[derive(Serialize, Deserialize)]
struct PlanForm {
    number: u64,
    scheduled: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<OutcomeForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    marked: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RunForm {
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
    data: Option<Arc<Value>>,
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
pub(super) struct Standing {
    pub started: Micros,
    /// The attempt that is going, or that comes next.
    pub attempt: u32,
    /// When its lease runs out or, with no lease, when it may go on.
    pub until: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseForm>,
    /// The node that had its last lease, while it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_node: Option<SmolStr>,
    /// How its latest attempt to fail ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<OutcomeForm>,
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
    pub conducting: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LeaseForm {
    pub fence: u64,
    pub node_id: NodeId,
    pub node: SmolStr,
    /// Its node has shut down without being able to stop it, so its expiry is no crash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandoned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StatsForm {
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
    last_outcome: Option<OutcomeForm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<OutcomeForm>,
    /// It is failing, though its last run was cancelled.
    #[serde(skip_serializing_if = "is_default")]
    still_failing: bool,
    #[serde(skip_serializing_if = "is_default")]
    total_duration: Micros,
    #[serde(skip_serializing_if = "is_default")]
    max_duration: Micros,
}

impl RunForm {
    pub fn new(firing: &Firing, details: Option<&Details>) -> Self {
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

    pub fn read(self) -> (Firing, Option<Box<Details>>) {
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
        let details =
            || Details { trigger_id: self.trigger_id, data: self.data, reply: None.into() };
        (firing, has_details.then(|| Box::new(details())))
    }
}

impl From<&Tie> for TieForm {
    fn from(tie: &Tie) -> Self {
        let plan = tie.plan.as_ref().map(|plan| PlanForm {
            number: plan.number,
            scheduled: plan.scheduled,
            outcome: plan.outcome.as_ref().map(Into::into),
            marked: plan.is_marked,
        });
        Self {
            version: tie.version,
            recipe: tie.recipe,
            stamp: tie.stamp.0,
            gone: tie.is_gone,
            unlisted: tie.is_unlisted,
            plan,
            kept: tie.kept.as_ref().map(|kept| KeptForm {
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

impl From<TieForm> for Tie {
    fn from(TieForm { version, recipe, stamp, gone, unlisted, plan, kept }: TieForm) -> Self {
        let plan = plan.map(|PlanForm { number, scheduled, outcome, marked }| PlanRun {
            number,
            scheduled,
            outcome: outcome.map(Into::into),
            is_marked: marked,
        });
        let kept = kept.map(|KeptForm { version, paused, saved, progress }| {
            let progress =
                progress.and_then(|(own, cursor)| own.read(&[]).ok().zip(cursor.try_into().ok()));
            Box::new(Kept { version, is_paused: paused, saved, progress })
        });
        Self {
            version,
            recipe,
            stamp: Stamp(stamp),
            is_gone: gone,
            is_unlisted: unlisted,
            plan,
            kept,
        }
    }
}

impl StatsForm {
    fn is_empty(&self) -> bool {
        self.last_run.is_none() && self.skipped == 0 && self.misfired == 0
    }
}

fn has_error(outcome: Option<&Outcome>) -> bool {
    outcome.and_then(Outcome::error).is_some()
}

impl From<JobStats> for StatsForm {
    fn from(stats: JobStats) -> Self {
        let Troubles {
            failed,
            panicked,
            timed_out,
            cancelled,
            skipped,
            misfired,
            retries,
            last_error,
            is_failing,
        } = stats.troubles;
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
            last_outcome: last_outcome.as_ref().map(OutcomeForm::from),
            still_failing: is_failing && !has_error(last_outcome.as_ref()),
            last_error: last_error.as_ref().map(OutcomeForm::from),
            total_duration: to_micros(stats.total_duration),
            max_duration: to_micros(stats.max_duration),
        }
    }
}

impl From<StatsForm> for JobStats {
    fn from(form: StatsForm) -> Self {
        let StatsForm {
            failed, panicked, timed_out, cancelled, skipped, misfired, retries, ..
        } = form;
        let last_error = form.last_error.map(Into::into);
        let last_outcome = form.last_outcome.map(Into::into);
        Self {
            succeeded: form.succeeded,
            troubles: Troubles {
                failed,
                panicked,
                timed_out,
                cancelled,
                skipped,
                misfired,
                retries,
                last_error,
                is_failing: form.still_failing || has_error(last_outcome.as_ref()),
            },
            last_outcome,
            last_run: form.last_run.map(|(at, length)| (to_instant(at), to_duration(length))),
            total_duration: to_duration(form.total_duration),
            max_duration: to_duration(form.max_duration),
        }
    }
}
