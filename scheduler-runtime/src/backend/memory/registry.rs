//! The jobs by id, and the pauses that outlast any one job. No firing looks anything up here.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use hashbrown::HashTable;
use smol_str::SmolStr;

use super::engine::Engine;
use super::entry::{Entry, InMemory};
use crate::state::definition::Discarded;

/// How many finished dynamic jobs stay for looking up, so that one-shots don't pile up.
const FINISHED_KEPT: usize = 1000;

/// Jobs added together sit side by side in memory, and go to one timer queue in runs of this many, so
/// that two workers aren't writing to neighbouring jobs.
const JOBS_PER_STRIPE: usize = 256;

#[derive(Default)]
pub(crate) struct Registry {
    /// With each job the hash of its id, which is how a run's id names it.
    jobs: HashTable<(u64, Arc<Entry>)>,
    finished: VecDeque<Arc<Entry>>,
    pub paused_groups: HashSet<SmolStr>,
    pub is_paused: bool,
    /// The highest serial of any job that has left. New jobs count on from it.
    serial: u64,
    created: usize,
}

impl Registry {
    /// The entry for `id`, which may be one that is removed and lingers for its runs.
    pub fn get(&self, hash: u64, id: &str) -> Option<&Arc<Entry>> {
        self.jobs
            .find(hash, |(other, entry)| *other == hash && entry.id == id)
            .map(|(_, entry)| entry)
    }

    pub fn by_hash(&self, hash: u64) -> Option<&Arc<Entry>> {
        self.jobs.find(hash, |(other, _)| *other == hash).map(|(_, entry)| entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.jobs.iter().map(|(_, entry)| entry)
    }

    #[inline]
    pub fn get_or_create(&mut self, engine: &Arc<Engine>, hash: u64, id: &SmolStr) -> Arc<Entry> {
        self.get(hash, id).cloned().unwrap_or_else(|| self.create(engine, hash, id.clone()))
    }

    /// Makes an entry with no definition yet, for an id that has none.
    pub fn create(&mut self, engine: &Arc<Engine>, hash: u64, id: SmolStr) -> Arc<Entry> {
        let timer_queue = self.created / JOBS_PER_STRIPE % engine.timer_queues.len();
        self.created += 1;
        let entry = Entry::new(engine, id, timer_queue as u8, self.serial);
        self.jobs.insert_unique(hash, (hash, Arc::clone(&entry)), |(hash, _)| *hash);
        entry
    }

    pub fn pauses(&self, group: Option<&SmolStr>) -> bool {
        self.is_paused || group.is_some_and(|group| self.paused_groups.contains(group))
    }

    /// Forgets a removed job whose runs have ended, or lists a finished one to be forgotten in its
    /// turn. It leaves any other job alone.
    pub fn retire(&mut self, entry: &Arc<Entry>) -> Option<Discarded<InMemory>> {
        let mut job = entry.lock();
        if job.needs_retiring() && !job.exists() {
            self.serial = self.serial.max(job.serial);
            let found = self
                .jobs
                .find_entry(entry.engine.hash(&entry.id), |(_, other)| Arc::ptr_eq(other, entry));
            _ = found.map(|found| found.remove());
        } else if job.needs_retiring() {
            job.local.is_retired = true;
            self.finished.push_back(Arc::clone(entry));
        }
        drop(job);
        let oldest = (self.finished.len() > FINISHED_KEPT).then(|| self.finished.pop_front())??;
        let mut job = oldest.lock();
        job.local.is_retired = false;
        let evicted = (job.exists() && job.needs_retiring())
            .then(|| job.remove(oldest.engine.clock.read()))?;
        drop(job);
        self.retire(&oldest);
        Some(evicted)
    }
}
