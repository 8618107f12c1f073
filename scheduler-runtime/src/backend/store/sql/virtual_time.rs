//! Lets this project's tests use a real database on a simulated clock.

use std::sync::{Arc, mpsc};

use scheduler_core::internal::Micros;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Store;
use crate::environment::clock::Clock;

#[derive(Clone)]
pub(super) struct VirtualTime {
    clock: Clock,
    /// Allows one session at a time, so that none waits for a row lock while the clock is held.
    session_lock: Arc<Mutex<()>>,
}

/// Holds Tokio's paused clock still, by keeping a blocking task running.
pub(super) struct ClockGuard {
    _session_lock: OwnedMutexGuard<()>,
    _release: mpsc::Sender<()>,
}

impl Store {
    /// Uses `clock` in place of the database's clock. It may change in any release.
    #[cfg(feature = "_store-in-virtual-time")]
    #[doc(hidden)]
    pub fn __in_virtual_time(self, clock: Clock) -> Self {
        Self { virtual_time: Some(VirtualTime { clock, session_lock: Arc::default() }), ..self }
    }

    pub(super) fn virtual_now(&self) -> Option<Micros> {
        Some(self.virtual_time.as_ref()?.clock.read().wall)
    }

    pub(super) async fn hold_clock(&self) -> Option<ClockGuard> {
        let session_lock = Arc::clone(&self.virtual_time.as_ref()?.session_lock);
        let (_release, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv());
        Some(ClockGuard { _session_lock: session_lock.lock_owned().await, _release })
    }
}
