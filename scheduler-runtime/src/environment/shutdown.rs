//! Stopping.
//!
//! 1. The flag goes up before anything else happens, and a run starts only under its job's lock
//!    with the flag down. So once every job has been locked in turn, the ledger holds every run.
//! 2. A run that ends with the flag up enters the report under its job's lock, so none is missed.
//! 3. The report is published last, and also if the runtime is dropped first, so nobody who waits
//!    for it hangs.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::backend::engine::Engine;
use crate::handler::contained::drop_contained;
use crate::handler::record::{Flag, RunControl};
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::run::{FinishedRun, RunId, RunInfo};
use crate::model::shutdown_report::ShutdownReport;
use crate::state::job::Entry;

/// After the deadline, runs that haven't let themselves be dropped are abandoned once none has for
/// this long: they are blocking their threads.
const LAST_CALL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Shutdown {
    switch: Arc<Switch>,
    /// Cancelled when there is no more waiting for work to end by itself.
    overdue: CancellationToken,
    /// Workers, and work from `JobContext::spawn`.
    tasks: TaskTracker,
    ledger: Mutex<Ledger>,
    emptied: Notify,
    published: watch::Sender<Option<ShutdownReport>>,
}

#[derive(Default)]
struct Switch {
    flag: AtomicBool,
    token: CancellationToken,
}

struct Ledger {
    unfinished: HashMap<RunId, (RunInfo, Arc<RunControl>)>,
    report: ShutdownReport,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { unfinished: HashMap::new(), report: ShutdownReport::EMPTY }
    }
}

/// Whether shutdown had a hand in the end of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ShutdownEffect {
    Ended,
    Dropped,
    Abandoned,
}

/// Clears the engine and publishes the report when dropped.
pub(crate) struct Teardown(pub Arc<Engine>);

impl Wake for Switch {
    fn wake(self: Arc<Self>) {
        self.flag.store(true, Ordering::SeqCst);
        self.token.cancel();
    }
}

impl Shutdown {
    pub fn begin(&self) {
        Arc::clone(&self.switch).wake();
    }

    /// Brings the deadline forward to now.
    pub fn hurry(&self) {
        self.overdue.cancel();
    }

    #[inline]
    pub fn has_begun(&self) -> bool {
        self.switch.flag.load(Ordering::SeqCst)
    }

    pub(crate) async fn begun(&self) {
        self.switch.token.cancelled().await;
    }

    /// Does `work`, but drops it if shutdown begins first.
    pub async fn unless_begun<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.begun() => None,
            result = work => Some(result),
        }
    }

    pub fn child_token(&self) -> CancellationToken {
        self.switch.token.child_token()
    }

    /// Begins shutdown when the user's token is cancelled, for as long as the result is kept. The
    /// switch is itself the waker, so the flag is up by the time that their `cancel` returns.
    pub(crate) fn follow(
        &self,
        token: CancellationToken,
    ) -> Pin<Box<WaitForCancellationFutureOwned>> {
        let mut cancelled = Box::pin(token.cancelled_owned());
        let waker = Waker::from(Arc::clone(&self.switch));
        if cancelled.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            self.begin();
        }
        cancelled
    }

    /// Makes shutdown wait until the result is dropped.
    pub(crate) fn hold(&self) -> TaskTrackerToken {
        self.tasks.token()
    }

    pub(crate) fn record(&self, run: FinishedRun, shutdown_effect: ShutdownEffect) {
        let Ledger { unfinished, report } = &mut *self.ledger.lock();
        unfinished.remove(&run.info.id);
        if shutdown_effect == ShutdownEffect::Dropped {
            report.dropped.push(run.info.clone());
        }
        match run.outcome {
            _ if shutdown_effect == ShutdownEffect::Abandoned => report.abandoned.push(run.info),
            Outcome::Cancelled(_) | Outcome::TimedOut => report.cut_off.push(run),
            _ if shutdown_effect == ShutdownEffect::Dropped => report.cut_off.push(run),
            Outcome::Skipped(_) => {}
            _ => report.finished.push(run),
        }
        if unfinished.is_empty() {
            self.emptied.notify_one();
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.published.borrow().is_some()
    }

    pub async fn report(&self) -> ShutdownReport {
        let mut published = self.published.subscribe();
        published
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|report| report.clone())
            .unwrap_or(ShutdownReport::EMPTY)
    }

    fn outstanding(&self) -> usize {
        self.ledger.lock().unfinished.len() + self.tasks.len()
    }

    /// Runs come first, since they can spawn more work.
    async fn all_ended(&self) {
        while !self.ledger.lock().unfinished.is_empty() {
            self.emptied.notified().await;
        }
        self.tasks.wait().await;
    }
}

