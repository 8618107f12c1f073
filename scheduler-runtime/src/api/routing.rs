//! Sends each management call to where its jobs live: this node's memory, the store, or both.
//!
//! With a store, memory holds only the node-scoped jobs. One of those hides a stored job of the
//! same id, which can come about when a deploy changes a job's scope.

use std::collections::HashSet;

use serde_json::Value;
#[cfg(feature = "_store")]
use smol_str::SmolStr;

use super::scheduler::Scheduler;
use crate::backend::memory::manage::{IfPresent, Target};
#[cfg(feature = "_store")]
use crate::backend::store::StoreNode;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::run::RunHandle;

impl Scheduler {
    #[inline]
    pub(crate) async fn put(&self, job: Job, if_present: IfPresent) -> Result<(), Error> {
        #[cfg(feature = "_store")]
        if let Some(stored) = self.engine.stored() {
            return Box::pin(self.put_beside(stored, job, if_present)).await;
        }
        self.engine.put(job, if_present)
    }

    pub(crate) async fn put_all(&self, jobs: Vec<Job>) -> Result<(), Error> {
        let mut ids = HashSet::with_capacity(jobs.len());
        if let Some(job) = jobs.iter().find(|job| !ids.insert(&job.id)) {
            return Err(Error::invalid(format!("two of the jobs have the id {:?}", job.id)));
        }
        drop(ids);
        #[cfg(feature = "_store")]
        if let Some(stored) = self.engine.stored() {
            let is_shared = jobs.first().is_none_or(Job::is_shared);
            if jobs.iter().any(|job| job.is_shared() != is_shared) {
                return Err(Error::invalid("jobs that are added together need the same scope"));
            } else if let Some(id) = self.first_in_other_scope(&stored, &jobs, is_shared).await? {
                return Err(Error::job_exists(&id));
            } else if is_shared {
                return stored.put(jobs, IfPresent::Refuse).await;
            }
        }
        self.engine.add_all(jobs)
    }

    pub(crate) async fn remove_jobs(&self, target: Target<'_>) -> Result<usize, Error> {
        #[cfg(feature = "_store")]
        if let Some((stored, is_both)) = self.store_for_target(target) {
            let count = stored.remove(target).await?;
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
        #[cfg(feature = "_store")]
        if let Some((stored, is_both)) = self.store_for_target(target) {
            let count = stored.set_paused(target, is_paused).await?;
            return Ok(count + if is_both { rest_of(in_memory().await)? } else { 0 });
        }
        in_memory().await
    }

    pub(crate) async fn request_run(
        &self,
        id: &str,
        data: Option<Value>,
    ) -> Result<RunHandle, Error> {
        #[cfg(feature = "_store")]
        if let Some(stored) = self.store_for(id) {
            return stored.run_now(id, data).await;
        }
        self.engine.with_job(id, |job, now| job.request_run(data, now))
    }
}

#[cfg(feature = "_store")]
impl Scheduler {
    /// The store, if there is one and the job isn't in memory.
    pub(crate) fn store_for(&self, id: &str) -> Option<StoreNode> {
        self.engine.stored().filter(|_| !self.is_in_memory(id))
    }

    /// Says too whether jobs in memory are meant as well.
    fn store_for_target(&self, target: Target<'_>) -> Option<(StoreNode, bool)> {
        match target {
            Target::Job(id) => Some((self.store_for(id)?, false)),
            Target::Group(_) | Target::All => Some((self.engine.stored()?, true)),
        }
    }

    /// `None` in a test, whose simulated clock rules a store out.
    pub(crate) fn store_for_transaction(&self, id: &str) -> Result<Option<StoreNode>, Error> {
        let why = match self.engine.stored() {
            None if self.engine.clock.is_simulated() => return Ok(None),
            None => "the scheduler has no store",
            Some(_) if self.is_in_memory(id) => "it is kept in memory",
            stored => return Ok(stored),
        };
        Err(Error::invalid(format!("job {id:?} can't be part of a transaction, as {why}")))
    }

    fn is_in_memory(&self, id: &str) -> bool {
        self.engine.find(id).ok().flatten().is_some_and(|entry| entry.lock().exists())
    }

    /// The id of the first of `jobs` that exists with another scope than theirs.
    async fn first_in_other_scope(
        &self,
        stored: &StoreNode,
        jobs: &[Job],
        is_shared: bool,
    ) -> Result<Option<SmolStr>, Error> {
        let mut ids = jobs.iter().map(|job| &job.id);
        if is_shared {
            return Ok(ids.find(|id| self.is_in_memory(id)).cloned());
        }
        if let Some(job) = jobs.first().filter(|_| self.engine.is_client) {
            return Err(Error::client_only(&job.id));
        }
        let found = stored.jobs_named(ids.filter(|id| !self.is_in_memory(id)).cloned().collect());
        Ok(found.await?.into_iter().next().map(|job| job.id))
    }

    /// A replacement with another scope moves the job.
    async fn put_beside(
        &self,
        stored: StoreNode,
        job: Job,
        if_present: IfPresent,
    ) -> Result<(), Error> {
        let other = self.first_in_other_scope(&stored, std::slice::from_ref(&job), job.is_shared());
        let (is_moving, id) = (other.await?.is_some(), job.id.clone());
        if is_moving && if_present.refuses() {
            return Err(Error::job_exists(&id));
        } else if is_moving && self.job(&id).await?.is_some_and(|old| old.origin().is_some()) {
            return Err(Error::follows_source(&id));
        }
        if job.is_shared() {
            stored.put(vec![job], if_present).await?;
            if is_moving {
                rest_of(self.engine.remove(Target::Job(&id)).await)?;
            }
        } else {
            self.engine.put(job, if_present)?;
            if is_moving {
                stored.remove(Target::Job(&id)).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn put_in(
        &self,
        link: crate::backend::store::sql::session::Link<'_>,
        job: Job,
        if_present: IfPresent,
    ) -> Result<(), Error> {
        if !job.is_shared() {
            let message =
                format!("job {:?} has the node's scope, so no transaction can hold it", job.id);
            return Err(Error::invalid(message));
        }
        match self.store_for_transaction(&job.id)? {
            Some(stored) => stored.put_in(link, job, if_present).await,
            None => {
                self.engine.check_for_transaction(&job)?;
                self.put(job, if_present).await
            }
        }
    }
}

/// Memory's half of a call that the store has committed. Once shutdown has begun the jobs in
/// memory never fire again, so its refusal doesn't make the call a failure.
#[cfg(feature = "_store")]
fn rest_of(count: Result<usize, Error>) -> Result<usize, Error> {
    count
        .or_else(|error| if error.kind() == crate::ErrorKind::Stopped { Ok(0) } else { Err(error) })
}
