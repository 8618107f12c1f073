//! Looking stored jobs up.

use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::sql::listing::Listed;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::sql::session::{Link, Session};
use crate::model::error::Error;
use crate::model::filter::JobFilter;
use crate::model::info::JobInfo;
use crate::model::status::{RunState, RunStatus};
use scheduler_core::internal::to_instant;
use smol_str::SmolStr;
use std::collections::HashSet;

/// As `job`, and it locks the row in the application's transaction.
pub(crate) async fn job_in(
    node: &StoreNode,
    link: Link<'_>,
    id: &str,
) -> Result<Option<JobInfo>, Error> {
    node.engine.check_not_over()?;
    let (mut session, ids) = (node.store.join(link).await?, [SmolStr::new(id)]);
    let rows = session.lock_jobs(&Selection::Ids(&ids));
    let is_there = !session.get(rows).await?.is_empty();
    let listed = if is_there { session.find_jobs(&ids).await? } else { Vec::new() };
    Ok(snapshots(node, session, listed, Depth::WHOLE).await?.pop())
}

/// Those of these jobs that exist, by id.
pub(crate) async fn jobs_named(node: &StoreNode, ids: Vec<SmolStr>) -> Result<Vec<JobInfo>, Error> {
    node.engine.check_not_over()?;
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    node.call(|node| async move {
        let mut session = node.store.snapshot().await?;
        let listed = session.find_jobs(&ids).await?;
        snapshots(&node, session, listed, Depth::WHOLE).await
    })
    .await
}

/// The job, without the runs behind the head of its queue.
pub(crate) async fn job_definition(
    node: &StoreNode,
    id: SmolStr,
) -> Result<Option<JobInfo>, Error> {
    Ok(job_definitions(node, &[id]).await?.pop())
}

/// The same for those of these jobs that exist.
pub(super) async fn job_definitions(
    node: &StoreNode,
    ids: &[SmolStr],
) -> Result<Vec<JobInfo>, Error> {
    let mut session = node.store.snapshot().await?;
    let listed = session.find_jobs(ids).await?;
    snapshots(node, session, listed, Depth::HEAD).await
}

/// The first `limit` jobs that `filter` matches, but for those in `hidden`.
pub(crate) async fn jobs(
    node: &StoreNode,
    filter: JobFilter,
    hidden: Vec<SmolStr>,
    limit: usize,
) -> Result<Vec<JobInfo>, Error> {
    node.call(|node| async move {
        let mut session = node.store.snapshot().await?;
        let listed = session.list_jobs(&filter, &hidden, limit).await?;
        snapshots(&node, session, listed, Depth::WHOLE).await
    })
    .await
}

pub(crate) async fn count_jobs(
    node: &StoreNode,
    filter: JobFilter,
    hidden: Vec<SmolStr>,
) -> Result<usize, Error> {
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let count = session.count_jobs(&filter, &hidden).await?;
        session.commit().await.map(|()| count)
    })
    .await
}

/// The handlers that any node has ever had.
pub(crate) async fn handlers(node: &StoreNode) -> Result<HashSet<SmolStr>, Error> {
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let names = session.known_handlers().await?;
        session.commit().await.map(|()| names)
    })
    .await
}

/// Ends the session.
async fn snapshots(
    node: &StoreNode,
    mut session: Session<'_>,
    listed: Vec<Listed>,
    depth: Depth,
) -> Result<Vec<JobInfo>, Error> {
    let split = |own: Listed| {
        let facts = (own.row.group.clone(), own.handler, own.is_orphaned);
        ((own.is_shared_pause, own.row), facts)
    };
    let ((rows, facts), now): ((_, Vec<_>), _) =
        (listed.into_iter().map(split).unzip(), node.now().wall);
    let jobs = node.read_with_pauses(&mut session, rows, Vec::new(), depth, now).await?;
    let mut jobs = Vec::from_iter(jobs.into_iter().zip(facts).filter_map(snapshot));
    mark_lost(&mut session, jobs.iter_mut().flat_map(|job| &mut job.statuses).collect()).await?;
    session.commit().await.map(|()| jobs)
}

fn snapshot(
    (mut job, (group, handler, is_orphaned)): (StoredJob, (Option<SmolStr>, Option<SmolStr>, bool)),
) -> Option<JobInfo> {
    let id = job.id().clone();
    let info = job.contain(|job| job.machine.snapshot(job.now));
    let info = info.map(|info| JobInfo { has_code: job.is_held, ..info });
    match (info, job.fault) {
        (_, Some(fault)) => Some(JobInfo::unreadable(id, group, handler, fault)),
        (Some(info), _) if is_orphaned => Some(info.orphaned()),
        (info, _) => info.map(|info| info.seen_at(to_instant(job.now.wall))),
    }
}

/// A lease can outlast its node's last heartbeat, and a run must not seem alive when its node doesn't.
pub(crate) async fn mark_lost(
    session: &mut Session<'_>,
    mut runs: Vec<&mut RunStatus>,
) -> Result<(), Error> {
    runs.retain(|run| run.holder.is_some());
    if !runs.is_empty() {
        let live = session.live_nodes().await?;
        runs.retain(|run| live.iter().all(|node| run.holder != Some(node.id)));
        runs.into_iter().for_each(|run| run.state = RunState::NodeLost);
    }
    Ok(())
}
