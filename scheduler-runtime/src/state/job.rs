//! A job as the engine holds it. There may be millions, so what few jobs need is boxed.
//!
//! Its behaviour is spread by subject: `definition` (replace, remove, pause), `firing` (from a due
//! seat to a finished run) and `line` (runs that wait).

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use scheduler_core::Trigger;
use scheduler_core::internal::{Cursor, Micros, Now, Policy, Situation, Storable, TriggerParts};
use serde_json::Value;
use smol_str::SmolStr;

use super::binding::Binding;
use super::few::Few;
use super::notice::Journal;
use super::queue::QueuedRun;
use super::stats::{FailureStats, Stats};
use crate::backend::engine::Engine;
use crate::backend::memory::timer_queue::{TimerKey, TimerQueue};
use crate::handler::active_run::Firing;
use crate::handler::function::Callable;
use crate::handler::job::Settings;
use crate::handler::record::Running;
use crate::model::info::{JobInfo, JobState, TriggerInfo};
use crate::model::plan::StepRole;
use crate::model::run::RunInfo;
use crate::model::status::RunStatus;

pub(crate) struct Entry {
    pub id: SmolStr,
    pub(crate) engine: Arc<Engine>,
    state: Mutex<JobData>,
}

#[derive(Default)]
pub(crate) struct JobData {
    /// Absent once the job is removed.
    pub(crate) handler: Option<Arc<dyn Callable>>,
    pub(crate) settings: Option<Arc<Settings>>,
    pub(crate) triggers: Few<ActiveTrigger>,
    pub(crate) running: Running,
    pub(crate) extra: Option<Box<Extra>>,
    pub(crate) stats: Stats,
    /// Numbers runs and triggers. It never goes back for an id, even across a removal.
    pub(crate) serial: u64,
    pub(crate) timer_queue: u16,
    pub(crate) pauses: Pauses,
    pub(crate) is_declared: bool,
    pub(crate) pace: LastRun,
    /// It is in the registry's list of finished jobs.
    pub(crate) is_retired: bool,
}

#[derive(Default)]
pub(crate) struct Extra {
    pub queue: VecDeque<QueuedRun>,
    /// A task is on its way to start the next run in the line.
    pub has_dispatcher: bool,
    /// What a run has saved in place of the job's own data.
    pub saved: Option<Arc<Value>>,
    pub failure_stats: FailureStats,
    pub journal: Option<Box<Journal>>,
    pub binding: Option<Box<Binding>>,
    /// Runs up to this number were those of a job that was removed while one was going.
    pub removed_serial: u64,
}

/// How the job's last run went, as a guess at its next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LastRun {
    /// It succeeded at its first poll.
    #[default]
    Quick,
    /// It needed a record, so the next gets one from the start.
    Recorded,
    /// It held its thread for long, so the next gets a task of its own.
    Slow,
}

/// The pauses that apply to a job.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pauses {
    pub own: bool,
    /// Its group or the whole scheduler is paused.
    pub shared: bool,
}

/// A trigger in use.
pub(crate) struct ActiveTrigger {
    pub trigger: Trigger,
    pub cursor: Cursor,
    pub timer: TimerKey,
    pub key: TriggerKey,
}

/// Tells a trigger from an earlier one that had its id or its seat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TriggerKey(pub u32);

/// A job, under its lock.
pub(crate) struct Locked<'a> {
    pub(crate) entry: &'a Arc<Entry>,
    state: MutexGuard<'a, JobData>,
}

/// Every trigger but the first is given its id when it is added, which spares most jobs a string.
pub(crate) const FIRST_TRIGGER_ID: &str = "0";

/// The id by which users know a trigger.
pub(crate) fn trigger_id(trigger: &Trigger) -> &str {
    trigger.given_id().unwrap_or(FIRST_TRIGGER_ID)
}

impl Entry {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        id: SmolStr,
        timer_queue: u16,
        serial: u64,
    ) -> Arc<Self> {
        let state = Mutex::new(JobData { timer_queue, serial, ..JobData::default() });
        Arc::new(Self { id, engine: Arc::clone(engine), state })
    }

    #[inline]
    pub fn lock<'a>(self: &'a Arc<Self>) -> Locked<'a> {
        Locked { entry: self, state: self.state.lock() }
    }

    #[cold]
    fn retire(self: &Arc<Self>) {
        let evicted = self.engine.registry.0.lock().retire(self);
        drop(evicted);
    }

    #[inline]
    pub(crate) fn situation<'a>(&'a self, trigger: &'a Trigger, now: Now) -> Situation<'a> {
        Situation { trigger, job: &self.id, default_zone: self.engine.zone, now }
    }
}

impl JobData {
    #[inline]
    pub fn exists(&self) -> bool {
        self.handler.is_some()
    }

