//! The rows that steps and items run as, and what a workflow's own run does in place of taking a lease.

use scheduler_core::internal::{Micros, Payload, Policy, Slot, to_duration, to_micros};
use smol_str::{SmolStr, format_smolstr};

use super::format::{IdKind, ItemDefinition, StoredWorkflowPlan};
use super::plans::LoadedPlan;
use super::{WorkflowChange, WorkflowChangeKind};
use crate::backend::store::format::to_json;
use crate::backend::store::run::lifecycle::RunOwner;
use crate::backend::store::run::route::route;
use crate::backend::store::sql::lanes::StoredLane;
use crate::backend::store::sql::locking::SEPARATOR;
use crate::backend::store::sql::queue::{RunData, RunFlags, RunKind, RunRow, WAITS};
use crate::backend::store::transaction::notices::StoreNotice;
use crate::model::node::NodeId;
use crate::model::run::{RunId, RunInfo};
use crate::model::settings::Settings;
use crate::state::effects::Notice;
use crate::state::lane::Lane;
use crate::state::run::RunDetails;
use crate::workflow::effects::NewItem;

/// A workflow's run, and the position of one of its steps.
#[derive(Clone, Copy)]
pub(crate) struct StepId {
    pub run: RunId,
    pub step: usize,
}

impl StepId {
    /// The step that the row is, or is an item of.
    pub fn of(row: &RunRow) -> Option<Self> {
        let is_step = matches!(row.kind, RunKind::Step | RunKind::Item | RunKind::Wait(_));
        let (run, step) = row.parent.zip(row.position).filter(|_| is_step)?;
        Some(Self { run, step: step as usize })
    }

    pub fn run_id(self) -> RunId {
        self.run.of_step(self.step)
    }

    pub fn change(self, at: Micros, kind: WorkflowChangeKind) -> WorkflowChange {
        WorkflowChange { run: self.run, at, kind }
    }

    pub fn blank_row(self, job_id: SmolStr, slot: Slot) -> RunRow {
        let mut row = RunRow::new(self.run_id(), RunKind::Step, job_id, slot);
        (row.parent, row.position) = (Some(self.run), Some(self.step as u64));
        row.state.wake_at = Some(slot.due);
        row
    }

    /// Only the nodes that have registered `holding` can run it.
    pub fn row(
        self,
        workflow: &RunInfo,
        name: SmolStr,
        (handler, holding): (Option<SmolStr>, Option<SmolStr>),
        due: Micros,
    ) -> RunRow {
        let slot = Slot { scheduled: workflow.scheduled_at.timestamp_micros(), due };
        let mut row = self.blank_row(workflow.job_id.clone(), slot);
        (row.step, row.trigger_id) = (Some(name), workflow.trigger_id.clone());
        row.state.route = route(handler.as_ref(), &[], holding.is_some());
        (row.state.handler, row.holding) = (handler, holding);
        row
    }
}

/// The name under which a node holds a step's code.
pub(crate) fn registration_of(job: &str, step: &str) -> SmolStr {
    format_smolstr!("{job}{SEPARATOR}{step}")
}

/// A name that only this node holds, by which a broadcast's copy finds it.
pub(crate) fn registration_of_node(NodeId(node): NodeId) -> SmolStr {
    format_smolstr!("{SEPARATOR}{node}")
}

impl LoadedPlan {
    /// The name under which nodes hold the step's code, if it needs more than a named handler.
    pub(crate) fn registration(&self, step: usize) -> Option<SmolStr> {
        let (job, info) = (&self.plan.run.job_id, &self.plan.steps[step]);
        let name =
            || if self.is_broadcast { job.clone() } else { registration_of(job, &info.name) };
        (self.is_held || info.handler.is_none()).then(name)
    }

    /// The row of a step that is released at `now`, for any node that has its code or for just one.
    pub(super) fn release(&self, step: usize, node: Option<NodeId>, now: Micros) -> RunRow {
        let (run, info) = (&self.plan.run, &self.plan.steps[step]);
        let holding = node.map(registration_of_node).or_else(|| self.registration(step));
        let code = (info.handler.clone(), holding);
        let mut row = StepId { run: run.id, step }.row(run, info.name.clone(), code, now);
        let Policy { priority, limits, .. } = self.plan.policy_of(step);
        let lane = Lane { handler: row.state.route.clone(), priority, limits };
        row.enter(StoredLane::new(lane, row.holding.as_ref()));
        row
    }

    /// The row of an item. It is quicker to make from `last`, if that is the row of the item before it.
    pub(super) fn release_item(&self, item: NewItem, last: Option<&RunRow>, now: Micros) -> RunRow {
        let NewItem { step, index, count, data, node } = item;
        let id = self.plan.run.id.of_step(step).of_item(index);
        let like = last.filter(|last| last.id.job == id.job && node.is_none()).cloned();
        let like = like.unwrap_or_else(|| RunRow {
            kind: RunKind::Item,
            definition: Some(to_json(&ItemDefinition { items: count }).into()),
            ..self.release(step, node, now)
        });
        RunRow { id, data: RunData::new(data.as_ref()), ..like }
    }

    /// The row of a step that only waits.
    pub(super) fn wait_row(&self, step: usize, wake_at: Option<Micros>, now: Micros) -> RunRow {
        let (run, info) = (&self.plan.run, &self.plan.steps[step]);
        let mut row = StepId { run: run.id, step }.row(run, info.name.clone(), (None, None), now);
        (row.kind, row.state.route, row.state.wake_at) =
            (RunKind::Wait(info.waits_for()), WAITS.into(), wake_at);
        row
    }
}

/// What a workflow's run takes into its plan, besides its settings.
pub(crate) struct WorkflowInput {
    pub data: Option<Payload>,
    /// That of a broadcast job.
    pub handler: Option<SmolStr>,
    /// As in [`LoadedPlan`].
    pub is_held: bool,
    pub enqueued: Option<IdKind>,
}

impl dyn RunOwner + '_ {
    /// Opens the attempt that a workflow's run has just begun.
    pub(crate) fn orchestrate(&mut self, position: usize) {
        let (info, timing, now) = (self.info(position), self.timing(position), self.now());
        let input = (!self.runs()[position].is_workflow()).then(|| self.workflow_input(position));
        let (runs, settings @ Settings { group, policy, metadata, .. }, effects) = self.parts();
        let run = &mut runs[position];
        let plan = input.map(|WorkflowInput { data, handler, is_held, enqueued }| {
            Box::new(StoredWorkflowPlan {
                run: (&info).into(),
                group: group.clone(),
                policy: policy.into(),
                zone: timing.zone.map(|zone| zone.to_string()),
                previous_slot: timing.slot_before(run.firing.slot.scheduled),
                has_middleware: is_held,
                broadcast: settings.is_broadcast(),
                enqueued,
                data,
                metadata: RunDetails::metadata_over(run.details.as_deref(), metadata),
                steps: settings.steps_for_run(handler.as_ref()).iter().map(Into::into).collect(),
            })
        });
        let deadline = settings.timeout().map(|timeout| now + to_micros(timeout));
        if run.progress.attempts == 1 {
            let lateness = to_duration(now - run.firing.slot.due);
            effects.notices.push(StoreNotice::Common(Notice::Started { run: info, lateness }));
        }
        run.flags |= RunFlags::WORKFLOW;
        effects.change_workflow(
            run.firing.number,
            now,
            WorkflowChangeKind::Open { plan, deadline },
        );
    }
}
