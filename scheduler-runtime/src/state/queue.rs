//! Runs that wait their turn.
//!
//! A job has at most one usher: a task that waits for room under `max_concurrent_runs`, starts the
//! first run in the line and stays with it. So waiting jobs take turns, however long their lines.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use scheduler_core::internal::{Admission, Arrival, History, Now, Slot};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::job::{Entry, JobData, Locked, TriggerKey};
use super::notice::Notice;
use crate::executor::run_future::RunFuture;
use crate::handler::active_run::Firing;
use crate::handler::function::Callable;
use crate::handler::job::Settings;
use crate::handler::record::{Flag, RunDetails};
use crate::model::error::{Error, ErrorKind};
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::plan::STEP_RUN;
use crate::model::run::{FinishedRun, RunHandle, RunInfo};

const MAX_MANUAL_RUNS_WAITING: usize = 1024;

/// A run that hasn't started.
pub(crate) struct QueuedRun {
    pub firing: Firing,
    pub details: Option<Box<RunDetails>>,
}

impl QueuedRun {
    pub fn info(&self, job: &Locked<'_>) -> RunInfo {
        job.run_info(self.firing.number, self.firing.slot.scheduled, self.details.as_deref())
    }
}

impl Locked<'_> {
    pub fn request_run(&mut self, data: Option<Value>, now: Now) -> Result<RunHandle, Error> {
        self.check_queue()?;
        let firing = Firing::manual(self.next_serial(), now.wall);
        Ok(self.request(firing, data))
    }

    pub(crate) fn request_retry(&mut self, run: &RunInfo, now: Now) -> Result<RunHandle, Error> {
        if self.extra.as_ref().is_some_and(|extra| run.id.number <= extra.removed_serial) {
            return Err(Error::job_of_run_removed(run.id));
        } else if Settings::or_default(&self.settings).steps.is_none() {
            return Err(Error::invalid(format!("job {:?} is no longer a workflow", self.entry.id)));
        }
        self.check_queue()?;
        Ok(self.request(Firing { is_retry: true, ..Firing::within(run, run.id.number, now) }, None))
    }

    /// Makes a blank job the one that a step runs as, and asks for its run.
    pub(crate) fn request_step(
        &mut self,
        handler: Arc<dyn Callable>,
        settings: Settings,
        now: Now,
    ) -> RunHandle {
        let firing = (settings.step.as_ref()).map_or(Firing::manual(STEP_RUN, now.wall), |role| {
            Firing::within(&role.info, STEP_RUN, now)
        });
        (self.handler, self.settings) = (Some(handler), Some(Arc::new(settings)));
        self.request(firing, None)
    }

    fn check_queue(&self) -> Result<(), Error> {
        if self.queue().filter(|firing| firing.arrival == Arrival::Manual).count()
            >= MAX_MANUAL_RUNS_WAITING
        {
            let message = format!(
                "job {:?} has {MAX_MANUAL_RUNS_WAITING} manual runs waiting already",
                self.entry.id
            );
            return Err(Error::new(ErrorKind::LineFull, message));
        }
        Ok(())
    }

    fn request(&mut self, firing: Firing, data: Option<Value>) -> RunHandle {
        let ahead =
            self.running.len() + self.queue().filter(|firing| !self.is_held_back(firing)).count();
        let queued = self.policy().admit(Arrival::Manual, ahead) != Admission::Start
            || self
                .engine()
                .run_permits
                .as_ref()
                .is_some_and(|run_permits| run_permits.available_permits() == 0);
        let (reply, result) = oneshot::channel();
        let details = RunDetails {
            trigger_id: None,
            data: data.map(Arc::new),
            reply: Mutex::new(Some(reply)),
        };
        let firing = Firing { defies_pause: self.is_paused(), ..firing };
        let request = QueuedRun { firing, details: Some(Box::new(details)) };
        let info = request.info(self);
        self.enqueue(request);
        RunHandle { info, queued, result }
    }

    /// Lines up missed slots, and returns how many older ones had to make room.
    #[cold]
    pub(crate) fn catch_up(
        &mut self,
        index: usize,
        earlier: Vec<Slot>,
        mut latest: QueuedRun,
        now: Now,
    ) -> u64 {
        for slot in earlier {
            let JobData { triggers, serial, .. } = &mut **self;
            let mut request = triggers[index].request(slot, serial);
            (request.firing.arrival, request.firing.is_awaited) = (Arrival::CatchUp, false);
            self.enqueue(request);
        }
        let trigger = latest.firing.trigger;
        latest.firing.arrival = Arrival::CatchUp;
        self.enqueue(latest);

        let is_catching_up =
            |firing: &&Firing| firing.arrival == Arrival::CatchUp && firing.trigger == trigger;
        let numbers =
            self.queue().filter(is_catching_up).rev().skip(self.policy().max_catch_up as usize);
        let excess: std::collections::HashSet<_> = numbers.map(|firing| firing.number).collect();
        for request in self.take_waiting(|firing| excess.contains(&firing.number)) {
            self.follow_run(&request.firing, History::skipped_at(now.wall), now);
        }
        excess.len() as u64
    }

    #[inline(never)]
    pub(crate) fn enqueue(&mut self, request: QueuedRun) {
        self.extra().queue.push_back(request);
        self.dispatch();
    }

    /// Skips the slots that wait, in favour of one from `trigger`. Another trigger's slot that only waits for
    /// its usher has as good as started.
    #[inline(never)]
    pub(crate) fn supersede(&mut self, trigger: Option<TriggerKey>, now: Now) {
        let next = self.first_startable().and_then(|position| self.queue().nth(position));
        let spared = next.filter(|next| next.trigger != trigger).map(|next| next.number);
        self.withdraw(SkipReason::Superseded, now, |firing| {
            firing.is_recurring() && Some(firing.number) != spared
        });
    }

    /// Skips the waiting runs that `select` picks.
    #[inline(never)]
    pub(crate) fn withdraw(
        &mut self,
        reason: SkipReason,
        now: Now,
        select: impl Fn(&Firing) -> bool,
    ) {
        for request in self.take_waiting(select) {
            self.turn_away(request, Outcome::Skipped(reason.clone()), now);
        }
    }

    /// Cancels a run, going or waiting, and returns whether there was one.
    pub(crate) fn cancel(&mut self, number: u64, now: Now) -> bool {
        let engine = self.engine();
        if let Some(record) = self.running.find(number) {
            record.alert(Flag::CancelRequested, true);
            record.token(Some(engine)).cancel();
            return true;
        }
        let Some(request) = self.take_waiting(|firing| firing.number == number).pop() else {
            return false;
        };
        self.turn_away(request, Outcome::Cancelled(CancelReason::Requested), now);
        true
    }

    /// Ends a run that never started.
    #[inline(never)]
    pub(crate) fn turn_away(&mut self, request: QueuedRun, outcome: Outcome, now: Now) {
        self.failures().skipped += 1;
        if request.firing.arrival == Arrival::OneShot {
            self.note_plan_missed(request.firing.slot.scheduled, &outcome);
        }
        let finished = FinishedRun::unstarted(request.info(self), outcome);
        if self.journal().is_none() {
            self.engine().history.record(&finished, now.wall);
        }
        if request.firing.is_retry {
            self.tell(Notice::RetryTurnedAway(finished.clone()));
        }
        self.tell(Notice::TurnedAway(finished.clone()));
        request.details.inspect(|details| details.answer(&finished));
        self.follow_run(&request.firing, History::skipped_at(now.wall), now);
    }

    /// Sends for an usher if a run in the line could start.
    #[inline]
    pub(crate) fn dispatch(&mut self) {
        if self.extra.as_ref().is_some_and(|extra| !extra.has_dispatcher && extra.journal.is_none())
            && self.next_in_queue().is_some()
        {
            self.extra().has_dispatcher = true;
            spawn_dispatcher(Arc::clone(self.entry));
        }
    }

    fn next_in_queue(&self) -> Option<usize> {
        self.first_startable().filter(|_| !self.engine().shutdown.has_begun())
    }

    /// The position of the first run in the line that the job itself would let start.
    pub(crate) fn first_startable(&self) -> Option<usize> {
        let has_room = self.policy().admit(Arrival::Manual, self.running.len()) == Admission::Start;
        has_room.then(|| self.queue().position(|firing| !self.is_held_back(firing)))?
    }

    pub(crate) fn is_held_back(&self, firing: &Firing) -> bool {
        self.is_paused() && !firing.defies_pause
    }

    fn take_waiting(&mut self, select: impl Fn(&Firing) -> bool) -> Vec<QueuedRun> {
        let Some(extra) = &mut self.extra else { return Vec::new() };
        let (taken, kept): (Vec<_>, Vec<_>) =
            extra.queue.drain(..).partition(|request| select(&request.firing));
        extra.queue = kept.into();
        taken
    }
}

