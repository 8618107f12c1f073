//! Looking at a stored workflow's run, and retrying it.

use std::collections::HashMap;
use std::sync::Arc;

use scheduler_core::internal::Mark;
use smol_str::ToSmolStr;

use super::advance::LoadedWorkflow;
use super::steps::StepId;
use crate::backend::store::StoreNode;
use crate::backend::store::batch::Changes;
use crate::backend::store::job::StoredJob;
use crate::backend::store::queries::mark_lost;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;
use crate::model::plan::{StepEnd, WorkflowPlan};
use crate::model::run::{RunHandle, RunId};
use crate::model::workflow_run::{Activity, WorkflowRun};
use crate::state::effects::ActiveRuns;

impl StoreNode {
    pub async fn ends_of(
        &self,
        plan: Arc<WorkflowPlan>,
        steps: Vec<usize>,
    ) -> Result<HashMap<usize, StepEnd>, Error> {
        self.call(|node| async move {
            let mut session = node.store.read().await?;
            let ends = session.step_ends(&plan, &steps).await?;
            session.commit().await.map(|()| ends.into_iter().collect())
        })
        .await
    }

    pub async fn workflow_run(&self, run: RunId) -> Result<Option<WorkflowRun>, Error> {
        self.engine.check_not_over()?;
        self.call(|node| async move {
            let mut session = node.store.snapshot().await?;
            let rows = session.workflows(&[run], false).await?;
            let view = match node.read_workflows(&mut session, rows).await?.pop() {
                Some(workflow) => Some(node.view(&mut session, workflow).await?),
                None => None,
            };
            session.commit().await.map(|()| view)
        })
        .await
    }

    async fn view(
        &self,
        session: &mut Session<'_>,
        workflow: LoadedWorkflow,
    ) -> Result<WorkflowRun, Error> {
        let (run, active) = (workflow.row.run, workflow.active_steps());
        let (stored, graph_state) = workflow.body.map_err(Error::store)?;
        let ran = [Mark::Succeeded, Mark::Failed, Mark::Interrupted];
        let ran: Vec<_> = ran.into_iter().flat_map(|mark| graph_state.marked(mark)).collect();
        let mut ends: HashMap<_, _> =
            session.step_ends(&stored.plan, &ran).await?.into_iter().collect();

        let ids: Vec<_> =
            active.into_iter().map(|step| StepId { run, step }.to_smolstr()).collect();
        let activity = |row| {
            let job = StoredJob::of_row(self, row, false, self.now().wall);
            let run = job.machine.running.first()?;
            let node = run.lease.as_ref().map(|lease| lease.node.clone());
            // An attempt that was cut off shows until it starts again, unless an earlier one failed.
            let is_between = node.is_none() && run.progress.failure.is_some();
            let attempts = run.progress.attempt().saturating_sub(is_between.into());
            let status = job.machine.running.statuses(job.machine.job_ref(), job.now).pop();
            let started = Some(run.started);
            let activity = Activity { started, attempts, node, status };
            Some((StepId::parse(job.id())?.step, activity))
        };
        let rows = session.lock_jobs(Selection::Unlocked(&ids)).await?;
        let mut active: HashMap<_, _> = rows.into_iter().filter_map(activity).collect();
        let statuses = active.values_mut().filter_map(|own| own.status.as_mut());
        mark_lost(session, statuses.collect()).await?;
        Ok(WorkflowRun::new(
            (&stored.plan, &graph_state),
            (workflow.row.started_at, workflow.row.end),
            |step| ends.remove(&step),
            |step| active.remove(&step).unwrap_or_default(),
        ))
    }

    pub async fn retry(&self, run: RunId) -> Result<RunHandle, Error> {
        self.engine.check_open()?;
        self.call(|node| async move {
            let (mut session, mut changes) = (node.store.write().await?, Changes::default());
            match node.request_retry(&mut session, run, &mut changes).await {
                Ok(handle) => node.commit_for_caller(session, changes).await.map(|()| handle),
                Err(error) => {
                    session.roll_back().await;
                    Err(error)
                }
            }
        })
        .await
    }

    async fn request_retry(
        &self,
        session: &mut Session<'_>,
        run: RunId,
        changes: &mut Changes,
    ) -> Result<RunHandle, Error> {
        let missing = || Error::no_workflow_run(run);
        let ids = [session.workflows(&[run], false).await?.pop().ok_or_else(missing)?.job_id];
        let mut batch = self.lock(session, Selection::Ids(&ids)).await?;
        let mut workflows = self.lock_workflows(session, [run]).await?;
        let workflow = workflows.first_mut().ok_or_else(missing)?;
        let job = batch.jobs.first_mut().ok_or_else(|| Error::no_job(&ids[0]))?;
        job.check()?;
        if job.key() != run.job {
            return Err(Error::job_of_run_removed(run));
        }
        // With no end, it is out of the retention's reach.
        let end = workflow.row.end.take();
        Error::check_retry(run, end.as_ref().map(|(outcome, _)| outcome))?;
        let (stored, _) = workflow.body.as_ref().map_err(Error::store)?;
        // A caller may have yet to hear of the last end, and the retry is about to take its place.
        if self.awaited.lock().contains_key(&run) {
            self.answer_from(session.find_runs(std::slice::from_ref(&stored.plan.run)).await?);
        }
        let request = || job.machine.request_retry(&stored.plan.run, (), job.now);
        let handle = self.await_run(end.map(|(_, at)| at), request)?;
        self.write_workflows(session, workflows, changes).await?;
        self.write(session, batch.jobs, changes).await.map(|()| handle)
    }
}
