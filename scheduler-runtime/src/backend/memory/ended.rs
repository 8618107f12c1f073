//! The latest enqueued and manual runs to end, for callers who come back with a run's id.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;

use scheduler_core::internal::Payload;

use super::footprint::{bytes_of_json, bytes_of_run};
use super::standalone::run::Work;
use crate::model::history::RunRecord;
use crate::model::run::RunId;

const RUNS_KEPT: usize = 10_000;
const BYTES_KEPT: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct EndedRuns(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Oldest first. A run that was retried is here once for each end.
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
    input: Option<Input>,
}

/// What a run was started with. It is kept for a retry, unless the run has succeeded.
#[derive(Clone)]
pub(crate) enum Input {
    /// The data that a job's run was asked for with.
    Requested(Option<Payload>),
    Enqueued(Work),
}

impl Input {
    pub fn data(&self) -> Option<Payload> {
        match self {
            Self::Requested(data) => data.clone(),
            Self::Enqueued(work) => work.own_data(),
        }
    }
}

impl Measured {
    pub fn new(record: RunRecord) -> Self {
        Self { bytes: bytes_of_run(&record.run), record, input: None }
    }

    pub fn with_input(mut self, input: impl FnOnce() -> Option<Input>) -> Self {
        if !self.record.outcome().is_success() {
            self.input = input();
            self.bytes += self
                .input
                .iter()
                .filter_map(Input::data)
                .map(|data| bytes_of_json(&data))
                .sum::<usize>();
        }
        self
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

    /// The run's latest end.
    pub fn find(&self, run: RunId) -> Option<(RunRecord, Option<Input>)> {
        let kept = self.0.lock();
        let index = kept.positions.get(&run)? - kept.forgotten;
        kept.runs.get(index as usize).map(|run| (run.record.clone(), run.input.clone()))
    }

    pub fn all(&self) -> Vec<RunRecord> {
        self.0.lock().runs.iter().map(|run| run.record.clone()).collect()
    }

    pub fn clear(&self) {
        *self.0.lock() = Kept::default();
    }
}
