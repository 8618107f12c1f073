//! Starting a nested job's run in a store. The run's row names its parent, whose workflow hears of its end in the
//! transaction that writes it.

use std::collections::HashSet;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::advance::{LoadedWorkflow, lock_workflows, write_workflows};
use super::children::is_due;
use super::pending_actions::ActionRunner;
use super::steps::StepId;
use crate::backend::nesting::find_cycle;
use crate::backend::store::calls::job_queries::job_definition;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::transaction::Changes;
use crate::model::error::Error;
use crate::model::outcome::Outcome;
use crate::model::run::{RunId, RunInfo};
use crate::state::run::RunDetails;
use crate::workflow::effects::ChildAction;
use crate::workflow::nested::Resumption;

/// How soon to try again for a job whose row is locked. The application may hold one for as long as it likes.
const LOCKED_RETRY: Micros = 50_000;

impl ActionRunner<'_> {
    pub(super) async fn start_job(&self, id: StepId, earlier: Option<RunId>) -> Result<(), Error> {
        let node = self.node;
        let Some((job_id, callers)) = self.callers(id).await? else { return Ok(()) };
        let (cycle, ids) =
            (find_cycle(|id| job_definition(node, id), &callers, &job_id).await?, [job_id]);

        let (mut session, mut changes) = (node.store.write().await?, Changes::default());
        let mut batch =
            node.lock(&mut session, Selection::FreeIds(&ids), Depth::HEAD, HashSet::new()).await?;
        let is_locked = batch.jobs.is_empty() && !session.existing_jobs(&ids).await?.is_empty();
        let mut workflows =
            lock_workflows(node, &mut session, earlier.into_iter().chain([id.run])).await?;
        let now = batch.context.now;
        if !is_due(&workflows, id, ChildAction::StartJob { earlier }, now) {
            return session.commit().await;
        }
        workflows.sort_by_key(|own| own.row.run != id.run);
        let [parent, earlier @ ..] = &mut workflows[..] else { return session.commit().await };
        parent.change(now, |machine| {
            let run = match (cycle, batch.jobs.first_mut()) {
                (Some(failure), _) => Err(failure),
                (None, None) if is_locked => {
                    return machine.put_off(id.step, Some(now + LOCKED_RETRY));
                }
                (None, None) => Err(Outcome::failed(Error::no_job(&ids[0]))),
                (None, Some(job)) => {
                    request(job, earlier.first_mut(), machine.nested_request(id.step))
                }
            };
            machine.begin_nested(id.step, run, now);
        });
        write_workflows(node, &mut session, &mut workflows, &mut changes).await?;
        node.write(&mut session, batch.jobs, &mut changes).await?;
        node.commit_for_caller(session, changes).await
    }

    /// The job that the step nests; and its workflow's run, with the runs that this is nested in.
    async fn callers(&self, id: StepId) -> Result<Option<(SmolStr, Vec<RunInfo>)>, Error> {
        let mut session = self.node.store.read().await?;
        let (mut job, mut callers, mut next) = (None, Vec::<RunInfo>::new(), Some(id.run));
        while let Some(run) = next.filter(|run| callers.iter().all(|own| own.id != *run))
            && let Some(Ok(stored)) =
                self.node.plans.find(&mut session, [run].into()).await?.remove(&run)
        {
            job = job.or_else(|| stored.plan.steps.get(id.step)?.job().map(SmolStr::new));
            next = stored.plan.run.nested_in().map(|(run, _)| run);
            callers.push(stored.plan.run.clone());
        }
        session.commit().await.map(|()| job.map(|job| (job, callers)))
    }
}

/// Asks the job for a run, or takes up the `earlier` one.
fn request(
    job: &mut StoredJob,
    earlier: Option<&mut LoadedWorkflow>,
    details: RunDetails,
) -> Result<RunId, Outcome> {
    if let Some(LoadedWorkflow { row, body: Ok((stored, _)), .. }) = earlier {
        match Resumption::of(row.end.as_ref().map(|(outcome, _)| outcome)) {
            Resumption::Accept => return Err(Outcome::Succeeded),
            Resumption::Await => return Ok(row.run),
            // It can't be retried if its job has been replaced by another.
            Resumption::Retry => {
                let is_its_job = job.check().is_ok() && job.key() == row.run.job;
                if is_its_job
                    && job.machine.request_workflow_retry(&stored.plan.run, (), job.now).is_ok()
                {
                    row.end = None;
                    return Ok(row.run);
                }
            }
        }
    }
    job.request_run(details).map(|requested| requested.info.id).map_err(Outcome::failed)
}
