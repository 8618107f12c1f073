//! Snapshots of a job.

use scheduler_core::internal::Payload;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Cursor, Now, Situation, TriggerParts, to_instant};
use scheduler_core::{Policies, Scope, Trigger, Zone};
use serde_json::Value;
use smol_str::SmolStr;

use super::metadata::Metadata;
use super::outcome::Outcome;
use super::run::RunInfo;
use super::source_object::Origin;
use super::status::RunStatus;
use super::step_info::{StepInfo, Steps};

/// A job as it stood when it was looked up.
#[derive(Clone, Debug)]
pub struct JobInfo {
    pub(crate) id: SmolStr,
    pub(crate) group: Option<SmolStr>,
    pub(crate) handler: Option<SmolStr>,
    pub(crate) origin: Option<Arc<Origin>>,
    pub(crate) steps: Option<Steps>,
    pub(crate) policies: Policies,
    pub(crate) scope: Scope,
    pub(crate) is_declared: bool,
    pub(crate) has_code: bool,
    pub(crate) state: JobState,
    pub(crate) is_paused: bool,
    pub(crate) data: Option<Payload>,
    pub(crate) given_data: Option<Payload>,
    pub(crate) metadata: Metadata,
    pub(crate) triggers: Vec<TriggerInfo>,
    pub(crate) running: Vec<RunInfo>,
    pub(crate) statuses: Vec<RunStatus>,
    pub(crate) waiting: Vec<RunInfo>,
    pub(crate) stats: JobStats,
    pub(crate) waiting_since: Option<DateTime<Utc>>,
    pub(crate) backfill_runs: usize,
    pub(crate) success_due_at: Option<DateTime<Utc>>,
    pub(crate) is_overdue: bool,
    pub(crate) fault: Option<String>,
}

/// What a job is doing. The first variant that applies is the one given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// It is stored, and set aside because its row can't be read: see [`JobInfo::fault`].
    Unreadable,
    /// It is stored, and no live node declares it or has its closure.
    Orphaned,
    /// It, its group or the scheduler is paused. A run that had started may still be going.
    Paused,
    /// A run is going, or is between attempts.
    Running,
    /// A run is due and has yet to start, as when `max_concurrent_runs` leaves no room.
    Waiting,
    /// A trigger has a slot to come.
    Scheduled,
    /// It has no trigger, and runs only on request.
    OnRequest,
    /// Every trigger has ended.
    Finished,
}

/// One trigger of a job.
#[derive(Clone, Debug)]
pub struct TriggerInfo {
    pub(crate) id: SmolStr,
    pub(crate) trigger: Trigger,
    pub(crate) job_id: SmolStr,
    pub(crate) default_zone: Zone,
    /// Absent while the job can't run.
    pub(crate) cursor: Option<Cursor>,
    pub(crate) is_paused: bool,
    pub(crate) seen_at: Now,
}

/// Counts and durations of a job's runs since it was added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobStats {
    pub(crate) succeeded: u64,
    pub(crate) failures: FailureCounts,
    pub(crate) last_outcome: Option<Outcome>,
    pub(crate) last_run: Option<(DateTime<Utc>, Duration)>,
    pub(crate) total_duration: Duration,
    pub(crate) max_duration: Duration,
}

/// The counts that stay zero for most jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FailureCounts {
    pub failed: u64,
    pub panicked: u64,
    pub timed_out: u64,
    pub cancelled: u64,
    pub skipped: u64,
    pub misfired: u64,
    pub retries: u64,
    pub last_error: Option<Outcome>,
    pub is_failing: bool,
    /// When the last run to succeed ended, unless it is the last run of all.
    pub earlier_success: Option<DateTime<Utc>>,
}

impl JobInfo {
    /// The job's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The job's group.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// The name of its handler, if it was made with [`Job::for_handler`](crate::Job::for_handler).
    pub fn handler(&self) -> Option<&str> {
        self.handler.as_deref()
    }

    /// The object that it follows, if it is a [source](crate::Source)'s.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    /// When the first of its [waiting](Self::waiting) runs came due. For a retry or a backfill that is when it was asked
    /// for, and not its slot.
    pub fn waiting_since(&self) -> Option<DateTime<Utc>> {
        self.waiting_since
    }

