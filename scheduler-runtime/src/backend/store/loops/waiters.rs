//! The callers on this node who wait for a run's end.
//!
//! A run that ends here answers them at once. For one that may end elsewhere the store is asked, but
//! only once its handle is awaited, so a handle that is dropped costs no query.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::internal::{Micros, to_micros};
use smallvec::SmallVec;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::backend::store::workflow::manage::ended_step;
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::ReplySender;
use crate::model::error::Error;
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::run::{FinishedRun, RunHandle, RunId, RunInfo};
use crate::state::queue::Requested;
use crate::support::backoff::Backoff;

pub(crate) struct Waiters {
    runs: Mutex<HashMap<RunId, Awaited>>,
    on_await: mpsc::UnboundedSender<RunId>,
    newly_awaited: tokio::sync::Mutex<mpsc::UnboundedReceiver<RunId>>,
    wants_look: Notify,
}

struct Awaited {
    info: RunInfo,
    /// Each with when the run ended before, if it is being retried.
    replies: SmallVec<[(ReplySender, Option<Micros>); 1]>,
    trace: Trace,
}

/// What a run that has ended elsewhere leaves behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trace {
    /// A record in the history and a notification, as a manual run does, or one that is watched.
    Certain,
    /// It was enqueued by this time. It has a record, unless it simply succeeded.
    Enqueued(Micros),
    /// It was enqueued in the application's transaction with this number. It has a record, unless
    /// that was rolled back.
    InTransaction(i64),
    /// It may have a record.
    Uncertain,
}

impl Default for Waiters {
    fn default() -> Self {
        let (on_await, newly_awaited) = mpsc::unbounded_channel();
        let (runs, wants_look) = Default::default();
        Self { runs, on_await, newly_awaited: newly_awaited.into(), wants_look }
    }
}

impl Waiters {
    fn add(&self, info: &RunInfo, trace: Trace, reply: (ReplySender, Option<Micros>)) {
        let new = || Awaited { info: info.clone(), replies: SmallVec::new(), trace };
        self.runs.lock().entry(info.id).or_insert_with(new).replies.push(reply);
    }

    /// `after` is when the run ended before, if it is being retried.
    pub fn handle(&self, info: RunInfo, trace: Trace, after: Option<Micros>) -> RunHandle {
        let (reply, result) = oneshot::channel();
        self.add(&info, trace, (reply, after));
        RunHandle { on_await: Some(self.on_await.clone()), ..RunHandle::new(info, result) }
    }

    /// Answers the callers for whom `is_due` holds, given when the run ended before.
    pub fn answer(&self, run: &FinishedRun, is_due: impl Fn(Option<Micros>) -> bool) {
        let mut runs = self.runs.lock();
        let Some(mut awaited) = runs.remove(&run.info.id) else { return };
        let (due, later): (SmallVec<[_; 1]>, _) =
            awaited.replies.into_iter().partition(|(_, after)| is_due(*after));
        awaited.replies = later;
        runs.extend((!awaited.replies.is_empty()).then_some((run.info.id, awaited)));
        drop(runs);
        due.into_iter()
            .filter(|(own, _)| !own.is_closed())
            .for_each(|(own, _)| _ = own.send(run.clone()));
    }

    pub fn look_soon(&self) {
        self.wants_look.notify_one();
    }

    pub fn clear(&self) {
        self.runs.lock().clear();
    }
}

/// Gives a caller the handle of the manual run that `request` queues. `after` is when the run ended
/// before, if this is its retry.
pub(crate) fn await_run(
    node: &StoreNode,
    after: Option<Micros>,
    request: impl FnOnce() -> Result<Requested, Error>,
) -> Result<RunHandle, Error> {
    let handle = node.engine.request_run(|reply| {
        request().inspect(|own| node.waiters.add(&own.info, Trace::Certain, (reply, after)))
    })?;
    Ok(RunHandle { on_await: Some(node.waiters.on_await.clone()), ..handle })
}

/// The loop that looks for the ends of awaited runs.
pub(crate) struct Watcher<'a> {
    pub node: &'a StoreNode,
}