    #[inline]
    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.extra.as_ref()?.journal.as_deref()
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.pauses != Pauses::default()
    }

    #[inline]
    pub(crate) fn policy(&self) -> &Policy {
        &Settings::or_default(&self.settings).policy
    }

    pub(crate) fn role(&self) -> Option<&StepRole> {
        self.settings.as_ref()?.step.as_deref()
    }

    pub fn group(&self) -> Option<&SmolStr> {
        self.settings.as_ref()?.group.as_ref()
    }

    #[inline]
    pub(crate) fn data(&self) -> Option<&Arc<Value>> {
        self.extra
            .as_ref()
            .and_then(|extra| extra.saved.as_ref())
            .or(self.settings.as_ref().and_then(|settings| settings.data.as_ref()))
    }

    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        self.extra.as_ref().map_or(0, |extra| extra.queue.len())
    }

    pub(crate) fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Where the firing's trigger is, if the job still has it.
    pub(crate) fn position(&self, firing: &Firing) -> Option<usize> {
        self.triggers.iter().position(|active| Some(active.key) == firing.trigger)
    }

    pub(crate) fn queue(&self) -> impl DoubleEndedIterator<Item = &Firing> {
        self.requests().map(|request| &request.firing)
    }

    pub(crate) fn requests(&self) -> impl DoubleEndedIterator<Item = &QueuedRun> {
        self.extra.iter().flat_map(|extra| &extra.queue)
    }

    /// Whether every trigger has ended and no run is going or waiting.
    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.triggers.iter().all(|active| active.cursor.has_ended())
            && !self.triggers.is_empty()
            && self.running.is_empty()
            && self.waiting() == 0
    }

    /// Whether the registry has yet to retire it. A job that has a tie is its source's to forget.
    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        let is_over = match self.exists() {
            true => self.is_finished() && !self.is_declared && !self.is_retired,
            false => self.running.is_empty(),
        };
        is_over && self.binding().is_none()
    }

    /// What the job is doing, pauses aside.
    pub(crate) fn activity(&self) -> JobState {
        match () {
            () if !self.running.is_empty() => JobState::Running,
            () if self.waiting() > 0 => JobState::Waiting,
            () if self.triggers.is_empty() => JobState::OnRequest,
            () if self.is_finished() => JobState::Finished,
            () => JobState::Scheduled,
        }
    }

    pub fn job_state(&self) -> JobState {
        if self.is_paused() { JobState::Paused } else { self.activity() }
    }

    pub fn handler_name(&self) -> Option<&SmolStr> {
        self.handler.as_ref()?.name()
    }
}

impl<'a> Locked<'a> {
    #[inline]
    pub(crate) fn engine(&self) -> &'a Engine {
        &self.entry.engine
    }

    #[inline]
    pub(crate) fn timer_queue(&self) -> MutexGuard<'a, TimerQueue> {
        self.engine().timer_queues[usize::from(self.timer_queue)].0.lock()
    }

    /// Unlocks the job, and lets the registry know if it has nothing left to do.
    #[inline(always)]
    pub(crate) fn release(self) {
        let (is_spent, entry) = (self.is_spent(), self.entry);
        drop(self);
        if is_spent {
            entry.retire();
        }
    }

    /// The value of the `job` label.
    pub(crate) fn label(&self) -> &str {
        let name = self.handler.as_ref().and_then(|handler| handler.name());
        let nameless = if self.role().is_some() { "step" } else { "dynamic" };
        self.is_declared.then_some(&self.entry.id).or(name).map_or(nameless, SmolStr::as_str)
    }

    pub(crate) fn running_info(&mut self) -> Vec<RunInfo> {
        let records = self.running.records().to_vec();
        records.iter().map(|record| self.info_of(record)).collect()
    }

    /// A stored job's are read from its row instead.
    pub(crate) fn run_statuses(&mut self) -> Vec<RunStatus> {
        let records = self.running.records().to_vec();
        records.iter().map(|record| record.status(self.info_of(record))).collect()
    }

    /// When the job's next work comes due, or came, unless that waits for a run of the job itself.
    pub fn due_at(&self, now: Now) -> Option<Micros> {
        let slots = self.triggers.iter().filter(|_| !self.is_paused());
        let slots = slots.filter_map(|active| Some(now.wall_of(active.cursor.deadline()?)));
        let waiting = self.first_startable().and_then(|position| self.queue().nth(position));
        slots.chain(waiting.map(|firing| firing.slot.due)).min()
    }

    pub fn snapshot(&mut self, now: Now) -> Option<JobInfo> {
        let statuses = self.run_statuses();
        let describe = |active: &ActiveTrigger| TriggerInfo {
            id: trigger_id(&active.trigger).into(),
            trigger: active.trigger.clone(),
            job_id: self.entry.id.clone(),
            default_zone: self.engine().zone,
            cursor: Some(active.cursor).filter(|_| !self.is_paused()),
            seen_at: now,
        };
        let (settings, handler) = (Settings::or_default(&self.settings), self.handler.as_ref()?);
        let has_closure = match &settings.steps {
            Some(steps) => steps.iter().any(|step| step.handler.is_none()),
            None => handler.name().is_none(),
        };
        Some(JobInfo {
            id: self.entry.id.clone(),
            group: self.group().cloned(),
            handler: handler.name().cloned(),
            origin: settings.origin.clone(),
            steps: settings.steps.clone(),
            policies: settings.policy.shown(),
            scope: settings.scope,
            is_declared: self.is_declared,
            has_code: self.is_declared
                || has_closure
                || !settings.middleware.is_empty()
                || self.triggers.iter().any(|active| active.trigger.is_custom()),
            state: self.job_state(),
            is_paused: self.is_paused(),
            data: self.data().cloned(),
            given_data: settings.data.clone(),
            triggers: self.triggers.iter().map(describe).collect(),
            running: statuses.iter().map(|status| status.info.clone()).collect(),
            statuses,
            waiting: self.requests().map(|request| request.info(self)).collect(),
            stats: self.job_stats(),
            fault: None,
        })
    }
}

impl Deref for Locked<'_> {
    type Target = JobData;

    #[inline]
    fn deref(&self) -> &JobData {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut JobData {
        &mut self.state
    }
}