    /// How many of its runs that haven't ended are those of a [backfill](crate::Scheduler::backfill).
    pub fn backfill_runs(&self) -> usize {
        self.backfill_runs
    }

    /// By when it is [expected to succeed](crate::Job::expect_success_within) again. `None` if no success is expected,
    /// as while it is paused.
    pub fn success_due_at(&self) -> Option<DateTime<Utc>> {
        self.success_due_at
    }

    /// Whether that time has passed.
    pub fn is_overdue(&self) -> bool {
        self.is_overdue
    }

    /// Its [metadata](crate::Job::metadata), in the order of the keys.
    pub fn metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata.iter()
    }

    /// Its steps, if it is a [workflow](crate::Job::workflow).
    pub fn steps(&self) -> &[StepInfo] {
        self.steps.as_ref().map_or(&[], |steps| steps)
    }

    /// Its policies.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// Whether a store would keep it.
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether it comes from an attribute or the builder, and not from a call at run time.
    pub fn is_declared(&self) -> bool {
        self.is_declared
    }

    /// Whether it is declared, or has a closure, middleware or a [`Schedule`](crate::Schedule) of
    /// its own. Any other job can be made again from what is shown here.
    pub fn has_code(&self) -> bool {
        self.has_code
    }

    /// What it is doing.
    pub fn state(&self) -> JobState {
        self.state
    }

    /// Whether it, its group or the scheduler is paused. Unlike [`state`](Self::state), this tells
    /// of the pause of an orphaned job too.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Its data, as last saved by a run or else as given.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_deref()
    }

    /// Its data as it was given, whatever runs have saved since.
    pub fn given_data(&self) -> Option<&Value> {
        self.given_data.as_deref()
    }

    /// The earliest [`TriggerInfo::next_time`] of its triggers.
    pub fn next_time(&self) -> Option<DateTime<Utc>> {
        self.triggers.iter().filter_map(TriggerInfo::next_time).min()
    }

    /// Its triggers.
    pub fn triggers(&self) -> &[TriggerInfo] {
        &self.triggers
    }

    /// The runs that are going, oldest first.
    pub fn running(&self) -> &[RunInfo] {
        &self.running
    }

    /// For each of the [`running`](Self::running), its node, attempt, last error and next attempt.
    pub fn run_statuses(&self) -> &[RunStatus] {
        &self.statuses
    }

    /// The runs that wait their turn, in order.
    pub fn waiting(&self) -> &[RunInfo] {
        &self.waiting
    }

    /// Its counts and durations.
    pub fn stats(&self) -> &JobStats {
        &self.stats
    }

    /// Why it is [`JobState::Unreadable`].
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }
}

#[cfg(feature = "_store")]
impl JobInfo {
    pub(crate) fn unreadable(
        id: SmolStr,
        group: Option<SmolStr>,
        handler: Option<SmolStr>,
        fault: String,
    ) -> Self {
        Self {
            id,
            group,
            handler,
            origin: None,
            steps: None,
            policies: Policies::default(),
            scope: Scope::Cluster,
            is_declared: false,
            has_code: false,
            state: JobState::Unreadable,
            is_paused: false,
            data: None,
            given_data: None,
            metadata: Metadata::NONE,
            triggers: Vec::new(),
            running: Vec::new(),
            statuses: Vec::new(),
            waiting: Vec::new(),
            stats: JobStats::default(),
            waiting_since: None,
            backfill_runs: 0,
            success_due_at: None,
            is_overdue: false,
            fault: Some(fault),
        }
    }

    /// A stored job's slot stays with its trigger until a node has room for it.
    pub(crate) fn seen_at(self, now: DateTime<Utc>) -> Self {
        let is_due =
            self.state == JobState::Scheduled && self.next_time().is_some_and(|at| at <= now);
        if is_due { Self { state: JobState::Waiting, ..self } } else { self }
    }

    pub(crate) fn orphaned(mut self) -> Self {
        self.triggers.iter_mut().for_each(|trigger| trigger.cursor = None);
        Self { state: JobState::Orphaned, ..self }
    }
}

