//! The saved data that this console has lately shown. A client that gets a job and puts it back
//! sends that data with it, and a run may have saved more in between. Taken for new data, it would
//! roll the job back.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_runtime::JobInfo;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::json::hash;

/// Long enough for a script's round trip. After it, the same data counts as a deliberate rollback.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 4096;

/// Hashes of a job's id, given data and saved data, with when each was last shown.
#[derive(Default)]
pub(crate) struct ShownData(Mutex<VecDeque<(u128, Instant)>>);

fn key(job: &JobInfo, saved: Option<&Value>) -> u128 {
    hash(json!([job.id(), job.given_data(), saved]))
}

impl ShownData {
    pub(super) fn note(&self, job: &JobInfo) {
        if job.data() == job.given_data() {
            return;
        }
        let key = key(job, job.data());
        let mut shown = self.0.lock();
        shown.retain(|(own, _)| *own != key);
        shown.push_front((key, Instant::now()));
        shown.truncate(MOST_REMEMBERED);
    }

    pub(super) fn has(&self, job: &JobInfo, data: &Value) -> bool {
        let key = key(job, Some(data));
        self.0.lock().iter().any(|(own, at)| *own == key && at.elapsed() < REMEMBERED_FOR)
    }
}
