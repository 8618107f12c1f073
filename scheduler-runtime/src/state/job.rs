//! A job's record, and what can be read from it.

use crate::model::status::{RunStatus, WaitsFor};
use scheduler_core::internal::Payload;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use scheduler_core::Trigger;
use scheduler_core::internal::TriggerParts;
use scheduler_core::internal::{
    Admission, Arrival, Cursor, Micros, Now, Policy, Situation, Storable, to_instant,
};
use smol_str::SmolStr;

use super::binding::Binding;
use super::effects::{ActiveRuns, Effects, HandlerIdentity, Notice, Record, Storage};
use super::expectation::Expectation;
use super::few::Few;
use super::queue::Unread;
use super::run::{Firing, JobRef, QueuedRun, RunDetails};
use super::stats::{FailureStats, Stats};
use crate::model::info::{JobInfo, JobState, TriggerInfo};
use crate::model::settings::Settings;
use crate::model::step_info::StepInfo;

/// A job under its lock, with the means of acting on it. Its rules are in `definition`, `firing`,
/// `queue`, `expectation` and `binding`.
pub(crate) struct JobMachine<E: Effects> {
    pub record: E::Guard,
    pub effects: E,
}

/// There may be millions in memory, so what few jobs need is boxed.
pub(crate) struct JobRecord<S: Storage> {
    /// Absent once the job is removed.
    pub handler: Option<S::Handler>,
    pub settings: Option<Arc<Settings>>,
    pub triggers: Few<ActiveTrigger<S::Timer>>,
    pub running: S::Runs,
    pub extra: Option<Box<Extra<S::Reply, S::LocalExtra>>>,
    pub stats: Stats,
    /// Numbers runs and triggers. It never goes back for an id, even across a removal.
    pub serial: u64,
    pub pauses: Pauses,
    pub is_declared: bool,
    pub local: S::Local,
}

#[derive(Default)]
pub(crate) struct Extra<Reply, Local> {
    pub queue: VecDeque<QueuedRun<Reply>>,
    pub unread: Option<Box<Unread>>,
    /// What a run has saved in place of the job's own data.
    pub saved: Option<Payload>,
    pub failure_stats: FailureStats,
    pub expectation: Option<Expectation>,
    pub binding: Option<Box<Binding>>,
    /// Runs up to this number were those of a job that was removed while one was active.
    pub removed_serial: u64,
    /// The last run to leave the queue was a backfill's.
    pub backfill_went_last: bool,
    pub local: Local,
}

/// The pauses that apply to a job.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pauses {
    pub own: bool,
    /// Its group or the whole scheduler is paused.
    pub shared: bool,
}

/// A trigger in use.
pub(crate) struct ActiveTrigger<Timer> {
    pub trigger: Trigger,
    pub cursor: Cursor,
    pub timer: Timer,
    pub key: TriggerKey,
}

/// Tells a trigger from an earlier one that had its id or its timer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TriggerKey(pub u32);

/// Every trigger but the first is given its id when it is added, which spares most jobs a string.
pub(crate) const FIRST_TRIGGER_ID: &str = "0";

/// The id by which users know a trigger.
pub(crate) fn trigger_id(trigger: &Trigger) -> &str {
    trigger.given_id().unwrap_or(FIRST_TRIGGER_ID)
}

/// What a trigger's cursor needs in order to move.
#[inline]
pub(super) fn situation<'a>(
    job: &'a impl Effects,
    trigger: &'a Trigger,
    now: Now,
) -> Situation<'a> {
    Situation { trigger, job: job.job_id(), default_zone: job.default_zone(), now }
}

impl<S: Storage> JobRecord<S> {
    /// A job with no definition yet.
    pub fn new(serial: u64, local: S::Local) -> Self {
        let (handler, settings, triggers, running, extra, stats, pauses) = Default::default();
        let is_declared = false;
        Self {
            handler,
            settings,
            triggers,
            running,
            extra,
            stats,
            serial,
            pauses,
            is_declared,
            local,
        }
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.handler.is_some()
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.pauses != Pauses::default()
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        Settings::or_default(&self.settings)
    }

    #[inline]
    pub fn policy(&self) -> &Policy {
        &self.settings().policy
    }

    pub fn group(&self) -> Option<&SmolStr> {
        self.settings().group.as_ref()
    }

    pub fn handler_name(&self) -> Option<&SmolStr> {
        self.handler.as_ref()?.handler_name()
    }

