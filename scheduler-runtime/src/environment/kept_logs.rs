//! The logs of the runs in memory. The oldest give way, unless their runs are still using them.

use std::collections::{HashMap, VecDeque};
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
    by_run: HashMap<RunId, Arc<RunLog>>,
    order: VecDeque<RunId>,
}

impl KeptLogs {
    pub fn get(&self, run: RunId) -> Option<Arc<RunLog>> {
        self.logs.lock().by_run.get(&run).cloned()
    }

    pub fn get_or_make(&self, run: RunId) -> Arc<RunLog> {
        let logs = &mut *self.logs.lock();
        let make = || {
            logs.order.push_back(run);
            RunLog::new(run, 1, 0)
        };
        let log = Arc::clone(logs.by_run.entry(run).or_insert_with(make));
        self.make_room(logs);
        log
    }

    /// The caller holds the log that has grown, which so can't give way before its growth is counted.
    pub fn note_growth(&self, bytes: usize) {
        if bytes > 0 && self.bytes.fetch_add(bytes, Relaxed) + bytes > BYTES_KEPT {
            self.make_room(&mut self.logs.lock());
        }
    }

    fn make_room(&self, Logs { by_run, order }: &mut Logs) {
        let mut passed_over = 0;
        while (by_run.len() > LOGS_KEPT || self.bytes.load(Relaxed) > BYTES_KEPT)
            && passed_over < MOST_PASSED_OVER
            && let Some(oldest) = order.pop_front()
        {
            if by_run.get(&oldest).is_some_and(|log| Arc::strong_count(log) > 1) {
                order.push_back(oldest);
                passed_over += 1;
            } else if let Some(log) = by_run.remove(&oldest) {
                self.bytes.fetch_sub(log.charged(), Relaxed);
            }
        }
    }
}
