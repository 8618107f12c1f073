//! Applying a transaction's changes to the runs that they concern.

use std::collections::HashMap;
use std::sync::Arc;

use scheduler_core::internal::Micros;

use super::format::StoredWorkflowPlan;
use super::plans::{LoadedPlan, fault};
use super::{WorkflowChange, WorkflowChangeKind};
use crate::backend::store::StoreNode;
use crate::backend::store::format::to_json;
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::queue::{RunRow, RunWrite};
use crate::backend::store::sql::session::Session;
use crate::backend::store::sql::workflows::WorkflowRow;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::notices::{JobNotice, StoreNotice};
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::StepEnd;
use crate::model::run::{FinishedRun, RunId};
use crate::state::effects::Notice;
use crate::workflow::machine::{StepEffects, WorkflowMachine};

/// A workflow's run for the length of one transaction.
pub(super) struct LoadedWorkflow {
    pub row: WorkflowRow,
    /// Or why it can't be read. Such a run is over, and has failed.
    pub body: Result<(LoadedPlan, WorkflowMachine), String>,
    /// The JSON of its plan, until it is first written.
    new_plan: Option<String>,
    ends: Vec<(RunId, usize, StepEnd)>,
}

impl LoadedWorkflow {
    fn new(run: RunId, plan: StoredWorkflowPlan, now: Micros) -> Self {
        let (job_id, new_plan) = (plan.run.job.clone(), Some(to_json(&plan)));
        let (marks, stop, action_at, end) = Default::default();
        let row = WorkflowRow {
            run,
            job_id,
            started_at: now,
            marks,
            stop,
            action_at,
            is_open: false,
            end,
        };
        let body = plan.read(run).map_err(fault).map(|stored| {
            let machine = WorkflowMachine::new(Arc::clone(&stored.plan));
            (stored, machine)
        });
        Self { row, body, new_plan, ends: Vec::new() }
    }

    pub fn is_over(&self) -> bool {
        self.body.as_ref().map_or(true, |(_, machine)| machine.is_over())
    }

    pub fn active_steps(&self) -> Vec<usize> {
        self.body.iter().flat_map(|(_, machine)| machine.active_steps()).collect()
    }
}

/// Whether this node has the code and the permits for a step.
fn could_start(node: &StoreNode, step: &RunRow) -> bool {
    let has_code = match &step.holding {
        Some(name) => node.registration(name).is_some(),
        None => node.identity.routes.binary_search(&step.state.route).is_ok(),
    };
    let is_full = node.engine.is_full() || node.permits.available_permits() == 0;
    has_code && !is_full && !node.is_client && !node.engine.shutdown.has_begun()
}

pub(super) async fn read_workflows(
    node: &StoreNode,
    session: &mut Session<'_>,
    rows: Vec<WorkflowRow>,
) -> Result<Vec<LoadedWorkflow>, Error> {
    let mut plans = node.plans.find(session, rows.iter().map(|row| row.run).collect()).await?;
    let read = |row: WorkflowRow| {
        let body = plans.remove(&row.run)?.and_then(|stored| {
            let machine =
                WorkflowMachine::from_stored(Arc::clone(&stored.plan), &row.marks, row.stop);
            Ok((stored, machine.ok_or_else(|| fault("its marks don't fit its steps"))?))
        });
        Some(LoadedWorkflow { row, body, new_plan: None, ends: Vec::new() })
    };
    Ok(rows.into_iter().filter_map(read).collect())
}

pub(super) async fn lock_workflows(
    node: &StoreNode,
    session: &mut Session<'_>,
    runs: impl IntoIterator<Item = RunId>,
) -> Result<Vec<LoadedWorkflow>, Error> {
    let mut runs = Vec::from_iter(runs);
    runs.sort_unstable_by_key(|run| (run.job, run.number));
    runs.dedup();
    let rows = session.workflows(&runs, true).await?;
    read_workflows(node, session, rows).await
}

/// Stages the steps that the changes release.
pub(crate) async fn advance_workflows(
    node: &StoreNode,
    session: &mut Session<'_>,
    applied: Vec<WorkflowChange>,
    changes: &mut Changes,
) -> Result<(), Error> {
    let workflows =
        lock_workflows(node, session, Vec::from_iter(applied.iter().map(|own| own.run))).await?;
    let mut workflows: HashMap<_, _> =
        workflows.into_iter().map(|workflow| (workflow.row.run, workflow)).collect();
    for WorkflowChange { run, at, mut kind } in applied {
        if let WorkflowChangeKind::Open { plan, .. } = &mut kind
            && let Some(plan) = plan.take()
        {
            workflows.entry(run).or_insert_with(|| LoadedWorkflow::new(run, *plan, at));
        }
        if let Some(workflow) = workflows.get_mut(&run) {
            apply(node, workflow, at, kind, changes);
        }
    }
    write_workflows(session, workflows.into_values().collect(), changes);
    Ok(())
}

