//! The engine. Jobs that live in a store follow the same rules, by way of `stored`.
//!
//! A trigger that isn't due is a seat in an [`timer_queue`]. One [`driver`] task sleeps until the
//! earliest deadline and releases the due seats; each agenda's [`worker`] takes them one at a time,
//! [fire](firing) them and poll each run once. Only a run that is pending keeps a task, as a
//! [`run_future`].
//!
//! What always holds:
//!
//! 1. Locks are taken in the order registry, job, then any one of agenda, record and shutdown ledger;
//!    `flows` says where a workflow's come. No handler or middleware is polled under a lock.
//! 2. A run starts only under its job's lock, which is where pause, removal and shutdown are
//!    checked, and only on the task that polls it straight away. Any other run waits in its
//!    job's [`queue`], from which it can still be withdrawn.
//! 3. A worker holds no due seat but the one it is firing, and has parked that trigger's next
//!    slot before it polls the run. So a run that blocks its thread holds nothing else back.
//! 4. A job stays in the registry while it has a run going, even once removed, so that shutdown
//!    finds every run and a job added under the same id can't overlap with it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::Zone;
use smol_str::SmolStr;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::memory::driver::Driver;
use super::memory::history::Recent;
use super::memory::registry::Registry;
use super::memory::timer_queue::TimerQueue;
use super::memory::workflow_runs::WorkflowRuns;
use super::source_inbox::Inboxes;
#[cfg(feature = "_store")]
use super::store::Node;
use crate::environment::clock::Clock;
use crate::environment::failures::Failures;
use crate::environment::shutdown::{Shutdown, Teardown};
use crate::environment::start_barrier::StartBarrier;
use crate::handler::extract::StateMap;
use crate::handler::function::NamedHandler;
use crate::handler::middleware::Layer;
use crate::model::error::Error;
use crate::model::event::Publisher;

pub(crate) struct Engine {
    pub clock: Clock,
    pub events: Publisher,
    pub shutdown: Shutdown,
    pub sources: Inboxes,
    pub workflows: WorkflowRuns,
    pub history: Recent,
    pub failures: Failures,
    pub zone: Zone,
    /// It only looks at a store and steers it, and runs nothing.
    pub is_client: bool,
    pub runtime: Handle,
    /// One for each of the runtime's threads, so that workers seldom meet at a lock.
    pub timer_queues: Box<[Padded<Mutex<TimerQueue>>]>,
    /// Tells the driver that its plans are out of date.
    pub replan: Notify,
    pub registry: Padded<Mutex<Registry>>,
    pub hasher: RandomState,
    /// The room under `max_concurrent_runs`. Tokio serves its waiters in order.
    pub run_permits: Option<Arc<Semaphore>>,
    pub start_barrier: StartBarrier,
    /// Taken at shutdown.
    pub services: Padded<Mutex<Option<Arc<Services>>>>,
    #[cfg(feature = "_store")]
    pub node: Option<Arc<Node>>,
}

/// The user's values that all jobs share.
pub(crate) struct Services {
    pub state: StateMap,
    pub middleware: Vec<Layer>,
    pub handlers: HashMap<SmolStr, NamedHandler>,
}

pub(crate) struct Config {
    pub runtime: Handle,
    pub clock: Clock,
    pub zone: Zone,
    pub services: Services,
    pub events: Publisher,
    pub sources: Inboxes,
    pub is_client: bool,
    pub max_concurrent_runs: Option<usize>,
    #[cfg(feature = "_store")]
    pub store: Option<crate::backend::store::sql::Store>,
}

/// Keeps a value that is often written off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

impl Engine {
    pub fn new(config: Config) -> Arc<Self> {
        let Config { runtime, clock, zone, services, events, sources, max_concurrent_runs, .. } =
            config;
        Arc::new(Self {
            #[cfg(feature = "_store")]
            node: config
                .store
                .map(|store| Arc::new(Node::new(store, &services, zone, max_concurrent_runs))),
            timer_queues: (0..runtime.metrics().num_workers()).map(|_| Padded::default()).collect(),
            run_permits: max_concurrent_runs
                .map(|runs| Arc::new(Semaphore::new(runs.min(Semaphore::MAX_PERMITS)))),
            services: Padded(Mutex::new(Some(Arc::new(services)))),
            shutdown: Shutdown::default(),
            replan: Notify::new(),
            registry: Padded::default(),
            hasher: RandomState::new(),
            start_barrier: StartBarrier::default(),
            workflows: WorkflowRuns::default(),
            history: Recent::default(),
            failures: Failures::default(),
            is_client: config.is_client,
            runtime,
            clock,
            zone,
            events,
            sources,
        })
    }

    pub fn start(self: &Arc<Self>, token: Option<CancellationToken>, shutdown_timeout: Duration) {
        let link = token.map(|token| self.shutdown.follow(token));
        let (driver, teardown) = (Driver::new(self), Teardown(Arc::clone(self)));
        self.runtime.spawn(async move {
            driver.run().await;
            drop(link);
            teardown.drain(shutdown_timeout).await;
        });
    }

    pub fn check_open(&self) -> Result<(), Error> {
        if self.shutdown.has_begun() { Err(Error::stopped()) } else { Ok(()) }
    }

    pub fn check_not_over(&self) -> Result<(), Error> {
        if self.shutdown.is_over() { Err(Error::stopped()) } else { Ok(()) }
    }

    pub fn services(&self) -> Result<Arc<Services>, Error> {
        self.services.0.lock().clone().ok_or_else(Error::stopped)
    }

    pub fn hash(&self, id: &str) -> u64 {
        // `hash_one` would write a terminator too, which a lone string doesn't need.
        let mut hasher = self.hasher.build_hasher();
        hasher.write(id.as_bytes());
        hasher.finish()
    }

    /// For when a seat has been parked ahead of all the others.
    #[cold]
    pub fn wake_driver(&self) {
        self.replan.notify_one();
        self.share_last_woken();
    }

    /// Lets other threads have the task that this thread has just woken or spawned.
    ///
    /// Tokio keeps that task in a slot from which it can't be stolen, so it would wait behind a
    /// run that goes on to block. Spawning another pushes it out, and wakes a sleeping thread.
    pub fn share_last_woken(&self) {
        if self.timer_queues.len() > 1 {
            self.runtime.spawn(async {});
        }
    }
}
