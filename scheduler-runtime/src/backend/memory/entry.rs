//! A job in memory, and how the rules' effects are carried out for it.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use scheduler_core::Zone;
use scheduler_core::internal::{Deadline, Micros, Now};
use smol_str::SmolStr;
use tokio_util::task::AbortOnDropHandle;

use super::dispatcher::Dispatcher;
use super::ended::{Input, Measured};
use super::engine::Engine;
use super::running::{Running, StoppedRuns};
use super::timer_queue::{TimerKey, TimerQueue};
use super::waiters::WaitersByRun;
use crate::environment::ReplySender;
use crate::environment::limiter::{Permit, Ticket};
use crate::handler::function::Callable;
use crate::handler::host::Pace;
use crate::model::history::RunRecord;
use crate::model::run::FinishedRun;
use crate::state::effects::{Effects, Notice, Queued, Record, Storage};
use crate::state::job::{JobMachine, JobRecord};
use crate::state::lane::Lane;
use crate::state::run::RunDetails;

pub(crate) struct Entry {
    pub id: SmolStr,
    pub engine: Arc<Engine>,
    pub(super) record: Mutex<JobRecord<InMemory>>,
}

/// A job, under its lock.
pub(crate) type Locked<'a> = JobMachine<MemoryEffects<'a>>;

pub(crate) struct MemoryEffects<'a>(pub &'a Arc<Entry>);

pub(crate) struct InMemory;

#[derive(Default)]
pub(crate) struct MemoryLocal {
    timer_queue: u8,
    pub(super) pace: Pace,
    /// A task is on its way to start the next queued run, which needs no permit.
    pub(super) has_dispatcher: bool,
    /// It is in the registry's list of finished jobs.
    pub(super) is_retired: bool,
}

#[derive(Default)]
pub(crate) struct MemoryExtra {
    pub(super) stopped: StoppedRuns,
    pub waiters: WaitersByRun,
    /// The place of its next queued run, if that needs a permit.
    pub(super) ticket: Option<Ticket>,
    /// The lowest number among its runs that have ended short of success. Any below that were another job's.
    pub(super) first_unsuccessful: Cell<Option<u64>>,
    /// The task that will check whether it is overdue.
    overdue_check: Option<AbortOnDropHandle<()>>,
}

impl Storage for InMemory {
    type Handler = Arc<dyn Callable>;
    type Timer = TimerKey;
    type Runs = Running;
    type Reply = Option<ReplySender>;
    type Local = MemoryLocal;
    type LocalExtra = MemoryExtra;
}

impl Entry {
    pub fn new(engine: &Arc<Engine>, id: SmolStr, timer_queue: u8, serial: u64) -> Arc<Self> {
        let record = JobRecord::new(serial, MemoryLocal { timer_queue, ..MemoryLocal::default() });
        Arc::new(Self { id, engine: Arc::clone(engine), record: Mutex::new(record) })
    }

    #[inline]
    pub fn lock<'a>(self: &'a Arc<Self>) -> Locked<'a> {
        JobMachine { record: self.record.lock(), effects: MemoryEffects(self) }
    }

    #[cold]
    fn retire(self: &Arc<Self>) {
        let evicted = self.engine.registry.0.lock().retire(self);
        drop(evicted);
    }
}

impl Locked<'_> {
    /// Whether it has nothing left to do, and the registry has yet to hear of that.
    #[inline]
    pub fn needs_retiring(&self) -> bool {
        self.is_spent() && !(self.local.is_retired && self.exists())
    }

    /// Unlocks the job, and tells the registry if it has nothing left to do.
    #[inline(always)]
    pub fn release(mut self) {
        if let Some(extra) = &mut self.extra
            && extra.local.ticket.is_some()
            && extra.queue.is_empty()
        {
            extra.local.ticket = None;
        }
        let (needs_retiring, entry) = (self.needs_retiring(), self.effects.0);
        drop(self);
        if needs_retiring {
            entry.retire();
        }
    }
}