fn apply(
    node: &StoreNode,
    workflow: &mut LoadedWorkflow,
    now: Micros,
    kind: WorkflowChangeKind,
    changes: &mut Changes,
) {
    let row = &mut workflow.row;
    let steps = match (kind, &mut workflow.body) {
        (WorkflowChangeKind::Close(outcome), _) => {
            (row.is_open, row.action_at, row.end) = (false, None, Some((outcome, now)));
            return node.plans.forget(row.run);
        }
        (WorkflowChangeKind::Cancel, _) => {
            return stop_workflow(node, workflow, CancelReason::Requested, now, changes);
        }
        (WorkflowChangeKind::Open { deadline, .. }, body) => {
            (row.is_open, row.action_at, row.stop, row.end) = (true, deadline, None, None);
            body.as_mut().map(|(_, machine)| machine.open()).ok()
        }
        (WorkflowChangeKind::StepEnded { step, record, chosen }, Ok((stored, machine)))
            if machine.is_active(step) =>
        {
            let unread =
                |why| FinishedRun::unstarted(stored.plan.step_info(step), Outcome::failed(why));
            let end = match record {
                Ok(record) => StepEnd { node: record.node().map(Into::into), run: record.run },
                Err(why) => StepEnd { run: unread(why), node: None },
            };
            let effects = machine.end_step(step, &end.run.outcome, chosen.as_deref());
            let notice = match end.run.clone() {
                run if run.attempts == 0 => StoreNotice::StepSkipped(run),
                run => StoreNotice::Common(Notice::Ended(run)),
            };
            changes.tell(JobNotice::of_step(&stored.plan, step, notice));
            workflow.ends.push((row.run, step, end));
            Some(effects)
        }
        (WorkflowChangeKind::StepEnded { .. }, _) => None,
    };
    act_on(node, workflow, steps.unwrap_or_default(), now, changes);
}

/// Lets the run release no more steps, and leaves a pending action to cancel those that are active.
pub(super) fn stop_workflow(
    node: &StoreNode,
    workflow: &mut LoadedWorkflow,
    reason: CancelReason,
    now: Micros,
    changes: &mut Changes,
) {
    if let Ok((_, machine)) = &mut workflow.body
        && !machine.is_over()
    {
        workflow.row.action_at = Some(now);
        let steps = machine.stop(reason);
        act_on(node, workflow, steps, now, changes);
    }
}

fn act_on(
    node: &StoreNode,
    workflow: &mut LoadedWorkflow,
    steps: StepEffects,
    now: Micros,
    changes: &mut Changes,
) {
    if let Ok((stored, _)) = &workflow.body {
        for (step, run) in steps.skipped {
            changes.tell(JobNotice::of_step(&stored.plan, step, StoreNotice::StepSkipped(run)));
        }
        let is_alone = steps.released.len() == 1;
        for step in steps.released {
            let row = stored.release(step, now);
            if !(is_alone && could_start(node, &row)) {
                changes.tell_others(Urgency::Claim);
            }
            changes.stage_row(RunWrite::Insert(row), now);
        }
    }
    if workflow.is_over() && workflow.row.is_open {
        workflow.row.action_at = Some(now);
    }
}

pub(super) fn write_workflows(
    session: &mut Session<'_>,
    mut workflows: Vec<LoadedWorkflow>,
    changes: &mut Changes,
) {
    let (mut new, mut old, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for workflow in &mut workflows {
        if let Ok((_, machine)) = &workflow.body {
            (workflow.row.marks, workflow.row.stop) = machine.to_stored();
        }
        changes.action_at = changes.action_at.into_iter().chain(workflow.row.action_at).min();
        ends.append(&mut workflow.ends);
        match workflow.new_plan.take() {
            Some(plan) => new.push((&workflow.row, plan)),
            None => old.push(&workflow.row),
        }
    }
    session.insert_workflows(&new);
    session.update_workflows(old);
    session.record_steps(&ends);
}
