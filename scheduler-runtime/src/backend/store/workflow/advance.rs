//! Applying a transaction's changes to the runs that they concern.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use scheduler_core::internal::Micros;

use super::effects::Allowance;
use super::format::StoredWorkflowPlan;
use super::plans::{LoadedPlan, fault};
use super::{WorkflowChange, WorkflowChangeKind};
use crate::backend::store::StoreNode;
use crate::backend::store::format::to_json;
use crate::backend::store::sql::queue::RunWrite;
use crate::backend::store::sql::session::Session;
use crate::backend::store::sql::workflows::WorkflowRow;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::notices::{JobNotice, StoreNotice};
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::{StepEnd, StepResults};
use crate::model::run::{FinishedRun, RunId};
use crate::state::effects::Notice;
use crate::workflow::machine::WorkflowMachine;

/// A workflow's run for the length of one transaction.
pub(super) struct LoadedWorkflow {
    pub row: WorkflowRow,
    /// Or why it can't be read. Such a run is over, and has failed.
    pub body: Result<(LoadedPlan, WorkflowMachine), String>,
    /// The time of its latest change, if it has had one.
    pub changed_at: Option<Micros>,
    /// The waits that have rows, each with its row's `wake_at`.
    pub wait_rows: BTreeMap<usize, Option<Micros>>,
    /// The ends that have yet to be written, each with its step's position.
    pub step_ends: Vec<(usize, StepEnd)>,
    pub item_ends: Vec<StepEnd>,
    /// The JSON of its plan, until it is first written.
    new_plan: Option<String>,
}

impl LoadedWorkflow {
    fn of(row: WorkflowRow, body: Result<(LoadedPlan, WorkflowMachine), String>) -> Self {
        let wait_rows = body.iter().flat_map(|(_, machine)| machine.wake_times()).collect();
        let (changed_at, step_ends, item_ends, new_plan) = Default::default();
        Self { row, body, changed_at, wait_rows, step_ends, item_ends, new_plan }
    }

    fn new(run: RunId, plan: StoredWorkflowPlan, now: Micros) -> Self {
        let (job_id, new_plan) = (plan.run.job.clone(), Some(to_json(&plan)));
        let (marks, stop, action_at, is_open, end, waits) = Default::default();
        let row = WorkflowRow {
            run,
            job_id,
            started_at: now,
            marks,
            stop,
            action_at,
            is_open,
            end,
            waits,
        };
        let body = plan.read(run).map_err(fault).map(|stored| {
            let machine = WorkflowMachine::new(Arc::clone(&stored.plan));
            (stored, machine)
        });
        Self { new_plan, ..Self::of(row, body) }
    }

    pub fn machine(&self) -> Option<&WorkflowMachine> {
        self.body.as_ref().ok().map(|(_, machine)| machine)
    }

    pub fn is_over(&self) -> bool {
        self.machine().is_none_or(WorkflowMachine::is_over)
    }

    pub fn handler_steps(&self) -> Vec<usize> {
        self.machine().map(WorkflowMachine::handler_steps).unwrap_or_default()
    }

    /// Changes its machine. What follows from that is carried out when it is [written](write_workflows).
    pub fn change(&mut self, at: Micros, change: impl FnOnce(&mut WorkflowMachine)) {
        self.changed_at = self.changed_at.max(Some(at));
        if let Ok((_, machine)) = &mut self.body {
            change(machine);
        }
    }

    /// Lets the run release no more steps, and leaves a pending action to cancel those that are active.
    pub fn stop(&mut self, reason: CancelReason, now: Micros) {
        if !self.is_over() {
            self.row.action_at = Some(now);
            self.change(now, |machine| machine.stop(reason, now));
        }
    }

    fn apply(
        &mut self,
        node: &StoreNode,
        now: Micros,
        kind: WorkflowChangeKind,
        changes: &mut Changes,
    ) {
        let row = &mut self.row;
        match kind {
            WorkflowChangeKind::Close(outcome) => {
                (row.is_open, row.action_at, row.end) = (false, None, Some((outcome, now)));
                node.plans.forget(row.run);
            }
            WorkflowChangeKind::Cancel => self.stop(CancelReason::Requested, now),
            WorkflowChangeKind::Open { deadline, .. } => {
                (row.is_open, row.action_at, row.stop, row.end) = (true, deadline, None, None);
                self.change(now, WorkflowMachine::open);
            }
            WorkflowChangeKind::StepEnded { step, item, record, results } => {
                self.changed_at = self.changed_at.max(Some(now));
                self.end_child((step, item), record, results, now, changes);
            }
            WorkflowChangeKind::JobEnded(run) => self.change(now, |machine| {
                let step =
                    run.info.nested_in().and_then(|(_, step)| machine.plan.graph.position(step));
                step.into_iter().for_each(|step| machine.end_nested(step, &run, now));
            }),
            WorkflowChangeKind::CancelWait(step) => {
                self.wait_rows.entry(step).or_default();
                self.change(now, |machine| machine.stop_wait(step, CancelReason::Requested, now));
            }
            WorkflowChangeKind::PutOff(step, until) => {
                self.change(now, |machine| machine.put_off(step, Some(until)));
            }
            WorkflowChangeKind::ChildrenGone(step) => {
                self.change(now, |machine| machine.give_up_children(step, now));
            }
        }
    }

