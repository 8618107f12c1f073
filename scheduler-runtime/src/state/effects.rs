//! What the rules need from a backend. Memory acts on an effect at once. A store collects the effects,
//! and acts on them when its transaction has committed.

use std::ops::DerefMut;
use std::time::Duration;

use scheduler_core::internal::{Deadline, Now};
use scheduler_core::{TriggerError, Zone};
use smol_str::SmolStr;

use super::job::JobRecord;
use super::run::{JobRef, QueuedRun};
use crate::model::event::JobChange;
use crate::model::outcome::Outcome;
use crate::model::run::{FinishedRun, RunInfo};
use crate::model::status::RunStatus;

/// The parts of a job's record that differ between backends.
pub(crate) trait Storage: Sized {
    type Handler: HandlerIdentity;
    /// What wakes the backend for a trigger.
    type Timer: Copy;
    type Runs: ActiveRuns;
    /// How a manual run's caller hears of its end.
    type Reply: Default;
    /// What the backend keeps of a job for itself.
    type Local: Default;
    /// The same, for what few jobs need.
    type LocalExtra: Default;
}

/// As much of a handler as the rules look at.
pub(crate) trait HandlerIdentity {
    fn handler_name(&self) -> Option<&SmolStr>;
    fn is_same_function(&self, other: &Self) -> bool;
    fn has_same_middleware(&self, other: &Self) -> bool;
    fn has_middleware(&self) -> bool;
}

/// A job's runs that have started and not ended, oldest first.
pub(crate) trait ActiveRuns: Default {
    fn count(&self) -> usize;
    /// How many of them are a backfill's.
    fn count_backfill(&self) -> usize;
    /// Asks a run to stop, and returns whether there was one with this number.
    fn request_cancel(&mut self, number: u64) -> bool;
    fn signal(&mut self, signal: RunSignal);
    /// Whether the run was asked for while its job was paused.
    fn defies_pause(&self, number: u64) -> bool;
    fn statuses(&self, job: JobRef<'_>, now: Now) -> Vec<RunStatus>;
}

/// A change to a job that concerns its active runs.
#[derive(Clone, Copy)]
pub(crate) enum RunSignal {
    JobRemoved,
    JobResumed,
    /// The job has been given data, which is newer than any that these runs will save.
    DataReplaced,
    /// All but those of a backfill are to be cancelled, as a later slot takes their place.
    Replaced,
    BackfillCancelled,
}

pub(crate) type Record<E> = JobRecord<<E as Effects>::Storage>;
pub(crate) type Queued<E> = QueuedRun<<<E as Effects>::Storage as Storage>::Reply>;
pub(crate) type HandlerOf<E> = <<E as Effects>::Storage as Storage>::Handler;
pub(super) type TimerOf<E> = <<E as Effects>::Storage as Storage>::Timer;

/// The effects on one job, whose lock the backend holds.
pub(crate) trait Effects {
    type Storage: Storage;
    /// Exclusive access to the job's record.
    type Guard: DerefMut<Target = Record<Self>>;
    /// What a run needs in order to start without queueing.
    type Permit;

    fn job_id(&self) -> &SmolStr;
    /// The half of a run's id that names the job.
    fn job_key(&self) -> u64;
    fn default_zone(&self) -> Zone;

    fn add_timer(&mut self, job: &Record<Self>, deadline: Option<Deadline>) -> TimerOf<Self>;
    fn move_timer(&mut self, job: &Record<Self>, timer: TimerOf<Self>, deadline: Deadline);
    fn remove_timer(&mut self, job: &Record<Self>, timer: TimerOf<Self>);

    /// Lets a due run start at once. Without a permit it is queued.
    fn try_start(&mut self, job: &Record<Self>) -> Option<Self::Permit>;
    /// A queued run could start. The backend is to call [`JobMachine::start_next`] when it can.
    fn dispatch(&mut self, job: &mut Record<Self>);
    /// A queued run has ended without starting.
    fn end_unstarted(&mut self, job: &Record<Self>, run: Queued<Self>, end: FinishedRun, now: Now);
    /// The job's [`alert_at`](JobRecord::alert_at) may have changed.
    fn watch_for_success(&mut self, _job: &mut Record<Self>) {}
    fn notify(&mut self, job: &Record<Self>, notice: Notice);
}

/// Something that has happened to a job, to be told in a log line, a metric or an event.
pub(crate) enum Notice {
    Changed(JobChange),
    Misfired {
        trigger: SmolStr,
        dropped: u64,
    },
    TriggerFailed {
        trigger: SmolStr,
        error: TriggerError,
    },
    Started {
        run: RunInfo,
        lateness: Duration,
    },
    Retrying {
        run: RunInfo,
        attempt: u32,
        outcome: Outcome,
        delay: Duration,
    },
    Snoozed {
        run: RunInfo,
        delay: Duration,
    },
    Ended(FinishedRun),
    /// The job has become overdue, for this reason.
    Overdue(String),
    /// The job follows a source's plan, which is now to be marked as handled.
    PlanEnded,
}