fn spawn_dispatcher(entry: Arc<Entry>) {
    let engine = Arc::clone(&entry.engine);
    engine.runtime.spawn(async move {
        let mut permit = match &entry.engine.run_permits {
            Some(run_permits) => Arc::clone(run_permits).acquire_owned().await.ok(),
            None => None,
        };
        if let Some(run_future) =
            poll_fn(|cx| Poll::Ready(start_next(&entry, permit.take(), cx))).await
        {
            run_future.await;
        }
    });
    engine.share_last_woken();
}

fn start_next(
    entry: &Arc<Entry>,
    permit: Option<OwnedSemaphorePermit>,
    cx: &mut Context<'_>,
) -> Option<RunFuture> {
    let mut now = entry.engine.clock.sync();
    // Shutdown waits for the user's state to be let go of.
    let _awaited = entry.engine.shutdown.hold();
    let services = entry.engine.services().ok()?;
    let mut job = entry.lock();
    job.extra().has_dispatcher = false;
    let request = job.next_in_queue().and_then(|position| job.extra().queue.remove(position))?;
    let trigger = job.position(&request.firing);
    let start = job.start(trigger, request, permit, now)?;
    job.dispatch();
    drop(job);
    RunFuture::launch(Arc::clone(entry), start, &services, cx, &mut now)
}
