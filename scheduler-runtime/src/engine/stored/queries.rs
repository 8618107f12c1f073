//! Looking stored jobs up.

use super::Stored;
use crate::error::Error;
use crate::info::JobInfo;
use crate::listing::JobFilter;
use crate::store::{Link, Listed, Selection};
use scheduler_core::internal::to_instant;
use smol_str::SmolStr;
use std::collections::HashSet;
use std::sync::Arc;

impl Stored {
    pub async fn job(&self, id: &str) -> Result<Option<JobInfo>, Error> {
        Ok(self.jobs_named(vec![id.into()]).await?.pop())
    }

    /// As `job`, and it locks the row in the application's transaction.
    pub async fn job_in(&self, link: Link<'_>, id: &str) -> Result<Option<JobInfo>, Error> {
        self.engine.check_not_over()?;
        let (mut session, ids) = (self.store.join(link).await?, [SmolStr::new(id)]);
        let is_there = !session.lock_jobs(Selection::Ids(&ids)).await?.is_empty();
        let listed = if is_there { session.find_jobs(&ids).await?.pop() } else { None };
        session.commit().await.map(|()| listed.and_then(|listed| self.snapshot(listed)))
    }

    /// Those of these jobs that exist, by id.
    pub async fn jobs_named(&self, ids: Vec<SmolStr>) -> Result<Vec<JobInfo>, Error> {
        self.engine.check_not_over()?;
        self.call(|node| async move {
            Ok(node.find(&ids).await?.into_iter().filter_map(|job| node.snapshot(job)).collect())
        })
        .await
    }

    pub(super) async fn find(&self, ids: &[SmolStr]) -> Result<Vec<Listed>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut session = self.store.read().await?;
        let listed = session.find_jobs(ids).await?;
        session.commit().await.map(|()| listed)
    }

    /// The first `limit` jobs that `filter` matches, but for those in `hidden`.
    pub async fn jobs(
        &self,
        filter: JobFilter,
        hidden: Vec<SmolStr>,
        limit: usize,
    ) -> Result<Vec<JobInfo>, Error> {
        self.call(|node| async move {
            let mut session = node.store.read().await?;
            let listed = session.list_jobs(&filter, &hidden, limit).await?;
            session.commit().await?;
            Ok(listed.into_iter().filter_map(|listed| node.snapshot(listed)).collect())
        })
        .await
    }

    pub async fn count_jobs(
        &self,
        filter: JobFilter,
        hidden: Vec<SmolStr>,
    ) -> Result<usize, Error> {
        self.call(|node| async move {
            let mut session = node.store.read().await?;
            let count = session.count_jobs(&filter, &hidden).await?;
            session.commit().await.map(|()| count)
        })
        .await
    }

    /// The handlers that any node has ever had.
    pub async fn handlers(&self) -> Result<HashSet<SmolStr>, Error> {
        self.call(|node| async move {
            let mut session = node.store.read().await?;
            let names = session.known_handlers().await?;
            session.commit().await.map(|()| names)
        })
        .await
    }

    fn snapshot(
        &self,
        Listed { row, handler, is_shared_pause, is_orphaned }: Listed,
    ) -> Option<JobInfo> {
        let (id, group) = (row.id.clone(), row.group.clone());
        let mut job = self.read_job(row, is_shared_pause, self.now().wall);
        let info = job.contain(|job| Arc::clone(&job.entry).lock().snapshot(job.now));
        let info = info.map(|info| JobInfo { has_code: job.is_held, ..info });
        match (info, job.fault) {
            (_, Some(fault)) => Some(JobInfo::unreadable(id, group, handler, fault)),
            (Some(info), _) if is_orphaned => Some(info.orphaned()),
            (info, _) => info.map(|info| info.seen_at(to_instant(job.now.wall))),
        }
    }
}
