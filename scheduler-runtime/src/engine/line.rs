//! Runs that wait their turn.
//!
//! A job has at most one usher: a task that waits for room under `max_concurrent_runs`, starts the
//! first run in the line and stays with it. So waiting jobs take turns, however long their lines.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use scheduler_core::internal::{Admission, Arrival, History, Now, Slot};
use serde_json::Value;
use tokio::sync::oneshot;

use super::entry::{Entry, Locked};
use super::flight::Flight;
use super::record::{Details, Firing};
use crate::error::{Error, ErrorKind};
use crate::event::Event;
use crate::outcome::{CancelReason, Outcome, SkipReason};
use crate::run::{FinishedRun, RunHandle};

const MAX_MANUAL_RUNS_WAITING: usize = 1024;

/// A run that hasn't started.
pub(super) struct Request {
    pub firing: Firing,
    pub reply: Option<oneshot::Sender<FinishedRun>>,
}

impl Locked<'_> {
    pub fn request_run(&mut self, data: Option<Value>, now: Now) -> Result<RunHandle, Error> {
        if self.count_waiting(|firing| firing.arrival == Arrival::Manual) >= MAX_MANUAL_RUNS_WAITING
        {
            let message = format!(
                "job {:?} has {MAX_MANUAL_RUNS_WAITING} manual runs waiting already",
                self.entry.id
            );
            return Err(Error::new(ErrorKind::LineFull, message));
        }
        let ahead = self.running.len() + self.count_waiting(|firing| !self.holds_back(firing));
        let queued = self.policy().admit(Arrival::Manual, ahead) != Admission::Start
            || self.engine().gate.as_ref().is_some_and(|gate| gate.available_permits() == 0);
        let firing = Firing {
            defies_pause: self.is_paused(),
            details: data
                .map(|data| Box::new(Details { trigger_id: None, data: Some(Arc::new(data)) })),
            ..Firing::manual(self.next_serial(), now.wall)
        };
        let (reply, result) = oneshot::channel();
        let info = firing.info(self.entry);
        self.join_line(Request { firing, reply: Some(reply) });
        Ok(RunHandle { info, queued, result })
    }

    /// Lines up missed slots, and returns how many older ones had to make room.
    #[cold]
    pub(super) fn catch_up(
        &mut self,
        index: usize,
        earlier: Vec<Slot>,
        latest: Slot,
        now: Now,
    ) -> u64 {
        for slot in earlier.into_iter().chain([latest]) {
            let mut request = self.request_for(index, slot);
            request.firing.arrival = Arrival::CatchUp;
            request.firing.is_awaited &= slot == latest;
            self.join_line(request);
        }
        let key = Some(self.triggers[index].key);
        let is_catching_up =
            |firing: &Firing| firing.arrival == Arrival::CatchUp && firing.trigger == key;
        let excess =
            self.count_waiting(is_catching_up).saturating_sub(self.policy().max_catch_up as usize);
        let mut left = excess;
        let oldest = self.take_waiting(|firing| {
            is_catching_up(firing) && left.checked_sub(1).inspect(|less| left = *less).is_some()
        });
        oldest.iter().for_each(|request| {
            self.follow_run(&request.firing, History::skipped_at(now.wall), now)
        });
        excess as u64
    }

    pub(super) fn join_line(&mut self, request: Request) {
        self.extra().line.push_back(request);
        self.call_usher();
    }

    /// Skips the waiting runs that `select` picks.
    pub(super) fn withdraw(
        &mut self,
        reason: SkipReason,
        now: Now,
        select: impl FnMut(&Firing) -> bool,
    ) {
        for request in self.take_waiting(select) {
            self.turn_away(request, Outcome::Skipped(reason.clone()), now);
        }
    }

    /// Cancels a run, going or waiting, and returns whether there was one.
    pub(super) fn cancel(&mut self, number: u64, now: Now) -> bool {
        if let Some(run) = self.running.iter().find(|run| run.firing.number == number) {
            run.request_cancel();
            return true;
        }
        let request = self.take_waiting(|firing| firing.number == number).pop();
        request
            .map(|request| {
                self.turn_away(request, Outcome::Cancelled(CancelReason::Requested), now)
            })
            .is_some()
    }

    /// Ends a run that never started.
    pub(super) fn turn_away(&mut self, request: Request, outcome: Outcome, now: Now) {
        let Request { firing, reply } = request;
        self.stats.troubles().skipped += 1;
        #[cfg(feature = "metrics")]
        crate::metrics::ended(&self.label(), &outcome, None);
        let job = self.entry.id.as_str();
        if outcome == Outcome::Skipped(SkipReason::Overlap) {
            tracing::info!(job, "{outcome}");
        } else {
            tracing::debug!(job, "{outcome}");
        }
        if reply.is_some() || self.engine().events.is_heard() {
            self.publish(FinishedRun::unstarted(firing.info(self.entry), outcome), reply);
        }
        self.follow_run(&firing, History::skipped_at(now.wall), now);
    }

    /// Tells listeners, and whoever asked for the run, that it has ended.
    pub(super) fn publish(
        &self,
        finished: FinishedRun,
        reply: Option<oneshot::Sender<FinishedRun>>,
    ) {
        self.engine().events.emit(|| match finished.clone() {
            FinishedRun { info, outcome: Outcome::Skipped(reason), .. } => {
                Event::Skipped { run: info, reason }
            }
            finished => Event::Finished(finished),
        });
        if let Some(reply) = reply {
            _ = reply.send(finished);
        }
    }

    /// Sends for an usher if a run in the line could start.
    #[inline]
    pub(super) fn call_usher(&mut self) {
        if self.extra.as_ref().is_some_and(|extra| !extra.has_usher)
            && self.next_in_line().is_some()
        {
            self.extra().has_usher = true;
            send_usher(Arc::clone(self.entry));
        }
    }

    fn next_in_line(&self) -> Option<usize> {
        let has_room = self.policy().admit(Arrival::Manual, self.running.len()) == Admission::Start;
        let line =
            &self.extra.as_ref().filter(|_| has_room && !self.engine().shutdown.has_begun())?.line;
        line.iter().position(|request| !self.holds_back(&request.firing))
    }

    pub(super) fn holds_back(&self, firing: &Firing) -> bool {
        self.is_paused() && !firing.defies_pause
    }

    fn count_waiting(&self, select: impl Fn(&Firing) -> bool) -> usize {
        self.extra
            .iter()
            .flat_map(|extra| &extra.line)
            .filter(|request| select(&request.firing))
            .count()
    }

    fn take_waiting(&mut self, mut select: impl FnMut(&Firing) -> bool) -> Vec<Request> {
        let Some(extra) = &mut self.extra else { return Vec::new() };
        let (taken, kept): (Vec<_>, Vec<_>) =
            extra.line.drain(..).partition(|request| select(&request.firing));
        extra.line = kept.into();
        taken
    }
}

fn send_usher(entry: Arc<Entry>) {
    let engine = Arc::clone(&entry.engine);
    engine.runtime.spawn(async move {
        let engine = &entry.engine;
        let permit = match &engine.gate {
            Some(gate) => Arc::clone(gate).acquire_owned().await.ok(),
            None => None,
        };
        let mut now = engine.clock.sync();
        let mut start = {
            let mut job = entry.lock();
            job.extra().has_usher = false;
            let request = job.next_in_line().and_then(|position| job.extra().line.remove(position));
            let start = request.and_then(|request| job.start(request, permit, now));
            job.call_usher();
            start.zip(engine.services().ok())
        };
        let launch = poll_fn(|cx| {
            Poll::Ready(
                start
                    .take()
                    .and_then(|(start, services)| Flight::launch(start, &services, cx, &mut now)),
            )
        });
        if let Some(flight) = launch.await {
            flight.await;
        }
    });
    engine.share_last_woken();
}
