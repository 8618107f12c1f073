//! The task that lasts as long as the scheduler: it drives the timers, and then shuts both backends
//! down. [`Shutdown`](crate::environment::shutdown) says what holds meanwhile.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::memory::driver::Driver;
use super::memory::engine::Engine;
use super::memory::entry::Entry;
use super::memory::running::info_of_control;
use super::operations::StoreBackend;
use crate::environment::shutdown::LAST_CALL;
use crate::model::outcome::SkipReason;
use crate::support::panics::drop_contained;

/// Clears the backends and publishes the report when dropped.
pub(crate) struct Teardown {
    pub engine: Arc<Engine>,
    pub store: Option<Arc<dyn StoreBackend>>,
}

impl Teardown {
    pub fn spawn(self, token: Option<CancellationToken>, shutdown_timeout: Duration) {
        let link = token.map(|token| self.engine.shutdown.follow(token));
        let (driver, runtime) = (Driver::new(&self.engine), self.engine.runtime.clone());
        runtime.spawn(async move {
            tokio::select! {
                biased;
                () = driver.run() => {}
                never = self.engine.limiter.keep_time() => never,
            }
            drop(link);
            self.drain(shutdown_timeout).await;
        });
    }

    /// Waits for active runs, up to the deadline.
    async fn drain(self, deadline: Duration) {
        let (engine, store) = (&self.engine, self.store.as_deref());
        let now = engine.clock.sync();
        let enter = |entry: &Arc<Entry>| {
            let mut job = entry.lock();
            job.withdraw(SkipReason::Shutdown, now, |_| true);
            for control in job.running.controls().to_vec() {
                engine.shutdown.enter(info_of_control(job.job_ref(), &control), &control);
            }
        };
        engine.registry.0.lock().iter().for_each(enter);
        engine.stop_standalone(now);
        store.inspect(|store| store.enter_runs());

        let writing = async {
            if let Some(store) = store {
                store.all_written().await;
            }
            engine.sources.mark_the_rest().await;
        };
        engine.shutdown.drain(deadline, writing).await;
        _ = timeout(LAST_CALL, engine.sources.close()).await;
        if let Some(store) = store {
            store.leave().await;
        }
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        let engine = &self.engine;
        engine.shutdown.begin();
        let now = engine.clock.read();
        let registry = std::mem::take(&mut *engine.registry.0.lock());
        for entry in registry.iter() {
            let mut job = entry.lock();
            let discarded = job.undefine(SkipReason::Shutdown, now);
            let running = std::mem::take(&mut job.running);
            let waiters = job.extra.as_mut().map(|extra| std::mem::take(&mut extra.local.waiters));
            drop(job);
            drop((discarded, running, waiters));
        }
        engine.clear_standalone(now);
        let services = engine.services.0.lock().take();
        drop_contained((services, engine.workflows.clear()));
        self.store.as_ref().inspect(|store| store.clear());
        engine.shutdown.publish(&engine.events);
    }
}
