//! Lets calls that each enqueue one run, at the same time, share a transaction.
//!
//! Otherwise a busy application would pay for a connection, a statement and a commit with each run, and
//! PostgreSQL commits the transactions that notify one at a time. No call waits for company: runs gather
//! only while earlier ones are being written.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use scheduler_core::internal::Micros;
use tokio::sync::{Semaphore, oneshot};

use super::enqueue::changes_for;
use crate::backend::store::loops::contention::PATIENCE;
use crate::backend::store::sql::locking::count_within_budget;
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::{BATCH, StoreNode};
use crate::model::error::Error;

/// How many such transactions are open at once.
const WRITERS: usize = 2;

pub(crate) struct GroupCommit {
    waiting: Mutex<VecDeque<Waiting>>,
    writers: Semaphore,
}

struct Waiting {
    row: RunRow,
    is_relative: bool,
    /// The time that its own are relative to.
    now: Micros,
    reply: oneshot::Sender<Result<bool, Error>>,
}

impl Default for GroupCommit {
    fn default() -> Self {
        Self { waiting: Mutex::default(), writers: Semaphore::new(WRITERS) }
    }
}

impl GroupCommit {
    fn take(&self) -> Vec<Waiting> {
        let mut waiting = self.waiting.lock();
        let count = count_within_budget(waiting.iter().take(BATCH).map(|own| own.row.bytes()));
        waiting.drain(..count).collect()
    }
}

/// Returns `false` if the run has to be enqueued by itself: its id is taken, or the database has
/// refused or held up some run of its group.
pub(super) async fn enqueue_in_group(
    node: &StoreNode,
    row: RunRow,
    is_relative: bool,
    now: Micros,
) -> Result<bool, Error> {
    let (group, (reply, mut answer)) = (&node.group_commit, oneshot::channel());
    group.waiting.lock().push_back(Waiting { row, is_relative, now, reply });
    let answer = loop {
        let writer = tokio::select! {
            biased;
            answer = &mut answer => break answer,
            writer = group.writers.acquire() => writer,
        };
        let mut runs = group.take();
        if runs.is_empty() {
            drop(writer);
            break answer.await;
        }
        // In order, so that no two transactions deadlock.
        runs.sort_by_cached_key(|own| own.row.job_id.clone());
        let inserted = insert_group(node, &runs).await;
        for Waiting { row, reply, .. } in runs {
            _ = reply.send(match &inserted {
                Ok(numbers) => Ok(numbers.contains(&row.id.number)),
                Err(error) if error.is_from_database() => Ok(false),
                Err(error) => Err(Error::store(error.to_string())),
            });
        }
    };
    answer.unwrap_or_else(|_| Err(Error::stopped()))
}

/// Nothing has to be read first, so the commit goes with the statements.
async fn insert_group(node: &StoreNode, runs: &[Waiting]) -> Result<HashSet<u64>, Error> {
    let now = runs.iter().map(|own| own.now).max().unwrap_or_default();
    let mut changes = changes_for(runs.iter().map(|own| &own.row), now);
    node.share_work(&mut changes);
    let mut session = node.store.write_within(PATIENCE).await?;
    let rows = Vec::from_iter(runs.iter().map(|own| (&own.row, own.is_relative)));
    let inserted = session.enqueue_runs(&rows, now);
    changes.write(&mut session);
    changes.finish(&mut session).await?;
    let inserted = session.get(inserted).await?;
    drop(session);
    node.follow_up(changes);
    Ok(inserted)
}
