//! Lets `pause` and `remove` wait for the runs that were let through just before them, so that
//! none seems to start after the call has returned.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;

/// How long a run is given to reach its first await. One that takes longer is blocking, and has
/// long since started.
const LIMIT: Duration = Duration::from_millis(100);

/// Costs a run one read when nobody waits.
#[derive(Default)]
pub(crate) struct StartBarrier {
    waiters: AtomicUsize,
    progress: Notify,
}

struct Waiter<'a>(&'a AtomicUsize);

impl StartBarrier {
    #[inline]
    pub fn wake(&self) {
        if self.waiters.load(SeqCst) > 0 {
            self.progress.notify_waiters();
        }
    }

    /// Waits until none of the runs is still to begin. A run that waits for itself has begun as
    /// soon as it does.
    pub async fn wait<Run>(
        &self,
        mut starting: Vec<Run>,
        is_still_to_begin: fn(&Run) -> bool,
        runtime: &Handle,
    ) {
        if starting.is_empty() {
            return;
        }
        self.waiters.fetch_add(1, SeqCst);
        let _waiter = Waiter(&self.waiters);
        let all_begun = async {
            loop {
                let progress = self.progress.notified();
                starting.retain(is_still_to_begin);
                if starting.is_empty() {
                    break;
                }
                progress.await;
            }
        };
        // The caller need not be on a Tokio thread.
        let limited = {
            let _in_runtime = runtime.enter();
            tokio::time::timeout(LIMIT, all_begun)
        };
        _ = limited.await;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
