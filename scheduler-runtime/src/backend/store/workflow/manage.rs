//! Looking at a stored workflow's run.

use std::collections::HashMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::advance::{LoadedWorkflow, read_workflows};
use super::steps::StepId;
use crate::backend::store::calls::run_queries::{Seen, see};
use crate::backend::store::sql::session::Session;
use crate::backend::store::{BATCH, StoreNode};
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::plan::{StepEnd, WorkflowPlan};
use crate::model::run::RunId;
use crate::model::step_info::StepKind;
use crate::workflow::items::{ItemEnds, ItemFilter};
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

pub(crate) async fn item_ends(
    node: &StoreNode,
    plan: Arc<WorkflowPlan>,
    step: usize,
    filter: ItemFilter,
) -> Result<ItemEnds, Error> {
    let most = filter.page_size()?;
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let ends = session.item_ends(&plan, step, filter.from, filter.failed_only, most).await?;
        session.commit().await.map(|()| ends)
    })
    .await
}

pub(crate) async fn items(
    node: &StoreNode,
    run: RunId,
    step: SmolStr,
    filter: ItemFilter,
) -> Result<ItemEnds, Error> {
    let finding = node.call(|node| async move {
        let mut session = node.store.read().await?;
        let rows = session.workflows(&[run], false).await?;
        let workflow = read_workflows(&node, &mut session, rows).await?.pop();
        session.commit().await?;
        workflow.ok_or_else(|| Error::no_workflow_run(run))?.body.map_err(Error::store)
    });
    let plan = finding.await?.0.plan;
    let step = plan.find_fan_out(&step)?;
    item_ends(node, plan, step, filter).await
}

/// The end of this run, if it is a step or an item that has one.
pub(crate) async fn ended_step(node: &StoreNode, run: RunId) -> Result<Option<RunRecord>, Error> {
    let Some(step_run) = run.step_run() else { return Ok(None) };
    let mut session = node.store.snapshot().await?;
    let (ended, active) = (session.find_steps(&[step_run]), session.find_queued(&[step_run]));
    let active = session.get(active).await?.first().and_then(StepId::of);
    let (id, mut end) =
        (session.get(ended).await?.pop().or(active.map(|own| (own.run, own.step))), None);
    if let Some((workflow, step)) = id
        && let Some(Ok(stored)) =
            node.plans.find(&mut session, [workflow].into()).await?.remove(&workflow)
        && step < stored.plan.steps.len()
    {
        end = match run.item_index() {
            Some(index) => session
                .item_ends(&stored.plan, step, index, false, 1)
                .await?
                .ends
                .pop()
                .map(|own| own.end),
            None => session.step_ends(&stored.plan, &[step]).await?.pop().map(|(_, end)| end),
        };
    }
    session.commit().await.map(|()| end.filter(|end| end.run.info.id == run).map(Into::into))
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
    let (run, (_, machine)) = (workflow.row.run, workflow.body.map_err(Error::store)?);
    let plan = &machine.plan;
    let ends = session.step_ends(plan, &machine.ended_steps()).await?.into_iter();
    let mut ends: HashMap<_, _> = ends.map(|(step, end)| ((step, None), end)).collect();
    let mut active =
        Vec::from_iter(machine.handler_steps().into_iter().map(|step| run.of_step(step)));
    for step in (0..plan.steps.len()).filter(|step| plan.steps[*step].kind() == StepKind::Broadcast)
    {
        active
            .extend(machine.active_copies(step).map(|(index, _)| run.of_step(step).of_item(index)));
        let mut from = Some(0);
        while let Some(first) = from {
            let page = session.item_ends(plan, step, first, false, BATCH).await?;
            from = page.next_index();
            ends.extend(page.ends.into_iter().map(|own| ((step, Some(own.index)), own.end)));
        }
    }

    let activity = |Seen { row, status, .. }| {
        let state = &row.state;
        let node = state.lease.and(state.node.clone());
        // An attempt that was cut off shows until it starts again, unless an earlier one failed.
        let is_between = node.is_none() && state.failure.is_some();
        let attempts = state.attempt.saturating_sub(is_between.into());
        Some((
            row.id,
            Activity { started: Some(state.started_at?), attempts, node, status: Some(status) },
        ))
    };
    let rows = session.find_queued(&active);
    let rows = session.get(rows).await?;
    let mut active: HashMap<_, _> =
        see(node, session, rows).await?.into_iter().filter_map(activity).collect();
    Ok(WorkflowRun::new(
        &machine,
        (workflow.row.started_at, workflow.row.end),
        |step, item| ends.remove(&(step, item)),
        |run| active.remove(&run).unwrap_or_default(),
    ))
}
