//! The logs of the runs in memory. The oldest give way, unless their runs are still using them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::run_log::RunLog;
use crate::model::run::RunId;

const LOGS_KEPT: usize = 10_000;
const BYTES_KEPT: usize = 32 << 20;

/// How many logs that are in use one call passes over, so that it takes little time however many are.
const MOST_PASSED_OVER: usize = 8;

#[derive(Default)]
pub(crate) struct KeptLogs {
    logs: Mutex<Logs>,
    bytes: AtomicUsize,
}

#[derive(Default)]
struct Logs {
    /// Each with its place in `order`.
    by_run: HashMap<RunId, (u64, Arc<RunLog>)>,
    order: BTreeMap<u64, RunId>,
}

impl Logs {
    fn push(&mut self, run: RunId, log: Arc<RunLog>) {
        let place = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
        self.order.insert(place, run);
        self.by_run.insert(run, (place, log));
    }

    fn take(&mut self, run: RunId) -> Option<Arc<RunLog>> {
        let (place, log) = self.by_run.remove(&run)?;
        self.order.remove(&place).and(Some(log))
    }
}

impl KeptLogs {
    pub fn get(&self, run: RunId) -> Option<Arc<RunLog>> {
        Some(Arc::clone(&self.logs.lock().by_run.get(&run)?.1))
    }

    pub fn get_or_make(&self, run: RunId) -> Arc<RunLog> {
        let logs = &mut *self.logs.lock();
        if let Some((_, log)) = logs.by_run.get(&run) {
            return Arc::clone(log);
        }
        let log = RunLog::new(run, 1, 0);
        logs.push(run, Arc::clone(&log));
        self.make_room(logs);
        log
    }

    /// For a run that has ended, and can't be looked up. Its lines can still be read by its id, so they stay.
    pub fn forget_unless_written(&self, log: &RunLog) {
        if let Some(charged) = log.retire_if_empty() {
            self.logs.lock().take(log.run);
            self.bytes.fetch_sub(charged, Relaxed);
        }
    }

    /// The caller holds the log that has grown, which so can't give way before its growth is counted.
    pub fn note_growth(&self, bytes: usize) {
        if bytes > 0 && self.bytes.fetch_add(bytes, Relaxed) + bytes > BYTES_KEPT {
            self.make_room(&mut self.logs.lock());
        }
    }

    fn make_room(&self, logs: &mut Logs) {
        let mut passed_over = 0;
        while (logs.by_run.len() > LOGS_KEPT || self.bytes.load(Relaxed) > BYTES_KEPT)
            && passed_over < MOST_PASSED_OVER
            && let Some(log) =
                logs.order.values().next().copied().and_then(|oldest| logs.take(oldest))
        {
            if Arc::strong_count(&log) > 1 {
                logs.push(log.run, log);
                passed_over += 1;
            } else {
                self.bytes.fetch_sub(log.charged(), Relaxed);
            }
        }
    }
}
