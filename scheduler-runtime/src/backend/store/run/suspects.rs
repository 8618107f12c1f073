//! Finding the run that kills its node, without failing the runs that died with it.
//!
//! A lost node makes *suspects* of all its runs. One loss says little, so they run again as usual. After
//! a second, a node runs only a few of them at once, and after a third, one at a time. A loss counts
//! towards giving a run up only if no other suspect could have caused it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use scheduler_core::internal::Micros;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::state::progress::RunProgress;

/// How many runs that have lost two nodes a node runs at once.
const AT_ONCE: u32 = 16;

/// After this many losses, a run is the only suspect on its node.
const ISOLATED_AFTER: u32 = 3;

/// How long a suspect waits if there is no room for it, at least.
const WAIT: Micros = 100_000;

/// The time between the next tries of two suspects, which bounds the writes that they cause.
const SPACING: Micros = 5_000;

pub(crate) struct Suspects {
    permits: Arc<Semaphore>,
    last_put_off_to: AtomicI64,
}

impl Default for Suspects {
    fn default() -> Self {
        Self { permits: Arc::new(Semaphore::new(AT_ONCE as usize)), last_put_off_to: 0.into() }
    }
}

impl Suspects {
    /// Lets a run with this many losses start, or says when it is to try again.
    pub fn admit(&self, losses: u32, now: Micros) -> Result<Option<OwnedSemaphorePermit>, Micros> {
        let permits = match losses {
            0 | 1 => return Ok(None),
            ISOLATED_AFTER.. => AT_ONCE,
            _ => 1,
        };
        Arc::clone(&self.permits).try_acquire_many_owned(permits).map(Some).map_err(|_| {
            self.last_put_off_to.fetch_max(now + WAIT, Relaxed);
            self.last_put_off_to.fetch_add(SPACING, Relaxed)
        })
    }

    /// `was_alone` says that the node had no other run at all.
    pub fn note_loss(run: &mut RunProgress, was_alone: bool) {
        run.crashes =
            run.crashes.saturating_add((was_alone || run.losses >= ISOLATED_AFTER).into());
        run.losses = run.losses.saturating_add(1);
    }
}
