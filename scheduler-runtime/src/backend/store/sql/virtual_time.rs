//! Lets this project's tests use a real database on a simulated clock.

use std::sync::{Arc, mpsc};

use scheduler_core::internal::Micros;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Store;
use crate::environment::clock::Clock;

#[derive(Clone)]
pub(super) struct VirtualTime {
    clock: Clock,
    /// With one session at a time, none has to wait on the clock for another's rows.
    turn: Arc<Mutex<()>>,
}

/// Tokio's paused clock doesn't advance while a blocking task runs, and this keeps one running.
pub(super) struct ClockGuard {
    _turn: OwnedMutexGuard<()>,
    _release: mpsc::Sender<()>,
}

impl Store {
    /// Takes `clock` for the database's. It may change in any release.
    #[cfg(feature = "_store-in-virtual-time")]
    #[doc(hidden)]
    pub fn __in_virtual_time(self, clock: Clock) -> Self {
        Self { virtual_time: Some(VirtualTime { clock, turn: Arc::default() }), ..self }
    }

    pub(super) fn virtual_now(&self) -> Option<Micros> {
        Some(self.virtual_time.as_ref()?.clock.read().wall)
    }

    pub(super) async fn hold_clock(&self) -> Option<ClockGuard> {
        let turn = Arc::clone(&self.virtual_time.as_ref()?.turn);
        let (_release, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv());
        Some(ClockGuard { _turn: turn.lock_owned().await, _release })
    }
}