impl Engine {
    /// Spawns work that shutdown waits for, and aborts at its deadline.
    pub fn spawn_awaited<F>(self: &Arc<Self>, owner: RunInfo, work: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let hold = self.shutdown.hold();
        let (alive, mut ended) = oneshot::channel::<()>();
        let task = self.runtime.spawn(async move {
            let _alive = alive;
            work.await
        });
        let (engine, abort) = (Arc::clone(self), task.abort_handle());
        self.runtime.spawn(async move {
            let _hold = hold;
            if engine.shutdown.overdue.run_until_cancelled(&mut ended).await.is_none() {
                engine.shutdown.ledger.lock().report.dropped.push(owner);
                abort.abort();
                _ = ended.await;
            }
        });
        task
    }
}

impl Teardown {
    /// Waits for running work, up to the deadline.
    pub async fn drain(self, deadline: Duration) {
        let (engine, shutdown) = (&self.0, &self.0.shutdown);
        self.enter_runs();
        shutdown.tasks.close();
        if let Some(run_permits) = &engine.run_permits {
            run_permits.close();
        }
        let all_done = async {
            shutdown.all_ended().await;
            #[cfg(feature = "_store")]
            if let Some(stored) = engine.stored() {
                stored.all_written().await;
            }
            engine.sources.mark_the_rest().await;
        };
        _ = shutdown.overdue.run_until_cancelled(timeout(deadline, all_done)).await;

        shutdown.hurry();
        let unfinished: Vec<_> = shutdown
            .ledger
            .lock()
            .unfinished
            .values()
            .map(|(_, record)| Arc::clone(record))
            .collect();
        unfinished.iter().for_each(|record| record.alert(Flag::Overdue, true));
        let mut outstanding = shutdown.outstanding();
        while timeout(LAST_CALL, shutdown.all_ended()).await.is_err()
            && shutdown.outstanding() < outstanding
        {
            outstanding = shutdown.outstanding();
        }
        _ = timeout(LAST_CALL, engine.sources.close()).await;
        #[cfg(feature = "_store")]
        if let Some(stored) = engine.stored() {
            stored.leave().await;
        }
    }

    /// Turns the waiting runs away, and enters the going ones in the ledger.
    fn enter_runs(&self) {
        let engine = &self.0;
        let now = engine.clock.sync();
        let enter = |entry: &Arc<Entry>| {
            let mut job = entry.lock();
            job.withdraw(SkipReason::Shutdown, now, |_| true);
            for (info, record) in job.running_info().into_iter().zip(job.running.records().iter()) {
                engine
                    .shutdown
                    .ledger
                    .lock()
                    .unfinished
                    .insert(info.id, (info, Arc::clone(record)));
            }
        };
        engine.registry.0.lock().iter().for_each(enter);
        engine.workflows.active_steps().iter().for_each(enter);
        #[cfg(feature = "_store")]
        engine.stored().iter().flat_map(|stored| stored.stand_ins()).for_each(|own| enter(&own));
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        let (engine, shutdown) = (&self.0, &self.0.shutdown);
        shutdown.begin();
        let now = engine.clock.read();
        let registry = std::mem::take(&mut *engine.registry.0.lock());
        for entry in registry.iter() {
            let mut job = entry.lock();
            let discarded = job.undefine(SkipReason::Shutdown, now);
            let running = std::mem::take(&mut job.running);
            drop(job);
            drop(discarded);
            drop_contained(running);
        }
        let services = engine.services.0.lock().take();
        drop_contained((services, engine.workflows.clear()));
        #[cfg(feature = "_store")]
        drop_contained(engine.stored().map(|stored| stored.clear()));

        let Ledger { unfinished, mut report } = std::mem::take(&mut *shutdown.ledger.lock());
        for (info, record) in unfinished.into_values() {
            report.abandoned.push(info);
            record.details.as_ref().inspect(|details| *details.reply.lock() = None);
        }
        engine.events.close();
        shutdown.published.send_replace(Some(report));
    }
}
