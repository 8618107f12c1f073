//! The management calls on stored jobs, but for adding and replacing.

use async_trait::async_trait;
use scheduler_core::Trigger;
use scheduler_core::internal::{Micros, Storable, check_id};
use serde_json::Value;
use smol_str::SmolStr;

use super::batch::Changes;
use super::job::StoredJob;
use super::sql::locking::Selection;
use super::sql::pauses::EVERY_GROUP;
use super::sql::session::Link;
use super::submission::check_storable;
use super::{BATCH, StoreNode};
use crate::backend::operations::{Backend, Target};
use crate::model::error::{Error, ErrorKind};
use crate::model::filter::JobFilter;
use crate::model::info::JobInfo;
use crate::model::run::{RunHandle, RunId};

/// A job's waiting runs are in its row, which every claim rewrites.
const MAX_WAITING_DATA_BYTES: usize = 16 << 20;

impl StoreNode {
    async fn with_job<T: Send + 'static>(
        &self,
        id: &str,
        act: impl FnOnce(&Self, &mut StoredJob) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.engine.check_not_over()?;
        let ids = [SmolStr::new(id)];
        self.call(|node| async move {
            node.revise(Selection::Ids(&ids), |batch, _| {
                act(&node, batch.jobs.first_mut().ok_or_else(|| Error::no_job(&ids[0]))?)
            })
            .await
        })
        .await
    }

    /// Acts on each job of a group, a batch to a transaction, and returns how many there were.
    async fn sweep(&self, group: &str, act: impl Fn(&mut StoredJob)) -> Result<usize, Error> {
        let (mut after, mut count) = (SmolStr::default(), 0);
        loop {
            let page = Selection::Page { group, after: &after, limit: BATCH };
            let last = self.revise(page, |batch, _| {
                for job in batch.jobs.iter_mut().filter(|job| job.exists() || job.fault.is_some()) {
                    job.contain(&act);
                    count += 1;
                }
                Ok(batch.jobs.iter().map(StoredJob::id).max().cloned())
            });
            // An id that isn't UTF-8 reads as another, which may sort before it.
            let Some(last) = last.await?.filter(|last| *last > after) else { return Ok(count) };
            after = last;
        }
    }

    /// Does `work` for the group that `target` names, or for every group.
    async fn with_group<F>(
        &self,
        target: Target<'_>,
        work: impl FnOnce(Self, SmolStr) -> F,
    ) -> Result<usize, Error>
    where
        F: Future<Output = Result<usize, Error>> + Send + 'static,
    {
        self.engine.check_not_over()?;
        let group = if let Target::Group(group) = target { Some(group) } else { None };
        group.map_or(Ok(()), |group| check_id("group", group))?;
        self.call(|node| work(node, group.unwrap_or(EVERY_GROUP).into())).await
    }

    pub async fn remove(&self, target: Target<'_>) -> Result<usize, Error> {
        if let Target::Job(id) = target {
            return self.with_job(id, |_, job| job.remove().map(|()| 1)).await;
        }
        self.with_group(target, |node, group| async move {
            let count = node.sweep(&group, |job| _ = job.remove()).await?;
            node.lift_pause(&group).await.map(|_| count)
        })
        .await
    }

    /// As `remove`, in the application's transaction.
    pub async fn remove_in(&self, link: Link<'_>, id: &str) -> Result<(), Error> {
        self.engine.check_not_over()?;
        let (mut session, ids) = (self.store.join(link).await?, [SmolStr::new(id)]);
        let mut batch = self.lock(&mut session, Selection::Ids(&ids)).await?;
        batch.jobs.first_mut().ok_or_else(|| Error::no_job(id))?.remove()?;
        let mut changes = Changes::default();
        session.release(&ids).await?;
        self.write(&mut session, batch.jobs, &mut changes).await?;
        self.leave_to_caller(session, changes).await
    }

    pub async fn set_paused(&self, target: Target<'_>, is_paused: bool) -> Result<usize, Error> {
        if let Target::Job(id) = target {
            let hold = move |_: &Self, job: &mut StoredJob| {
                job.check()?;
                job.machine.set_pauses(|pauses| pauses.own = is_paused, job.now);
                Ok(1)
            };
            return self.with_job(id, hold).await;
        }
        self.with_group(target, |node, group| async move {
            if !is_paused {
                return node.lift_pause(&group).await;
            }
            let mut session = node.store.write().await?;
            session.pause(&group).await?;
            session.commit().await?;
            // Reading a job is what applies the pause to it.
            node.sweep(&group, |_| {}).await
        })
        .await
    }

    /// Returns how many jobs a group has. Nobody asks that of the whole scheduler.
    async fn lift_pause(&self, group: &str) -> Result<usize, Error> {
        let mut session = self.store.write().await?;
        let Some(lifted_at) = session.lift_pause(group).await? else {
            let count = match group {
                EVERY_GROUP => 0,
                group => session.count_jobs(&JobFilter::new().group(group), &[]).await?,
            };
            return session.commit().await.map(|()| count);
        };
        session.commit().await?;
        self.finish_resume(group, lifted_at).await
    }

    pub(super) async fn finish_resume(
        &self,
        group: &str,
        lifted_at: Micros,
    ) -> Result<usize, Error> {
        let count = self.sweep(group, |_| {}).await?;
        let mut session = self.store.write().await?;
        session.forget_pause(group, lifted_at).await?;
        session.commit().await.map(|()| count)
    }

    pub async fn cancel(&self, run: RunId) -> Result<(), Error> {
        self.engine.check_not_over()?;
        self.call(|node| async move {
            // A job can stop being quiet between the two looks, but not start while it has this run.
            for selection in [Selection::Active, Selection::Quiet, Selection::Active] {
                let cancelling = node.revise(selection(run.job), |batch, changes| {
                    let Some(job) = batch.jobs.first_mut() else { return Ok(None) };
                    changes.is_urgent = true;
                    node.cancel_run(job, run.number)
                        .then(|| Some(job.id().clone()))
                        .ok_or_else(|| Error::no_run(run))
                });
                if let Some(job) = cancelling.await? {
                    node.check_on(&[job]);
                    return Ok(());
                }
            }
            Err(Error::no_run(run))
        })
        .await
    }

    /// Returns whether there was such a run. One whose lease has run out ends here, as there may
    /// be no node left that can claim its job.
    pub(super) fn cancel_run(&self, job: &mut StoredJob, number: u64) -> bool {
        let is_found = job.cancel(number);
        if is_found && !self.leases.has_report_for(job) {
            job.recover_runs(self.grace_until());
        }
        is_found
    }
}

