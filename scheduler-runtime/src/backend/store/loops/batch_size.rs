//! How many rows a claim or a report takes at once.
//!
//! Large batches are quickest. But with large data, a slow machine or a short lease, one could
//! outlast its timeouts every time, and nothing would ever run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::backend::store::BATCH;

/// A batch this small that is still slow is waiting on the network, and a smaller wouldn't help.
const SMALL: usize = 64;

pub(crate) struct BatchSize {
    rows: AtomicUsize,
    slow: Duration,
}

impl BatchSize {
    pub fn new(lease: Duration) -> Self {
        Self { rows: BATCH.into(), slow: (lease / 8).min(Duration::from_secs(2)) }
    }

    pub fn rows(&self) -> usize {
        self.rows.load(Relaxed)
    }

    pub fn note_success(&self, took: Duration) {
        let rows = self.rows();
        let is_too_many = took > self.slow && rows >= SMALL;
        self.rows
            .store(if is_too_many { (rows / 2).max(SMALL) } else { BATCH.min(rows * 2) }, Relaxed);
    }

    pub fn note_failure(&self) {
        self.rows.store(self.rows().div_ceil(4), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_shrink_while_they_fail_or_are_slow_and_grow_back() {
        let batch_size = BatchSize::new(Duration::from_secs(8));
        let after = |step: &dyn Fn()| {
            [(); 6].map(|()| {
                step();
                batch_size.rows()
            })
        };
        assert_eq!(
            after(&|| batch_size.note_success(Duration::from_secs(2))),
            [512, 256, 128, 64, 64, 64]
        );
        assert_eq!(after(&|| batch_size.note_failure()), [16, 4, 1, 1, 1, 1]);
        assert_eq!(
            after(&|| batch_size.note_success(Duration::from_secs(2))),
            [2, 4, 8, 16, 32, 64]
        );
        assert_eq!(
            after(&|| batch_size.note_success(Duration::ZERO)),
            [128, 256, 512, 1024, 1024, 1024]
        );
    }
}
