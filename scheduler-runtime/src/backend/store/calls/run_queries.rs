//! Looking stored runs up by their ids, and listing those that haven't ended.

use std::collections::HashMap;

use scheduler_core::internal::{LimitKeys, Micros};

use super::job_queries::mark_lost;
use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::loops::waiters::Trace;
use crate::backend::store::run::StoredRun;
use crate::backend::store::sql::queue::{RunFlags, RunKind, RunRow};
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::reading::groups_of;
use crate::backend::store::usage::LimitUsage;
use crate::backend::store::workflow::manage::ended_step;
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::pending::{PendingRunFilter, Run};
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::model::run_filter::{Counted, RunFilter};
use crate::model::status::{RunStatus, WaitsFor};

/// What is known of a run besides its row.
pub(crate) struct Seen {
    pub row: RunRow,
    pub status: RunStatus,
    /// Its job, its group or the scheduler is paused.
    pub is_paused: bool,
}

impl RunRow {
    pub(crate) fn trace(&self, now: Micros) -> Trace {
        match self.kind {
            RunKind::Manual | RunKind::Backfill => Trace::Certain,
            RunKind::Enqueued if !self.state.flags.contains(RunFlags::RECORDED) => {
                Trace::Enqueued(now)
            }
            _ => Trace::Uncertain,
        }
    }
}

pub(crate) async fn find_run(node: &StoreNode, run: RunId) -> Result<Option<Run>, Error> {
    node.engine.check_not_over()?;
    node.call(|node| async move {
        let (pending, ended) = look_up(&node, run).await?;
        Ok(pending.map(|own| Run::Pending(own.status)).or(ended.map(Run::Ended)))
    })
    .await
}

pub(crate) async fn wait_for(node: &StoreNode, run: RunId) -> Result<FinishedRun, Error> {
    node.engine.check_not_over()?;
    let now = node.now().wall;
    let found = node.call(|node| async move { look_up(&node, run).await }).await?;
    let handle = match found {
        (Some(Seen { row, .. }), ended) => {
            node.waiters.handle(row.info(), row.trace(now), ended.map(|own| own.ended_at))
        }
        (None, ended) => {
            return ended.map(|own| own.run).ok_or_else(|| Error::unknown_run(run));
        }
    };
    let RunHandle { info, result, on_await, .. } = handle;
    on_await.inspect(|watcher| _ = watcher.send(run));
    match result.await {
        Ok(finished) => Ok(finished),
        Err(_) if node.engine.shutdown.has_begun() => {
            Ok(FinishedRun::unstarted(info, Outcome::Cancelled(CancelReason::Shutdown)))
        }
        Err(_) => Err(Error::unknown_run(run)),
    }
}

/// The run if it hasn't ended, and its last end. A workflow's run that is retried has both.
pub(crate) async fn look_up(
    node: &StoreNode,
    run: RunId,
) -> Result<(Option<Seen>, Option<RunRecord>), Error> {
    let mut session = node.store.snapshot().await?;
    let (rows, records) = (session.find_queued(&[run]), session.find_runs(&[run]));
    let (rows, mut ended) = (session.get(rows).await?, session.get(records).await?.pop());
    let pending = see(node, &mut session, rows).await?.pop();
    session.commit().await?;
    if pending.is_none() && ended.is_none() {
        ended = ended_step(node, run).await?;
    }
    Ok((pending, ended))
}

/// The first runs that `filter` matches: a page, and one more if there are more.
pub(crate) async fn pending_runs(
    node: &StoreNode,
    filter: PendingRunFilter,
) -> Result<Vec<RunStatus>, Error> {
    node.call(|node| async move {
        let mut session = node.store.snapshot().await?;
        let rows = session.list_runs(&filter, filter.page_size()? + 1).await?;
        let seen = see(&node, &mut session, rows).await?;
        session.commit().await.map(|()| seen.into_iter().map(|own| own.status).collect())
    })
    .await
}

pub(crate) async fn count_runs(
    node: &StoreNode,
    filter: RunFilter,
    counted: Counted,
) -> Result<usize, Error> {
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let count = session.count_ends(&filter, counted).await?;
        session.commit().await.map(|()| count)
    })
    .await
}

pub(crate) async fn count_pending_runs(
    node: &StoreNode,
    filter: PendingRunFilter,
) -> Result<usize, Error> {
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let count = session.count_queued(&filter).await?;
        session.commit().await.map(|()| count)
    })
    .await
}

pub(crate) async fn see(
    node: &StoreNode,
    session: &mut Session<'_>,
    rows: Vec<RunRow>,
) -> Result<Vec<Seen>, Error> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let context = session.begin_context();
    let context = session.context(context, groups_of(&[], &rows)).await?;
    let of_jobs = Vec::from_iter(rows.iter().filter(|row| row.kind.is_of_job()));
    let mut ids = Vec::from_iter(of_jobs.iter().map(|row| row.job_id.clone()));
    ids.dedup();
    let listed = if ids.is_empty() { Vec::new() } else { session.find_jobs(&ids).await? };
    let listed = listed.into_iter().map(|own| (own.is_shared_pause, own.row)).collect();
    let jobs = node.read_with_pauses(session, listed, Vec::new(), Depth::HEAD, context.now).await?;
    let jobs: HashMap<_, &StoredJob> = jobs.iter().map(|job| (job.key(), job)).collect();

    let see = |row: RunRow| {
        if let RunKind::Wait(waits_for) = row.kind {
            let status = RunStatus::of_wait(row.info(), waits_for, row.state.wake_at);
            return Seen { row, status, is_paused: false };
        }
        let (run, job) =
            (StoredRun::read(&row, None), jobs.get(&row.id.job).filter(|_| row.kind.is_of_job()));
        let is_paused = match job {
            Some(job) => job.machine.is_paused(),
            None => row.kind == RunKind::Enqueued && context.pauses(row.group.as_ref()),
        };
        let status = match job.filter(|_| run.started.is_none()) {
            Some(job) => job.machine.queued_status(&run.firing, run.details.as_deref(), job.now),
            None => {
                let hold = (is_paused && !run.firing.defies_pause).then_some(WaitsFor::Resume);
                run.status(row.info(), context.now).with(
                    row.state.handler.clone(),
                    hold,
                    context.now,
                )
            }
        };
        Seen { status: status.in_group(row.group.as_ref()), row, is_paused }
    };
    let mut seen = Vec::from_iter(rows.into_iter().map(see));
    find_limits(node, session, &mut seen, context.now).await?;
    mark_lost(session, seen.iter_mut().map(|own| &mut own.status).collect()).await?;
    Ok(seen)
}

/// Says which limit each run waits for, if it does for one.
async fn find_limits(
    node: &StoreNode,
    session: &mut Session<'_>,
    seen: &mut [Seen],
    now: Micros,
) -> Result<(), Error> {
    let waiting = seen.iter_mut().filter(|own| own.status.waits_for == Some(WaitsFor::Capacity));
    let waiting = Vec::from_iter(waiting.filter_map(|Seen { row, status, .. }| {
        Some((serde_json::from_str::<LimitKeys>(row.state.limits.as_ref()?).ok()?, status))
    }));
    if waiting.is_empty() {
        return Ok(());
    }
    let mut usage = LimitUsage::ask(session).get(node, session, now).await?;
    let starts = usage.ask_starts(session, waiting.iter().flat_map(|(limits, _)| limits.iter()));
    usage.add_starts(session.get(starts).await?);
    for (limits, status) in waiting {
        status.find_limit(|| limits.iter().find(|key| usage.holds_back(key)).cloned());
    }
    Ok(())
}
