//! The jobs that steps run as, and what a workflow's own job does in place of taking a lease.

use std::fmt;

use scheduler_core::internal::{Micros, merge_data, to_duration, to_micros};
use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use super::WorkflowChangeKind;
use super::format::StoredWorkflowPlan;
use super::plans::LoadedPlan;
use crate::backend::store::StoreNode;
use crate::backend::store::effects::HandlerName;
use crate::backend::store::job::StoredJob;
use crate::backend::store::sql::locking::SEPARATOR;
use crate::model::run::RunId;
use crate::model::settings::Settings;
use crate::state::effects::Notice;

/// The id of the job that a step runs as. It begins with a control character, as no other does.
#[derive(Clone, Copy)]
pub(in crate::backend::store) struct StepId {
    pub run: RunId,
    pub step: usize,
}

impl StepId {
    pub fn parse(id: &str) -> Option<Self> {
        let (run, step) = id.strip_prefix(SEPARATOR)?.split_once('/')?;
        Some(Self { run: run.parse().ok()?, step: step.parse().ok()? })
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SEPARATOR}{}/{:03}", self.run, self.step)
    }
}

/// The name under which a node holds a step's code.
pub(in crate::backend::store) fn registration_of(job: &str, step: &str) -> SmolStr {
    format_smolstr!("{job}{SEPARATOR}{step}")
}

impl StoredJob {
    pub(super) fn of_step(node: &StoreNode, stored: &LoadedPlan, step: usize, now: Micros) -> Self {
        let (plan, run) = (&stored.plan, stored.plan.run.id);
        let mut job =
            Self::blank(node, StepId { run, step }.to_smolstr(), run.of_step(step).job, now);
        let handler = plan.steps[step].handler.clone();
        job.is_held = handler.is_none() || stored.has_middleware;
        job.machine.request_step(HandlerName(handler), plan.settings(step), (), job.now);
        job
    }

    pub(in crate::backend::store) fn is_workflow(&self) -> bool {
        self.machine.settings().steps.is_some()
    }

    /// Begins an attempt at a workflow's run.
    pub(in crate::backend::store) fn orchestrate(&mut self, position: usize) {
        let (job, now) = (&mut self.machine, self.now.wall);
        let (run, Settings { group, policy, steps, .. }) = (&job.running[position], job.settings());
        let info = run.info(job.job_ref());
        let plan = steps.as_ref().filter(|_| !run.is_workflow).map(|steps| {
            let over = run.details.as_ref().and_then(|details| details.data.as_deref());
            let data = merge_data(job.data().map(|data| &**data), over).into_owned();
            Box::new(StoredWorkflowPlan {
                run: (&info).into(),
                group: group.clone(),
                policy: policy.into(),
                has_middleware: self.has_middleware,
                data: (!data.is_null()).then(|| data.into()),
                steps: steps.iter().map(Into::into).collect(),
            })
        });
        let deadline = policy.timeout.map(|timeout| now + to_micros(timeout));
        let (number, lateness) = (run.firing.number, to_duration(now - run.firing.slot.due));
        if run.progress.attempts == 1 {
            job.notify(Notice::Started { run: info, lateness });
        }
        job.running[position].is_workflow = true;
        job.effects.change_workflow(number, now, WorkflowChangeKind::Open { plan, deadline });
    }
}
