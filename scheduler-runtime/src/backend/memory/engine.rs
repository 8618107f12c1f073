//! The state that all jobs in memory share.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ended::EndedRuns;
use super::history::Recent;
use super::registry::Registry;
use super::standalone::queue::RunQueue;
use super::timer_queue::TimerQueue;
use super::workflow::runs::WorkflowRuns;
use crate::environment::Environment;
use crate::handler::catalog::Catalog;
use crate::handler::services::Services;
use crate::model::error::Error;

pub(crate) struct Engine {
    environment: Environment,
    pub workflows: WorkflowRuns,
    pub history: Recent,
    pub ended: EndedRuns,
    pub standalone: Padded<Mutex<RunQueue>>,
    /// One for each of the runtime's threads, so that workers seldom meet at a lock.
    pub timer_queues: Box<[Padded<Mutex<TimerQueue>>]>,
    /// Tells the driver that its plans are out of date.
    pub replan: Notify,
    pub registry: Padded<Mutex<Registry>>,
    pub hasher: RandomState,
    pub catalog: Catalog,
    /// Taken at shutdown.
    pub services: Padded<Mutex<Option<Arc<Services>>>>,
}

/// Keeps a value that is often written off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

impl Engine {
    pub fn new(environment: Environment, services: Services, catalog: Catalog) -> Arc<Self> {
        let threads = environment.runtime.metrics().num_workers().min(u8::MAX.into());
        Arc::new(Self {
            environment,
            workflows: WorkflowRuns::default(),
            history: Recent::default(),
            ended: EndedRuns::default(),
            standalone: Padded::default(),
            timer_queues: (0..threads).map(|_| Padded::default()).collect(),
            replan: Notify::new(),
            registry: Padded::default(),
            hasher: RandomState::new(),
            catalog,
            services: Padded(Mutex::new(Some(Arc::new(services)))),
        })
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

    /// For when a timer has been set ahead of all the others.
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

impl Deref for Engine {
    type Target = Environment;

    #[inline]
    fn deref(&self) -> &Environment {
        &self.environment
    }
}