    #[inline]
    pub fn saved_data(&self) -> Option<&Payload> {
        self.extra.as_ref()?.saved.as_ref()
    }

    pub fn data(&self) -> Option<&Payload> {
        self.saved_data().or(self.settings().data.as_ref())
    }

    pub fn extra(&mut self) -> &mut Extra<S::Reply, S::LocalExtra> {
        self.extra.get_or_insert_default()
    }

    #[inline]
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Where the firing's trigger is, if the job still has it.
    pub fn position(&self, firing: &Firing) -> Option<usize> {
        self.triggers.iter().position(|active| Some(active.key) == firing.trigger)
    }

    #[inline]
    pub fn waiting(&self) -> usize {
        self.extra.as_ref().map_or(0, |extra| {
            extra.queue.len() + extra.unread.as_ref().map_or(0, |unread| unread.count(|_| true))
        })
    }

    /// How many queued runs `select` picks, read or not.
    pub fn count_queued(&self, select: impl Fn(&Firing) -> bool) -> usize {
        let unread = self.extra.as_ref().and_then(|extra| extra.unread.as_ref());
        self.queue().filter(|firing| select(firing)).count()
            + unread.map_or(0, |unread| unread.count(select))
    }

    pub fn queued_runs(&self) -> impl DoubleEndedIterator<Item = &QueuedRun<S::Reply>> {
        self.extra.iter().flat_map(|extra| &extra.queue)
    }

    pub fn queue(&self) -> impl DoubleEndedIterator<Item = &Firing> {
        self.queued_runs().map(|run| &run.firing)
    }

    /// The first queued run that the job's overlap policy and pauses let start, with its position. Recurring
    /// slots and a backfill take turns.
    pub fn first_startable(&self) -> Option<(usize, &Firing)> {
        let may_overlap = self.policy().admit(Arrival::Manual, self.running.count());
        let mut free = self.queue().enumerate().filter(|(_, firing)| !self.is_held_back(firing));
        let first = (may_overlap == Admission::Start).then(|| free.next())??;
        let has_had_turn = first.1.is_backfill() && self.extra.as_ref()?.backfill_went_last;
        let slot = has_had_turn.then(|| free.find(|(_, firing)| firing.is_recurring()));
        Some(slot.flatten().unwrap_or(first))
    }

    pub fn is_held_back(&self, firing: &Firing) -> bool {
        self.is_paused() && !firing.defies_pause
    }

    /// When the job's next work comes due, or came, unless that waits for a run of the job itself.
    /// `queued_since` says since when a queued run counts as due.
    pub fn due_at(&self, now: Now, queued_since: impl FnOnce(&Firing) -> Micros) -> Option<Micros> {
        let queued = self.first_startable().map(|(_, firing)| queued_since(firing));
        self.next_slot_at(now).into_iter().chain(queued).min()
    }

    pub fn next_slot_at(&self, now: Now) -> Option<Micros> {
        let triggers = self.triggers.iter().filter(|_| !self.is_paused());
        triggers.filter_map(|active| Some(now.wall_of(active.cursor.deadline()?))).min()
    }

    /// Where the trigger with this id is.
    pub fn position_of(&self, id: &str) -> Option<usize> {
        self.triggers.iter().position(|active| trigger_id(&active.trigger) == id)
    }

    /// The trigger that a run is for or, if it has none, the job's first.
    pub fn trigger_of(&self, firing: &Firing, details: Option<&RunDetails>) -> Option<&Trigger> {
        let position =
            self.position(firing).or_else(|| self.position_of(details?.trigger_id.as_ref()?));
        Some(&self.triggers.get(position.unwrap_or(0))?.trigger)
    }

    /// Whether every trigger has ended and no run is active or queued.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.triggers.iter().all(|active| active.cursor.has_ended())
            && !self.triggers.is_empty()
            && self.running.count() == 0
            && self.waiting() == 0
    }

    /// Whether the backend may forget it in time. A job with a binding is its source's to forget.
    #[inline]
    pub fn is_spent(&self) -> bool {
        let is_over = match self.exists() {
            true => self.is_finished() && !self.is_declared,
            false => self.running.count() == 0,
        };
        is_over && self.binding().is_none()
    }

    /// What the job is doing, pauses aside.
    pub fn activity(&self) -> JobState {
        match () {
            () if self.running.count() > 0 => JobState::Running,
            () if self.waiting() > 0 => JobState::Waiting,
            () if self.triggers.is_empty() => JobState::OnRequest,
            () if self.is_finished() => JobState::Finished,
            () => JobState::Scheduled,
        }
    }

    pub fn job_state(&self) -> JobState {
        if self.is_paused() { JobState::Paused } else { self.activity() }
    }

    /// The value of the metrics' `job` label, for the job with this id.
    pub fn label<'a>(&'a self, id: &'a SmolStr) -> &'a str {
        self.is_declared.then_some(id).or(self.handler_name()).map_or("dynamic", SmolStr::as_str)
    }
}

