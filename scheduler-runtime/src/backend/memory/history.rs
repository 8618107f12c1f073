//! The history of in-memory jobs. Each job's share is capped, so that a job which runs every second
//! doesn't evict last night's runs.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::model::history::{HistoryKey, RunRecord};
use crate::model::run::RunId;
use crate::model::run_filter::RunFilter;

const RUNS_KEPT: usize = 10_000;
const RUNS_KEPT_OF_A_JOB: usize = 100;
const MAX_OUTPUT_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Recent {
    is_kept: AtomicBool,
    runs: Mutex<Runs>,
}

#[derive(Default)]
struct Runs {
    all: BTreeMap<HistoryKey, RunRecord>,
    /// Oldest first.
    by_job: HashMap<SmolStr, VecDeque<HistoryKey>>,
}

impl Recent {
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    #[inline]
    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Relaxed)
    }

    /// Ignores a workflow's steps, which are recorded with the workflow's run.
    pub fn record(&self, record: &RunRecord) {
        let run = &record.run;
        if !self.is_kept() || run.info.is_step() {
            return;
        }
        let mut record = record.clone();
        record.run.output.take_if(|own| own.to_string().len() > MAX_OUTPUT_BYTES);
        record.is_output_dropped = run.output.is_some() && record.run.output.is_none();
        let (key, Runs { all, by_job }) = (record.key(), &mut *self.runs.lock());
        if all.insert(key, record).is_some() {
            return;
        }
        let own = by_job.entry(run.info.job_id.clone()).or_default();
        own.push_back(key);
        if own.len() > RUNS_KEPT_OF_A_JOB {
            own.pop_front().and_then(|oldest| all.remove(&oldest));
        } else if all.len() > RUNS_KEPT
            && let Some((oldest, run)) = all.pop_first()
            && let Some(theirs) = by_job.get_mut(&run.info().job_id)
        {
            theirs.retain(|key| *key != oldest);
            if theirs.is_empty() {
                by_job.remove(&run.info().job_id);
            }
        }
    }

    /// Searches from the latest, since a run that was retried is here more than once.
    pub fn find(&self, run: RunId) -> Option<RunRecord> {
        self.runs.lock().all.values().rev().find(|record| record.info().id == run).cloned()
    }

    /// Returns the latest `count` runs that match `filter`, and possibly more.
    pub fn latest(&self, filter: &RunFilter, count: usize) -> Vec<RunRecord> {
        let Runs { all, by_job } = &*self.runs.lock();
        let matches = |run: &&RunRecord| filter.matches(run);
        match &filter.job {
            Some(job) => {
                let own = by_job.get(job.as_str()).into_iter().flatten();
                own.filter_map(|key| all.get(key)).filter(matches).cloned().collect()
            }
            None => all.values().rev().filter(matches).take(count).cloned().collect(),
        }
    }

    pub fn count(&self, filter: &RunFilter) -> usize {
        self.runs.lock().all.values().filter(|run| filter.matches(run)).count()
    }
}
