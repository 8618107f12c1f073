//! `Idempotency-Key` on a request for a run. Clients repeat a request whose answer was lost, and a
//! browser does so by itself when a connection that it has used before is closed.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::xxh3_128;

use crate::json::Requested;

const KEYS_KEPT: usize = 1024;

/// The answers to the latest requests, by the hash of their job and key.
#[derive(Default)]
pub(crate) struct RecentRequests(Mutex<VecDeque<(u128, Arc<OnceCell<Requested>>)>>);

impl RecentRequests {
    /// The cell that every request for this job under this key shares.
    pub(super) fn answer(&self, job: &str, key: &[u8]) -> Arc<OnceCell<Requested>> {
        // A header can't contain a line break, so different pairs never give the same text.
        let hash = xxh3_128(&[key, b"\n", job.as_bytes()].concat());
        let mut recent = self.0.lock();
        if let Some((_, answer)) = recent.iter().find(|(own, _)| *own == hash) {
            return answer.clone();
        }
        let answer = Arc::<OnceCell<_>>::default();
        recent.push_front((hash, answer.clone()));
        recent.truncate(KEYS_KEPT);
        answer
    }
}