impl Watcher<'_> {
    pub async fn run(self) {
        let (waiters, interval) = (&self.node.waiters, self.node.store.poll_interval);
        let mut newly_awaited = waiters.newly_awaited.lock().await;
        let mut awaited: HashSet<RunId> = waiters.runs.lock().keys().copied().collect();
        let (mut retry, mut wait) = (Backoff::new(Duration::from_millis(5), interval), None);
        let mut pruned_at = self.node.now().steady;
        loop {
            let mut new = Vec::new();
            tokio::select! {
                _ = newly_awaited.recv_many(&mut new, usize::MAX) => retry.reset(),
                () = waiters.wants_look.notified() => {}
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            }
            awaited.extend(&new);
            {
                let (mut runs, now) = (waiters.runs.lock(), self.node.now().steady);
                if now - pruned_at >= to_micros(interval) {
                    pruned_at = now;
                    runs.retain(|_, own| {
                        own.replies.retain(|(reply, _)| !reply.is_closed());
                        !own.replies.is_empty()
                    });
                    runs.shrink_to(BATCH);
                }
                // Callers who come one by one must not each cost a look at all the others.
                if new.is_empty() {
                    awaited.retain(|run| runs.contains_key(run));
                    new.extend(&awaited);
                }
            }
            let mut is_settled = wait.is_none() || new.len() == awaited.len();
            for some in new.chunks(BATCH) {
                let looked = match self.look(some, true).await {
                    // A tool may have the right only to read.
                    Err(error) if error.is_from_database() => self.look(some, false).await,
                    looked => looked,
                };
                is_settled &= looked.unwrap_or_else(|error| {
                    self.node.log_store_error("poll", &error);
                    false
                });
            }
            wait = (!is_settled).then(|| retry.next());
        }
    }

    /// Answers for those of the runs that have ended. Returns whether the node will hear of the ends of
    /// all the others.
    async fn look(&self, runs: &[RunId], may_write: bool) -> Result<bool, Error> {
        let (node, waiters) = (self.node, &self.node.waiters);
        let runs: Vec<_> = {
            let all = waiters.runs.lock();
            runs.iter()
                .filter_map(|run| all.get(run))
                .map(|own| (own.info.clone(), own.trace))
                .collect()
        };
        if runs.is_empty() {
            return Ok(true);
        }
        let ids = |select: fn(&(RunInfo, Trace)) -> bool| {
            Vec::from_iter(runs.iter().filter(|own| select(own)).map(|(info, _)| info.id))
        };
        let unwatched = ids(|(info, trace)| *trace != Trace::Certain && !info.is_step());
        let unwatched = if may_write { unwatched } else { Vec::new() };
        let transactions = runs.iter().filter(|_| may_write).filter_map(|(_, trace)| match trace {
            Trace::InTransaction(id) => Some(*id),
            _ => None,
        });
        let transactions = Vec::from_iter(transactions);

        // Each statement sees what was committed before it, so their order matters.
        let store = &node.reserved;
        let mut session =
            if unwatched.is_empty() { store.read().await? } else { store.write().await? };
        let ended = session.ended_transactions(&transactions);
        let watched = session.watch_runs(&unwatched);
        let queued = session.find_queued(&ids(|(_, trace)| *trace != Trace::Certain));
        let records = session.find_runs(&ids(|(info, _)| !info.is_step()));
        session.finish().await?;
        let (ended, watched) = (session.get(ended).await?, session.get(watched).await?);
        let queued: HashSet<_> = session.get(queued).await?.iter().map(|row| row.id).collect();
        let records = session.get(records).await?;
        drop(session);

        for record in &records {
            waiters.answer(&record.run, |after| Some(record.ended_at) > after);
        }
        let (recorded, mut is_settled) =
            (HashSet::<_>::from_iter(records.iter().map(|own| own.info().id)), true);
        for (info, trace) in runs.into_iter().filter(|(_, trace)| *trace != Trace::Certain) {
            let id = info.id;
            let is_uncommitted =
                matches!(trace, Trace::InTransaction(own) if !ended.contains(&own));
            if watched.contains(&id) {
                waiters.runs.lock().entry(id).and_modify(|own| own.trace = Trace::Certain);
            } else if queued.contains(&id) || is_uncommitted {
                is_settled &= info.is_step();
            } else if let Some(run) =
                self.unrecorded_end(info, trace).await?.filter(|_| !recorded.contains(&id))
            {
                waiters.answer(&run, |_| true);
            } else {
                waiters.runs.lock().remove(&id);
            }
        }
        Ok(is_settled)
    }

    /// How a run has ended that is neither in the queue nor in the history, if that can be known.
    async fn unrecorded_end(
        &self,
        info: RunInfo,
        trace: Trace,
    ) -> Result<Option<FinishedRun>, Error> {
        let kept_since = self.node.now().wall - to_micros(self.node.store.retention);
        Ok(Some(match trace {
            _ if info.is_step() => {
                return Ok(ended_step(self.node, info.id).await?.map(|record| record.run));
            }
            Trace::Enqueued(at) if at > kept_since => {
                FinishedRun { attempts: 1, ..FinishedRun::unstarted(info, Outcome::Succeeded) }
            }
            Trace::InTransaction(_) if info.id.job.cast_signed() > kept_since => {
                FinishedRun::unstarted(info, Outcome::Skipped(SkipReason::Removed))
            }
            Trace::Enqueued(_) | Trace::InTransaction(_) => {
                let unknown = Outcome::failed("the run has ended, and how is no longer kept");
                FinishedRun::unstarted(info, unknown)
            }
            Trace::Certain | Trace::Uncertain => return Ok(None),
        }))
    }
}
