//! `Idempotency-Key` on a request for a run. Clients repeat a request whose answer was lost, and a
//! browser does so by itself when a connection that it has used before is closed.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::xxh3_128;

use crate::problem::Problem;

const KEYS_KEPT: usize = 1024;

/// The answers to one route's latest requests, by the hash of their subject and key.
pub(crate) struct RecentRequests<T>(Mutex<VecDeque<(u128, Arc<OnceCell<T>>)>>);

impl<T> Default for RecentRequests<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Send + Sync + 'static> RecentRequests<T> {
    /// Awaits `ask`, unless a request about this subject under the same key has succeeded.
    pub(super) async fn answer_once(
        &self,
        subject: &str,
        headers: &HeaderMap,
        ask: impl Future<Output = Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
        let answer = key.map(|key| self.cell(subject, key.as_bytes())).unwrap_or_default();
        // In a task, so that the answer is noted even if the client hangs up before it comes.
        let asking = tokio::spawn(async move { answer.get_or_try_init(|| ask).await.cloned() });
        asking.await.map_err(|_| Problem::stopped())?
    }

    /// The cell that every request about this subject under this key shares.
    fn cell(&self, subject: &str, key: &[u8]) -> Arc<OnceCell<T>> {
        // A header can't contain a line break, so different pairs never give the same text.
        let hash = xxh3_128(&[key, b"\n", subject.as_bytes()].concat());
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
