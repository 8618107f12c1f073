//! Sends each management call to where its jobs live: this node's memory, the store, or both.
//!
//! With a store, memory holds only the node-scoped jobs. One of those hides a stored job of the
//! same id, which can come about when a deploy changes a job's scope.

use std::collections::HashSet;

use scheduler_core::internal::TriggerParts;
use smol_str::SmolStr;

use super::scheduler::Scheduler;
use crate::backend::operations::{Backend, StoreBackend, Target};
use crate::handler::job::Job;
use crate::model::error::{Error, ErrorKind};
use crate::model::run::RunHandle;
use crate::state::edit::IfPresent;

impl Scheduler {
    /// Completes jobs from what is known of their handlers. That can change a job's id and scope,
    /// so it comes before anything else.
    #[inline]
    pub(super) fn resolve(&self, jobs: &mut [Job]) -> Result<(), Error> {
        let catalog = &self.engine.catalog;
        jobs.iter_mut().try_for_each(|job| catalog.resolve(job)).map_err(Error::invalid)?;
        catalog.fill_metadata(jobs);
        Ok(())
    }

    #[inline]
    pub(crate) async fn put(&self, mut job: Job, if_present: IfPresent) -> Result<(), Error> {
        self.resolve(std::slice::from_mut(&mut job))?;
        if let Some(store) = self.store.as_deref() {
            return Box::pin(self.put_beside(store, job, if_present)).await;
        }
        self.engine.put(job, if_present)
    }

    pub(crate) async fn put_all(&self, mut jobs: Vec<Job>) -> Result<(), Error> {
        self.resolve(&mut jobs)?;
        check_ids_differ(&jobs)?;
        if let Some(store) = self.store.as_deref() {
            let is_shared = are_shared(&jobs)?;
            if let Some(id) = self.first_in_other_scope(store, &jobs, is_shared).await? {
                return Err(Error::job_exists(&id));
            } else if is_shared {
                return store.put(jobs, IfPresent::Refuse).await;
            }
        }
        self.engine.add_all(jobs)
    }

    pub(crate) async fn enqueue_jobs(&self, mut jobs: Vec<Job>) -> Result<Vec<RunHandle>, Error> {
        self.resolve(&mut jobs)?;
        check_none_disabled(&jobs)?;
        if let (Some(store), Some(first)) = (self.store.as_deref(), jobs.first()) {
            if are_shared(&jobs)? {
                return store.enqueue(jobs).await;
            } else if store.is_client() {
                return Err(Error::client_only(&first.id));
            }
        }
        self.engine.enqueue(jobs)
    }

    pub(crate) async fn remove_jobs(&self, target: Target<'_>) -> Result<usize, Error> {
        if let Some((store, is_both)) = self.store_for_target(target) {
            let count = store.remove(target).await?;
            return Ok(count + if is_both { rest_of(self.engine.remove(target).await)? } else { 0 });
        }
        self.engine.remove(target).await
    }

    pub(crate) async fn set_paused(
        &self,
        target: Target<'_>,
        is_paused: bool,
    ) -> Result<usize, Error> {
        let in_memory = async || match is_paused {
            true => self.engine.pause(target).await,
            false => self.engine.resume(target),
        };
        if let Some((store, is_both)) = self.store_for_target(target) {
            let count = store.set_paused(target, is_paused).await?;
            return Ok(count + if is_both { rest_of(in_memory().await)? } else { 0 });
        }
        in_memory().await
    }

    /// Where the job is kept, or would be looked for.
    pub(crate) fn backend_of(&self, id: &str) -> &dyn Backend {
        match self.store_for_target(Target::Job(id)) {
            Some((store, _)) => store,
            None => &*self.engine,
        }
    }

    /// The store, unless only memory is meant. Says too whether jobs in memory are meant as well.
    fn store_for_target(&self, target: Target<'_>) -> Option<(&dyn StoreBackend, bool)> {
        let store = self.store.as_deref()?;
        match target {
            Target::Job(id) => (!self.is_in_memory(id)).then_some((store, false)),
            Target::Group(_) | Target::All => Some((store, true)),
        }
    }

    pub(crate) fn is_in_memory(&self, id: &str) -> bool {
        self.engine.find(id).ok().flatten().is_some_and(|entry| entry.lock().exists())
    }

    /// The id of the first of `jobs` that exists with another scope than theirs.
    async fn first_in_other_scope(
        &self,
        store: &dyn StoreBackend,
        jobs: &[Job],
        is_shared: bool,
    ) -> Result<Option<SmolStr>, Error> {
        let mut ids = jobs.iter().map(|job| &job.id);
        if is_shared {
            return Ok(ids.find(|id| self.is_in_memory(id)).cloned());
        }
        if let Some(job) = jobs.first().filter(|_| store.is_client()) {
            return Err(Error::client_only(&job.id));
        }
        let found = store.jobs_named(ids.filter(|id| !self.is_in_memory(id)).cloned().collect());
        Ok(found.await?.into_iter().next().map(|job| job.id))
    }

    /// A replacement with another scope moves the job.
    async fn put_beside(
        &self,
        store: &dyn StoreBackend,
        job: Job,
        if_present: IfPresent,
    ) -> Result<(), Error> {
        let other = self.first_in_other_scope(store, std::slice::from_ref(&job), job.is_shared());
        let (is_moving, id) = (other.await?.is_some(), job.id.clone());
        if is_moving && matches!(if_present, IfPresent::Refuse) {
            return Err(Error::job_exists(&id));
        } else if is_moving && self.job(&id).await?.is_some_and(|old| old.origin().is_some()) {
            return Err(Error::follows_source(&id));
        }
        if job.is_shared() {
            store.put(vec![job], if_present).await?;
            if is_moving {
                rest_of(self.engine.remove(Target::Job(&id)).await)?;
            }
        } else {
            self.engine.put(job, if_present)?;
            if is_moving {
                store.remove(Target::Job(&id)).await?;
            }
        }
        Ok(())
    }
}

pub(super) fn check_ids_differ(jobs: &[Job]) -> Result<(), Error> {
    let mut ids = HashSet::with_capacity(jobs.len());
    match jobs.iter().find(|job| !ids.insert(&job.id)) {
        Some(job) => Err(Error::invalid(format!("two of the jobs have the id {:?}", job.id))),
        None => Ok(()),
    }
}

/// A disabled trigger is left out of its job, which `enqueue` would then run at once.
pub(super) fn check_none_disabled(jobs: &[Job]) -> Result<(), Error> {
    match jobs.iter().find(|job| job.triggers.iter().any(TriggerParts::is_disabled)) {
        Some(job) => Err(Error::invalid(format!(
            "job {:?}: its trigger is disabled, so there is no time to enqueue it for",
            job.id
        ))),
        None => Ok(()),
    }
}

/// Whether a store would keep the jobs of one call, which can't be split between backends.
fn are_shared(jobs: &[Job]) -> Result<bool, Error> {
    let is_shared = jobs.first().is_none_or(Job::is_shared);
    if jobs.iter().any(|job| job.is_shared() != is_shared) {
        return Err(Error::invalid("jobs that are added together need the same scope"));
    }
    Ok(is_shared)
}

/// Memory's half of a call that the store has committed. Once shutdown has begun the jobs in
/// memory never fire again, so its refusal doesn't make the call a failure.
fn rest_of(count: Result<usize, Error>) -> Result<usize, Error> {
    count.or_else(|error| if error.kind() == ErrorKind::Stopped { Ok(0) } else { Err(error) })
}
