//! What a leased run writes to the store while its handler is running: checkpoints, a list of items, and its
//! [success](crate::backend::store::run::completion) in the handler's own transaction.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use scheduler_core::internal::Payload;

use super::leased_run::{Grant, LeasedRun};
use super::report::Report;
use crate::backend::store::StoreNode;
use crate::backend::store::format::to_json;
use crate::backend::store::run::Results;
use crate::backend::store::run::completion::StoredCompletion;
use crate::backend::store::run::lifecycle::LeaseEnd;
use crate::backend::store::sql::queue::attempts::{Note, forbid_commit, limit_silence};
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::Link;
use crate::handler::active_run::RunSpec;
use crate::model::error::{Error, ErrorKind};
use crate::support::backoff::Backoff;

fn lease_lost(grant: &Grant) -> Error {
    let message = format!(
        "run {} has been completed or has lost its lease, so it can't be written to",
        grant.info.id
    );
    Error::new(ErrorKind::LeaseLost, message)
}

pub(super) async fn store_checkpoint(run: &LeasedRun, value: &Payload) -> Result<(), Error> {
    let (lease, value) = ((run.grant.info.id, run.grant.fence), value.clone());
    let writing = run.node.call(|node| async move {
        let mut session = node.store.write().await?;
        let is_written = Note::Checkpoint.write(&mut session, lease, &value.to_text());
        session.finish().await?;
        session.get(is_written).await
    });
    writing.await?.then_some(()).ok_or_else(|| lease_lost(&run.grant))
}

pub(super) async fn add_items(
    run: &LeasedRun,
    first: usize,
    items: Vec<Payload>,
) -> Result<(), Error> {
    let (step, fence) = (run.grant.info.id, run.grant.fence);
    let writing = run.node.call(|node| async move {
        let mut session = node.store.write().await?;
        // The lock keeps the lease from being recovered, and another attempt from starting its list.
        let rows = session.lock_runs(RunSelection::Ids(&[step]));
        let completed = Note::Completion.sizes(&mut session, &[(step, fence)]);
        let lease = session.get(rows).await?.pop().and_then(|row| row.state.lease);
        let is_good =
            lease.is_some_and(|own| own.fence == fence) && session.get(completed).await?.is_empty();
        if is_good {
            session.add_to_list(step, first, &items);
        }
        session.commit().await.map(|()| is_good)
    });
    writing.await?.then_some(()).ok_or_else(|| lease_lost(&run.grant))
}

/// Gives the run the checkpoint of its earlier attempts, and returns whether it could.
pub(super) async fn load_checkpoint(run: &LeasedRun) -> bool {
    let (node, Grant { info, fence, .. }) = (&run.node, &*run.grant);
    let reading = async {
        let mut session = node.store.read().await?;
        let json = Note::Checkpoint.read(&mut session, &[(info.id, *fence)]);
        session.finish().await?;
        session.get(json).await
    };
    let read = reading.await.inspect_err(|error| node.log_store_error("checkpoint", error));
    let Some(json) = read.ok().and_then(|mut found| found.remove(fence)) else { return false };
    run.control.extras().checkpoint = Payload::parse(&json).ok();
    true
}

pub(crate) async fn complete_in(
    run: &LeasedRun,
    spec: &RunSpec,
    link: Link<'_>,
) -> Result<(), Error> {
    let (node, grant) = (&run.node, &run.grant);
    let mut session = node.store.join(link).await?;
    let _completing = grant.completing.read().await;
    // Under the lock that the run's end takes, so that its report can't miss this.
    let is_active = {
        let is_active = run.is_active.lock();
        grant.may_be_completed.store(true, Relaxed);
        *is_active
    };
    if is_active {
        let (output, saved) = {
            let extras = run.control.extras();
            (extras.output.clone(), extras.saved.clone())
        };
        let results = Results {
            output,
            saved,
            step: spec.role().map(|role| role.results.lock().clone()).unwrap_or_default(),
        };
        let ended = spec.started.wall + (node.now().steady - spec.started.steady);
        let json = to_json(&StoredCompletion::new(spec.started.wall, ended, results));
        limit_silence(&mut session);
        let is_written = Note::Completion.write(&mut session, (grant.info.id, grant.fence), &json);
        if session.get(is_written).await? {
            return session.finish().await;
        }
    }
    forbid_commit(&mut session, grant.fence);
    session.finish().await.and(Err(lease_lost(grant)))
}

/// Sends the report once the handler's transaction has ended. If that committed, the report is of a success.
pub(super) fn report_unless_completed(node: &StoreNode, report: Report) {
    if report.is_success() {
        return node.outbox.push(report);
    }
    let own = node.clone();
    node.engine.runtime.spawn(node.gone.clone().run_until_cancelled_owned(async move {
        // A task that has outlived the handler may be in the call still.
        drop(report.grant.completing.write().await);
        let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
        loop {
            match settle(&own, &report).await {
                Ok(Some(report)) => return own.outbox.push(report),
                Ok(None) => {}
                Err(error) => own.log_store_error("report", &error),
            }
            tokio::time::sleep(backoff.next()).await;
        }
    }));
}

/// `None` while the run's row is locked, as it is until the handler's transaction ends.
async fn settle(node: &StoreNode, report: &Report) -> Result<Option<Report>, Error> {
    let (grant, mut session) = (&report.grant, node.reserved.write().await?);
    let lease = [(grant.info.id, grant.fence)];
    let locked = session.lock_runs(RunSelection::FreeIds(&[grant.info.id]));
    let (json, good) = (Note::Completion.read(&mut session, &lease), session.good_leases(&lease));
    session.finish().await?;
    if let Some(json) = session.get(json).await?.get(&grant.fence) {
        if let LeaseEnd::Ended(ended) = &report.end
            && let Some(error) = ended.outcome.error()
        {
            let job = grant.info.job_id();
            tracing::warn!(job, error, "the handler failed after its success was committed");
        }
        let success = LeaseEnd::Ended(Box::new(StoredCompletion::read(json, node.now().wall)));
        return Ok(Some(Report::new(grant.clone(), success)));
    }
    let is_open = session.get(locked).await?.is_empty() && !session.get(good).await?.is_empty();
    Ok((!is_open).then(|| report.clone()))
}