impl<E: Effects> JobMachine<E> {
    pub fn id(&self) -> &SmolStr {
        self.effects.job_id()
    }

    pub fn job_ref(&self) -> JobRef<'_> {
        JobRef { id: self.id(), key: self.effects.job_key(), role: None }
    }

    #[inline]
    pub fn notify(&mut self, notice: Notice) {
        self.effects.notify(&self.record, notice);
    }

    /// The job's runs that have started and not ended.
    pub fn active_statuses(&self, now: Now) -> Vec<RunStatus> {
        let hold = |status: &RunStatus| {
            let is_held = self.is_paused() && !self.running.defies_pause(status.info.id.number);
            is_held.then_some(WaitsFor::Resume)
        };
        let statuses = self.running.statuses(self.job_ref(), now).into_iter();
        let described = |status: RunStatus| {
            let hold = hold(&status);
            status.with(self.handler_name().cloned(), hold, now.wall).in_group(self.group())
        };
        statuses.map(described).collect()
    }

    /// One of the job's queued runs, as users see it.
    pub fn queued_status(
        &self,
        firing: &Firing,
        details: Option<&RunDetails>,
        now: Now,
    ) -> RunStatus {
        let hold = match () {
            () if self.is_held_back(firing) => Some(WaitsFor::Resume),
            () if self.running.count() >= self.policy().capacity() => Some(WaitsFor::Job),
            () => None,
        };
        let status = RunStatus::waiting(self.job_ref().info_of(firing, details), firing.slot.due);
        status.with(self.handler_name().cloned(), hold, now.wall).in_group(self.group())
    }

    /// The job as users see it, unless it is removed.
    pub fn snapshot(&self, now: Now) -> Option<JobInfo> {
        let describe = |active: &ActiveTrigger<_>| TriggerInfo {
            id: trigger_id(&active.trigger).into(),
            trigger: active.trigger.clone(),
            job_id: self.id().clone(),
            default_zone: self.effects.default_zone(),
            cursor: Some(active.cursor).filter(|_| !self.is_paused()),
            is_paused: active.cursor.is_paused,
            seen_at: now,
        };
        let (settings, handler, job) = (self.settings(), self.handler.as_ref()?, self.job_ref());
        let has_closure = match &settings.steps {
            Some(steps) => steps.iter().any(StepInfo::has_closure),
            None => handler.handler_name().is_none(),
        };
        let statuses = self.active_statuses(now);
        Some(JobInfo {
            id: self.id().clone(),
            group: self.group().cloned(),
            handler: handler.handler_name().cloned(),
            origin: settings.origin.clone(),
            steps: settings.steps.clone(),
            policies: settings.policy.shown(),
            scope: settings.scope,
            is_declared: self.is_declared,
            has_code: self.is_declared
                || has_closure
                || handler.has_middleware()
                || self.triggers.iter().any(|active| active.trigger.is_custom()),
            state: self.job_state(),
            is_paused: self.is_paused(),
            data: self.data().cloned(),
            given_data: settings.data.clone(),
            metadata: settings.metadata.clone(),
            triggers: self.triggers.iter().map(describe).collect(),
            running: statuses.iter().map(|status| status.info.clone()).collect(),
            statuses,
            waiting: (self.queued_runs())
                .map(|run| job.info_of(&run.firing, run.details.as_deref()))
                .collect(),
            waiting_since: self.queue().next().map(|first| to_instant(first.slot.due)),
            backfill_runs: self.count_backfill(),
            stats: self.job_stats(),
            success_due_at: self.success_due_at().map(to_instant),
            is_overdue: self.success_due_at().is_some_and(|at| at <= now.wall),
            fault: None,
        })
    }
}

impl<E: Effects> Deref for JobMachine<E> {
    type Target = Record<E>;

    #[inline]
    fn deref(&self) -> &Record<E> {
        &self.record
    }
}

impl<E: Effects> DerefMut for JobMachine<E> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Record<E> {
        &mut self.record
    }
}
