//! The rows that steps run as, and what a workflow's own run does in place of taking a lease.

use scheduler_core::internal::{Micros, Payload, Policy, Slot, to_duration, to_micros};
use smol_str::{SmolStr, format_smolstr};

use super::WorkflowChangeKind;
use super::format::{IdKind, StoredWorkflowPlan};
use super::plans::LoadedPlan;
use crate::backend::store::run::lifecycle::RunOwner;
use crate::backend::store::run::route::route;
use crate::backend::store::sql::lanes::StoredLane;
use crate::backend::store::sql::locking::SEPARATOR;
use crate::backend::store::sql::queue::{RunFlags, RunKind, RunRow};
use crate::backend::store::transaction::notices::StoreNotice;
use crate::model::run::{RunId, RunInfo};
use crate::model::settings::Settings;
use crate::state::effects::Notice;
use crate::state::lane::Lane;

/// A workflow's run, and the position of one of its steps.
#[derive(Clone, Copy)]
pub(crate) struct StepId {
    pub run: RunId,
    pub step: usize,
}

impl StepId {
    pub fn of(row: &RunRow) -> Option<Self> {
        let (run, step) = row.parent.zip(row.position).filter(|_| row.kind == RunKind::Step)?;
        Some(Self { run, step: step as usize })
    }

    pub fn blank_row(self, job_id: SmolStr, slot: Slot) -> RunRow {
        let mut row = RunRow::new(self.run.of_step(self.step), RunKind::Step, job_id, slot);
        (row.parent, row.position) = (Some(self.run), Some(self.step as u64));
        row.state.wake_at = Some(slot.due);
        row
    }

    /// `is_held` says that only the nodes which have registered its code can run it.
    pub fn row(
        self,
        workflow: &RunInfo,
        name: SmolStr,
        (handler, is_held): (Option<SmolStr>, bool),
        due: Micros,
    ) -> RunRow {
        let slot = Slot { scheduled: workflow.scheduled_at.timestamp_micros(), due };
        let mut row = self.blank_row(workflow.job_id.clone(), slot);
        row.holding = is_held.then(|| registration_of(&workflow.job_id, &name));
        (row.step, row.trigger_id) = (Some(name), workflow.trigger_id.clone());
        row.state.route = route(handler.as_ref(), &[], is_held);
        row.state.handler = handler;
        row
    }
}

/// The name under which a node holds a step's code.
pub(crate) fn registration_of(job: &str, step: &str) -> SmolStr {
    format_smolstr!("{job}{SEPARATOR}{step}")
}

impl LoadedPlan {
    /// The row of a step that is released at `now`.
    pub(super) fn release(&self, step: usize, now: Micros) -> RunRow {
        let (run, info) = (&self.plan.run, &self.plan.steps[step]);
        let code = (info.handler.clone(), info.handler.is_none() || self.has_middleware);
        let mut row = StepId { run: run.id, step }.row(run, info.name.clone(), code, now);
        let Policy { priority, limits, .. } = self.plan.policy_of(step);
        let lane = Lane { handler: row.state.route.clone(), priority, limits };
        row.enter(StoredLane::new(lane, row.holding.as_ref()));
        row
    }
}

/// What a workflow's run takes into its plan, besides its settings.
pub(crate) struct WorkflowInput {
    pub data: Option<Payload>,
    pub has_middleware: bool,
    pub enqueued: Option<IdKind>,
}

impl dyn RunOwner + '_ {
    /// Opens the attempt that a workflow's run has just begun.
    pub(crate) fn orchestrate(&mut self, position: usize) {
        let (info, zone, now) = (self.info(position), self.zone(position), self.now());
        let input = (!self.runs()[position].is_workflow()).then(|| self.workflow_input(position));
        let (runs, Settings { group, policy, steps, metadata, .. }, effects) = self.parts();
        let run = &mut runs[position];
        let plan = steps.as_ref().zip(input).map(
            |(steps, WorkflowInput { data, has_middleware, enqueued })| {
                Box::new(StoredWorkflowPlan {
                    run: (&info).into(),
                    group: group.clone(),
                    policy: policy.into(),
                    zone: zone.map(|zone| zone.to_string()),
                    has_middleware,
                    enqueued,
                    data,
                    metadata: metadata.clone(),
                    steps: steps.iter().map(Into::into).collect(),
                })
            },
        );
        let deadline = policy.timeout.map(|timeout| now + to_micros(timeout));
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
