//! The latest enqueued and manual runs to end, for callers who come back with a run's id.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;

use super::footprint::bytes_of_run;
use crate::model::history::RunRecord;
use crate::model::run::RunId;

const RUNS_KEPT: usize = 10_000;
const BYTES_KEPT: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct EndedRuns(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Oldest first. A workflow's run that was retried is here once for each end.
    runs: VecDeque<Measured>,
    /// How many runs were kept before each one's latest end.
    positions: HashMap<RunId, u64>,
    forgotten: u64,
    bytes: usize,
}

/// A run's end with its size, which is found once.
pub(crate) struct Measured {
    pub record: RunRecord,
    pub bytes: usize,
}

impl Measured {
    pub fn new(record: RunRecord) -> Self {
        Self { bytes: bytes_of_run(&record.run), record }
    }
}

impl EndedRuns {
    /// The latest run is kept whatever its size.
    pub fn keep(&self, run: Measured) {
        let Kept { runs, positions, forgotten, bytes } = &mut *self.0.lock();
        *bytes += run.bytes;
        while (runs.len() >= RUNS_KEPT || *bytes > BYTES_KEPT)
            && let Some(oldest) = runs.pop_front()
        {
            let id = oldest.record.info().id;
            if positions.get(&id) == Some(forgotten) {
                positions.remove(&id);
            }
            *bytes -= oldest.bytes;
            *forgotten += 1;
        }
        positions.insert(run.record.info().id, *forgotten + runs.len() as u64);
        runs.push_back(run);
    }

    pub fn find(&self, run: RunId) -> Option<RunRecord> {
        let kept = self.0.lock();
        let index = kept.positions.get(&run)? - kept.forgotten;
        kept.runs.get(index as usize).map(|run| run.record.clone())
    }

    pub fn clear(&self) {
        *self.0.lock() = Kept::default();
    }
}