    fn end_child(
        &mut self,
        (step, item): (usize, Option<usize>),
        record: Result<Box<RunRecord>, String>,
        results: StepResults,
        now: Micros,
        changes: &mut Changes,
    ) {
        let Ok((LoadedPlan { plan, .. }, machine)) = &mut self.body else { return };
        if !machine.is_active(step) {
            return;
        }
        let info =
            || item.map_or_else(|| plan.step_info(step), |index| plan.item_info(step, index));
        let end = match record {
            Ok(record) => StepEnd { node: record.node().map(Into::into), run: record.run },
            Err(why) => {
                StepEnd { run: FinishedRun::unstarted(info(), Outcome::failed(why)), node: None }
            }
        };
        let notice = match end.run.clone() {
            run if run.attempts == 0 => StoreNotice::StepEnded(run),
            run => StoreNotice::Common(Notice::Ended(run)),
        };
        changes.tell(JobNotice::of_step(plan, step, notice));
        match item {
            Some(index) if machine.end_item(step, index, &end.run, now) => self.item_ends.push(end),
            Some(_) => {}
            None => {
                machine.end_step(step, &end.run, results);
                self.step_ends.push((step, end));
            }
        }
    }

    /// Brings the rows of its waits into line with its machine.
    fn stage_waits(&mut self, changes: &mut Changes) {
        let now = self.changed_at.unwrap_or(self.row.started_at);
        let mut rows = std::mem::take(&mut self.wait_rows);
        if let Ok((stored, machine)) = &self.body {
            for (step, wake_at) in machine.wake_times() {
                match rows.remove(&step) {
                    None => {
                        changes.stage_wait(RunWrite::Insert(stored.wait_row(step, wake_at, now)))
                    }
                    Some(old) if old == wake_at => {}
                    Some(_) => {
                        changes.stage_wait(RunWrite::Update(stored.wait_row(step, wake_at, now)))
                    }
                }
            }
        }
        rows.into_keys()
            .for_each(|step| changes.stage_wait(RunWrite::Delete(self.row.run.of_step(step))));
    }
}

pub(super) async fn read_workflows(
    node: &StoreNode,
    session: &mut Session<'_>,
    rows: Vec<WorkflowRow>,
) -> Result<Vec<LoadedWorkflow>, Error> {
    let mut plans = node.plans.find(session, rows.iter().map(|row| row.run).collect()).await?;
    let read = |row: WorkflowRow| {
        let body = plans.remove(&row.run)?.and_then(|stored| {
            let waits =
                row.waits.as_deref().map(serde_json::from_str).transpose().map_err(fault)?;
            let (plan, waits) = (Arc::clone(&stored.plan), waits.unwrap_or_default());
            let machine = WorkflowMachine::from_stored(plan, &row.marks, row.stop, waits);
            Ok((stored, machine.ok_or_else(|| fault("its marks don't fit its steps"))?))
        });
        Some(LoadedWorkflow::of(row, body))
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
            workflow.apply(node, at, kind, changes);
        }
    }
    write_workflows(node, session, &mut Vec::from_iter(workflows.into_values()), changes).await
}

/// Carries out what follows from their changes, and queues their rows.
pub(super) async fn write_workflows(
    node: &StoreNode,
    session: &mut Session<'_>,
    workflows: &mut [LoadedWorkflow],
    changes: &mut Changes,
) -> Result<(), Error> {
    // A fan-out may be about to read these.
    session.record_items(workflows.iter().flat_map(|workflow| &workflow.item_ends));
    let mut allowance = Allowance::default();
    for workflow in &mut *workflows {
        if let Some(now) = workflow.changed_at {
            workflow.carry_out(node, session, &mut allowance, now, changes).await?;
            if workflow.is_over() && workflow.row.is_open {
                workflow.row.action_at = Some(now);
            }
        }
        workflow.stage_waits(changes);
        if let Ok((_, machine)) = &workflow.body {
            let (marks, stop, waits) = machine.to_stored();
            let row = &mut workflow.row;
            (row.marks, row.stop, row.waits) = (marks, stop, waits.map(to_json));
        }
        changes.note_action(workflow.row.action_at);
    }
    let (mut new, mut old, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for workflow in workflows {
        ends.extend(workflow.step_ends.iter().map(|(step, end)| (workflow.row.run, *step, end)));
        match workflow.new_plan.take() {
            Some(plan) => new.push((&workflow.row, plan)),
            None => old.push(&workflow.row),
        }
    }
    session.insert_workflows(&new);
    session.update_workflows(old);
    session.record_steps(&ends);
    Ok(())
}
