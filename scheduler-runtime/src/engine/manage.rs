//! The management calls: finding the jobs that a call is about, and applying it to each.

use std::sync::Arc;

use parking_lot::MutexGuard;
use scheduler_core::internal::{Now, TriggerParts, check_id};
use smallvec::SmallVec;

use super::Engine;
use super::definition::Discarded;
use super::entry::{Entry, Locked};
use super::prepared::Prepared;
use super::record::Flag;
use super::registry::Registry;
use super::settling::Starting;
use crate::error::{Error, ErrorKind};
use crate::job::{Job, Settings};
use crate::run::RunId;

#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Job(&'a str),
    Group(&'a str),
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfPresent {
    Refuse,
    Replace,
}

/// The jobs that a call applied to, and their runs that had been let through but hadn't begun.
#[derive(Default)]
struct Applied {
    jobs: usize,
    starting: Vec<Starting>,
}

impl Engine {
    /// The registry, unless shutdown has begun. Shutdown takes this lock after raising its flag,
    /// so it sees everything that is done under it.
    fn open_registry(&self) -> Result<MutexGuard<'_, Registry>, Error> {
        Some(self.registry.0.lock())
            .filter(|_| !self.shutdown.has_begun())
            .ok_or_else(Error::stopped)
    }

    /// The registry, for looking at jobs and cancelling runs, which a drain still allows.
    fn registry_until_stopped(&self) -> Result<MutexGuard<'_, Registry>, Error> {
        Some(self.registry.0.lock()).filter(|_| !self.shutdown.is_over()).ok_or_else(Error::stopped)
    }

    pub fn find(&self, id: &str) -> Result<Option<Arc<Entry>>, Error> {
        let hash = self.hash(id);
        Ok(self.registry_until_stopped()?.get(hash, id).cloned())
    }

    pub fn entries(&self) -> Result<Vec<Arc<Entry>>, Error> {
        Ok(self.registry_until_stopped()?.iter().cloned().collect())
    }

    pub fn with_job<T>(
        &self,
        id: &str,
        act: impl FnOnce(&mut Locked<'_>, Now) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let entry = self
            .open_registry()?
            .get(self.hash(id), id)
            .cloned()
            .ok_or_else(|| Error::no_job(id))?;
        let mut job = entry.lock();
        let result = match () {
            () if self.shutdown.has_begun() => Err(Error::stopped()),
            () if !job.exists() => Err(Error::no_job(id)),
            () => act(&mut job, self.clock.sync()),
        };
        job.release();
        result
    }

    /// Adds a job whose id is known to be new, before the engine starts.
    pub fn declare(self: &Arc<Self>, new: Prepared) -> Arc<Entry> {
        let entry = self.registry.0.lock().create(self, self.hash(&new.id), new.id.clone());
        let mut job = entry.lock();
        job.is_declared = true;
        job.define(new, false);
        drop(job);
        entry
    }

    pub fn put(self: &Arc<Self>, new: Job, if_present: IfPresent) -> Result<(), Error> {
        let now = self.clock.sync();
        let new = Prepared::new(new, &*self.services()?, self.zone, now)
            .map_err(|faults| Error::invalid(faults.join("; ")))?;
        let hash = self.hash(&new.id);
        let mut registry = self.open_registry()?;
        let entry = registry
            .get(hash, &new.id)
            .cloned()
            .unwrap_or_else(|| registry.create(self, hash, new.id.clone()));
        let mut job = entry.lock();
        let result = if job.exists() && if_present == IfPresent::Refuse {
            Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("there is a job {:?} already; `replace` changes it", new.id),
            ))
        } else {
            let mut added = new.triggers.iter().filter(|new| {
                !job.triggers.iter().any(|armed| armed.trigger.is_same_but_for_id(&new.trigger))
            });
            added
                .try_for_each(|new| new.check_not_expired())
                .map_err(|fault| Error::invalid(format!("job {:?}: {fault}", new.id)))
        };
        let is_shared_pause = registry.pauses(Settings::or_default(&new.settings).group.as_ref());
        drop(registry);
        let mut discarded = None;
        match result {
            Ok(()) if job.exists() => discarded = Some(job.redefine(new, is_shared_pause, now)),
            Ok(()) => job.define(new, is_shared_pause),
            Err(_) => {}
        }
        job.release();
        drop(discarded);
        result
    }

    pub async fn remove(&self, scope: Scope<'_>) -> Result<usize, Error> {
        let applied = self.apply(scope, false, |job, _, now| Some(job.remove(now)))?;
        Ok(self.settle(applied).await)
    }

    pub async fn pause(&self, scope: Scope<'_>) -> Result<usize, Error> {
        let applied = self.set_paused(scope, true)?;
        Ok(self.settle(applied).await)
    }

    pub fn resume(&self, scope: Scope<'_>) -> Result<usize, Error> {
        Ok(self.set_paused(scope, false)?.jobs)
    }

    fn set_paused(&self, scope: Scope<'_>, is_paused: bool) -> Result<Applied, Error> {
        self.apply(scope, is_paused, |job, is_shared_pause, now| {
            match scope {
                Scope::Job(_) => job.hold(|holds| holds.own = is_paused, now),
                Scope::Group(_) | Scope::All => {
                    job.hold(|holds| holds.shared = is_shared_pause, now)
                }
            }
            None
        })
    }

    /// Sets the pause of a group or of the scheduler, and then acts on each job in the scope,
    /// telling it whether such a pause applies to it.
    fn apply(
        &self,
        scope: Scope<'_>,
        is_paused: bool,
        mut act: impl FnMut(&mut Locked<'_>, bool, Now) -> Option<Discarded>,
    ) -> Result<Applied, Error> {
        // Declared before the lock is taken, so that it is dropped after the lock is released.
        let mut discarded = SmallVec::<[_; 1]>::new();
        let mut registry = self.open_registry()?;
        let entries: SmallVec<[_; 1]> = match scope {
            Scope::Job(id) => registry.get(self.hash(id), id).into_iter().cloned().collect(),
            Scope::Group(group) => {
                check_id("group", group)?;
                _ = if is_paused {
                    registry.paused_groups.insert(group.into())
                } else {
                    registry.paused_groups.remove(group)
                };
                registry
                    .iter()
                    .filter(|entry| entry.lock().group().is_some_and(|own| own == group))
                    .cloned()
                    .collect()
            }
            Scope::All => {
                registry.is_paused = is_paused;
                registry.iter().cloned().collect()
            }
        };
        let now = self.clock.sync();
        let mut applied = Applied::default();
        for entry in &entries {
            let mut job = entry.lock();
            if job.exists() {
                let is_shared_pause = registry.pauses(job.group());
                discarded.extend(act(&mut job, is_shared_pause, now));
                applied.jobs += 1;
                let starting =
                    job.running.records().iter().filter(|record| !record.is(Flag::Begun));
                applied.starting.extend(starting.map(|record| (Arc::clone(entry), record.number)));
                if job.is_spent() {
                    drop(job);
                    discarded.extend(registry.retire(entry));
                }
            }
        }
        match scope {
            Scope::Job(id) if applied.jobs == 0 => Err(Error::no_job(id)),
            _ => Ok(applied),
        }
    }

    pub fn cancel(&self, run: RunId) -> Result<(), Error> {
        let entry = self.registry_until_stopped()?.by_hash(run.job).cloned();
        let found = entry.is_some_and(|entry| {
            let mut job = entry.lock();
            let found = job.cancel(run.number, self.clock.sync());
            job.release();
            found
        });
        found.then_some(()).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("run {run} is not going or waiting"))
        })
    }

    async fn settle(&self, applied: Applied) -> usize {
        self.settling.wait(applied.starting, &self.runtime).await;
        applied.jobs
    }
}