#[async_trait]
impl Backend for StoreNode {
    async fn job(&self, id: &str) -> Result<Option<JobInfo>, Error> {
        Ok(self.jobs_named(vec![id.into()]).await?.pop())
    }

    async fn add_trigger(&self, id: &str, trigger: Trigger) -> Result<String, Error> {
        let trigger = trigger.pinned_to(self.engine.zone);
        check_storable(&trigger, false)
            .map_err(|why| Error::invalid(format!("job {id:?}: {why}")))?;
        self.with_job(id, |_, job| {
            job.check()?;
            job.is_redefined = true;
            job.machine.add_trigger(trigger, job.now).map(|(id, _)| id)
        })
        .await
    }

    async fn remove_trigger(&self, id: &str, trigger: &str) -> Result<(), Error> {
        let trigger = trigger.to_owned();
        self.with_job(id, move |_, job| {
            job.check()?;
            job.is_redefined = true;
            job.machine.remove_trigger(&trigger, job.now).map(drop)
        })
        .await
    }

    async fn run_now(&self, id: &str, data: Option<Value>) -> Result<RunHandle, Error> {
        self.engine.check_open()?;
        self.with_job(id, |node, job| {
            job.check()?;
            let (machine, now) = (&mut job.machine, job.now);
            let waiting =
                machine.queued_runs().filter_map(|run| run.details.as_ref()?.data.as_deref());
            let bytes = waiting.chain(&data).map(|data| data.to_string().len()).sum::<usize>();
            if bytes > MAX_WAITING_DATA_BYTES {
                let message = format!(
                    "the runs that wait for job {:?} have 16 MiB of data already",
                    machine.id()
                );
                return Err(Error::new(ErrorKind::LineFull, message));
            }
            node.await_run(None, || machine.request_run(data, (), now))
        })
        .await
    }
}

impl StoredJob {
    /// A row that can't be read can be removed too.
    fn remove(&mut self) -> Result<(), Error> {
        if self.fault.take().is_none() {
            self.check()?;
        }
        drop(self.machine.remove(self.now));
        self.declarations.clear();
        self.is_redefined = true;
        self.end_unwanted_runs();
        Ok(())
    }
}
