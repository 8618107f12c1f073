//! Looking at a stored workflow's run.

use std::collections::HashMap;
use std::sync::Arc;

use scheduler_core::internal::to_micros;

use super::advance::{LoadedWorkflow, read_workflows};
use super::steps::StepId;
use crate::backend::store::StoreNode;
use crate::backend::store::calls::run_queries::{Seen, see};
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::plan::{STEP_RUN, StepEnd, WorkflowPlan};
use crate::model::run::RunId;
use crate::workflow::snapshot::{Activity, WorkflowRun};

pub(crate) async fn ends_of(
    node: &StoreNode,
    plan: Arc<WorkflowPlan>,
    steps: Vec<usize>,
) -> Result<HashMap<usize, StepEnd>, Error> {
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let ends = session.step_ends(&plan, &steps).await?;
        session.commit().await.map(|()| ends.into_iter().collect())
    })
    .await
}

/// The end of this run, if it is a step that has one.
pub(crate) async fn ended_step(node: &StoreNode, run: RunId) -> Result<Option<RunRecord>, Error> {
    if run.number != STEP_RUN {
        return Ok(None);
    }
    let mut session = node.store.snapshot().await?;
    let (steps, mut end) = (session.find_steps(&[run]), None);
    if let Some((run, step)) = session.get(steps).await?.pop()
        && let Some(Ok(stored)) = node.plans.find(&mut session, [run].into()).await?.remove(&run)
        && step < stored.plan.steps.len()
    {
        end = session.step_ends(&stored.plan, &[step]).await?.pop();
    }
    let record = |(_, StepEnd { run, .. })| {
        let started = run.started_at.unwrap_or(run.info.scheduled_at).timestamp_micros();
        let ended_at = started.saturating_add(to_micros(run.duration));
        RunRecord::new(run, ended_at, None)
    };
    session.commit().await.map(|()| end.map(record))
}

pub(crate) async fn workflow_run(
    node: &StoreNode,
    run: RunId,
) -> Result<Option<WorkflowRun>, Error> {
    node.engine.check_not_over()?;
    node.call(|node| async move {
        let mut session = node.store.snapshot().await?;
        let rows = session.workflows(&[run], false).await?;
        let view = match read_workflows(&node, &mut session, rows).await?.pop() {
            Some(workflow) => Some(view(&node, &mut session, workflow).await?),
            None => None,
        };
        session.commit().await.map(|()| view)
    })
    .await
}

async fn view(
    node: &StoreNode,
    session: &mut Session<'_>,
    workflow: LoadedWorkflow,
) -> Result<WorkflowRun, Error> {
    let (run, active) = (workflow.row.run, workflow.active_steps());
    let (_, machine) = workflow.body.map_err(Error::store)?;
    let mut ends: HashMap<_, _> =
        session.step_ends(&machine.plan, &machine.ended_steps()).await?.into_iter().collect();

    let activity = |Seen { row, status, .. }| {
        let (state, step) = (&row.state, StepId::of(&row)?.step);
        let node = state.lease.and(state.node.clone());
        // An attempt that was cut off shows until it starts again, unless an earlier one failed.
        let is_between = node.is_none() && state.failure.is_some();
        let attempts = state.attempt.saturating_sub(is_between.into());
        Some((
            step,
            Activity { started: Some(state.started_at?), attempts, node, status: Some(status) },
        ))
    };
    let rows =
        session.find_queued(&Vec::from_iter(active.into_iter().map(|step| run.of_step(step))));
    let rows = session.get(rows).await?;
    let mut active: HashMap<_, _> =
        see(node, session, rows).await?.into_iter().filter_map(activity).collect();
    Ok(WorkflowRun::new(
        &machine,
        (workflow.row.started_at, workflow.row.end),
        |step| ends.remove(&step),
        |step| active.remove(&step).unwrap_or_default(),
    ))
}
