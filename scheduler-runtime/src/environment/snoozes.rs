//! Whether any attempt has asked to snooze and has yet to end.
//!
//! Asking one run takes its job's lock. While no attempt at all has snoozed, a run that succeeds at its first
//! poll needn't be asked.

use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Snoozes(Arc<()>);

/// An attempt that has snoozed holds one until it ends.
pub(crate) struct Snoozing(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Snoozes {
    pub fn begin(&self) -> Snoozing {
        Snoozing(Arc::clone(&self.0))
    }

    #[inline]
    pub fn any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}