impl TriggerInfo {
    /// The trigger's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The trigger itself.
    pub fn trigger(&self) -> &Trigger {
        &self.trigger
    }

    /// Whether it has been [paused](crate::Scheduler::pause_trigger) by itself, whatever the state of its job.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// When it next fires, jitter included. `None` if it has ended or is paused, the job is paused or orphaned, or the time
    /// depends on a run that hasn't ended.
    pub fn next_time(&self) -> Option<DateTime<Utc>> {
        Some(to_instant(self.cursor?.next_slot(&self.situation())?.due))
    }

    /// That and the times after it, 10,000 at most, if every run starts on time and takes none.
    pub fn next_times(&self, count: usize) -> Vec<DateTime<Utc>> {
        let coming = self.cursor.iter().flat_map(|cursor| cursor.coming(&self.situation(), count));
        coming.map(to_instant).collect()
    }

    /// The trigger's zone, or else the scheduler's.
    pub fn zone(&self) -> Zone {
        self.trigger.zone_or(self.default_zone)
    }

    fn situation(&self) -> Situation<'_> {
        let (trigger, job, default_zone) = (&self.trigger, &self.job_id, self.default_zone);
        Situation { trigger, job, default_zone, now: self.seen_at }
    }
}

impl JobStats {
    /// Runs that have started and ended, whatever the outcome. Skipped ones don't count.
    pub fn runs(&self) -> u64 {
        self.succeeded + self.failed() + self.panicked() + self.timed_out() + self.cancelled()
    }

    /// Runs that succeeded.
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// Runs whose last attempt returned an error.
    pub fn failed(&self) -> u64 {
        self.failures.failed
    }

    /// Runs whose last attempt panicked.
    pub fn panicked(&self) -> u64 {
        self.failures.panicked
    }

    /// Runs whose last attempt timed out.
    pub fn timed_out(&self) -> u64 {
        self.failures.timed_out
    }

    /// Runs that were cut off by shutdown or a cancel request.
    pub fn cancelled(&self) -> u64 {
        self.failures.cancelled
    }

    /// Runs that were skipped, or cancelled while they waited.
    pub fn skipped(&self) -> u64 {
        self.failures.skipped
    }

    /// Slots that the misfire policy dropped.
    pub fn misfired(&self) -> u64 {
        self.failures.misfired
    }

    /// Attempts beyond each run's first.
    pub fn retries(&self) -> u64 {
        self.failures.retries
    }

    /// How the last of the [`runs`](Self::runs) ended.
    pub fn last_outcome(&self) -> Option<&Outcome> {
        self.last_outcome.as_ref()
    }

    /// Whether a run has failed, panicked or timed out since the last to succeed. A run that was
    /// cancelled after a failed attempt counts too, and any other cancelled run changes nothing.
    pub fn is_failing(&self) -> bool {
        self.failures.is_failing
    }

    /// The error of the last run that had one, even if later runs succeeded. A run that was
    /// cancelled after a failed attempt has that attempt's.
    pub fn last_error(&self) -> Option<&str> {
        self.failures.last_error.as_ref()?.error()
    }

    /// When the last of the runs started.
    pub fn last_started_at(&self) -> Option<DateTime<Utc>> {
        self.last_run.map(|(started, _)| started)
    }

    /// How long the last of the runs took.
    pub fn last_duration(&self) -> Option<Duration> {
        self.last_run.map(|(_, duration)| duration)
    }

    /// When the last run to succeed ended. It is `None` too for a job that was failing when its store was upgraded
    /// from format 1, until it succeeds again.
    pub fn last_success_at(&self) -> Option<DateTime<Utc>> {
        match self.last_outcome {
            Some(Outcome::Succeeded) => self.last_run.map(|(started, duration)| started + duration),
            _ => self.failures.earlier_success,
        }
    }

    /// How long the runs took on average.
    pub fn mean_duration(&self) -> Option<Duration> {
        self.last_run.map(|_| self.total_duration.div_f64(self.runs() as f64))
    }

    /// How long the longest took.
    pub fn max_duration(&self) -> Option<Duration> {
        self.last_run.map(|_| self.max_duration)
    }
}