impl<'a> MemoryEffects<'a> {
    #[inline]
    fn timer_queue(&self, job: &JobRecord<InMemory>) -> MutexGuard<'a, TimerQueue> {
        self.0.engine.timer_queues[usize::from(job.local.timer_queue)].0.lock()
    }

    /// Records and announces a run's end, and answers whoever asked for the run.
    pub(super) fn report_end(
        &self,
        job: &JobRecord<InMemory>,
        run: FinishedRun,
        (details, reply): (Option<&RunDetails>, Option<ReplySender>),
        ended_at: Micros,
    ) {
        let Entry { id, engine, .. } = &**self.0;
        let record = RunRecord::new(run, ended_at, None).of(job.handler_name(), job.group());
        engine.history.record(&record);
        if let Some(extra) = job.extra.as_ref().filter(|_| !record.outcome().is_success()) {
            let (first, number) = (&extra.local.first_unsuccessful, record.info().id.number);
            first.set(Some(first.get().map_or(number, |first| first.min(number))));
        }
        // The caller of a manual run has its id, and may well come back with it.
        if reply.is_some() {
            let input = || Some(Input::Requested(RunDetails::requested_data(details)));
            engine.ended.keep(Measured::new(record.clone()).with_input(input));
        }
        let run = record.run;
        let waiters = job.extra.as_ref().and_then(|own| own.local.waiters.take(run.info.id.number));
        let answer = (reply.is_some() || waiters.is_some()).then(|| run.clone());
        engine.announce(id, job.label(id), Notice::Ended(run));
        if let Some(run) = answer {
            waiters.unwrap_or_default().answer(&run);
            if let Some(reply) = reply {
                _ = reply.send(run);
            }
        }
    }
}

impl<'a> Effects for MemoryEffects<'a> {
    type Storage = InMemory;
    type Guard = MutexGuard<'a, JobRecord<InMemory>>;
    /// Present under `max_concurrent_runs` or a limit.
    type Permit = Option<Permit>;

    #[inline]
    fn job_id(&self) -> &SmolStr {
        &self.0.id
    }

    fn job_key(&self) -> u64 {
        self.0.engine.hash(&self.0.id)
    }

    #[inline]
    fn default_zone(&self) -> Zone {
        self.0.engine.zone
    }

    #[inline]
    fn add_timer(&mut self, job: &Record<Self>, deadline: Option<Deadline>) -> TimerKey {
        let mut timer_queue = self.timer_queue(job);
        let timer = timer_queue.reserve(Arc::clone(self.0));
        let is_earliest = deadline.is_some_and(|deadline| timer_queue.park(timer, deadline));
        drop(timer_queue);
        if is_earliest {
            self.0.engine.wake_driver();
        }
        timer
    }

    #[inline]
    fn move_timer(&mut self, job: &Record<Self>, timer: TimerKey, deadline: Deadline) {
        let is_earliest = self.timer_queue(job).park(timer, deadline);
        if is_earliest {
            self.0.engine.wake_driver();
        }
    }

    fn remove_timer(&mut self, job: &Record<Self>, timer: TimerKey) {
        self.timer_queue(job).vacate(timer);
    }

    #[inline]
    fn try_start(&mut self, job: &Record<Self>) -> Option<Self::Permit> {
        let limiter = &self.0.engine.limiter;
        match job.local.pace {
            Pace::Slow => None,
            _ if limiter.applies_to(job.settings().limits()) => {
                limiter.try_acquire(job.settings()).map(Some)
            }
            _ => Some(None),
        }
    }

    fn dispatch(&mut self, job: &mut Record<Self>) {
        let (engine, dispatcher) = (&self.0.engine, || Dispatcher::Job(Arc::downgrade(self.0)));
        if engine.shutdown.has_begun() {
            return;
        }
        if engine.limiter.applies_to(job.settings().limits()) {
            let lane = Lane::new(job.handler_name(), job.settings());
            let ticket = &mut job.extra().local.ticket;
            if ticket.as_ref().is_none_or(|ticket| ticket.lane != lane) {
                *ticket = Some(engine.limiter.join(lane, Some(dispatcher().into_waker(engine))));
            }
        } else if !std::mem::replace(&mut job.local.has_dispatcher, true) {
            dispatcher().spawn(engine);
        }
    }

    fn end_unstarted(&mut self, job: &Record<Self>, run: Queued<Self>, end: FinishedRun, now: Now) {
        if run.firing.is_retry || job.settings().is_workflow() || !job.exists() {
            self.0.engine.close_unstarted(&end, run.firing.is_retry, now.wall);
        }
        self.report_end(job, end, (run.details.as_deref(), run.reply), now.wall);
    }

    fn watch_for_success(&mut self, job: &mut Record<Self>) {
        job.extra().local.overdue_check = job.alert_at().map(|at| self.0.check_at(at));
    }

    #[inline]
    fn notify(&mut self, job: &Record<Self>, notice: Notice) {
        let Entry { id, engine, .. } = &**self.0;
        // Each new definition passes through here.
        if job.policy().priority != 0 {
            engine.limiter.note_priority();
        }
        if !matches!(notice, Notice::Changed(_)) || engine.events.is_heard() {
            engine.announce(id, job.label(id), notice);
        }
    }
}
