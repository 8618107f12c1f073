//! What a transaction has to tell of, once it has committed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use smol_str::SmolStr;
use tracing::Span;

use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::sql::history::RunExit;
use crate::environment::announce::log_failure;
use crate::model::description::AttemptInfo;
use crate::model::event::Event;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::WorkflowPlan;
use crate::model::run::{FinishedRun, RunId, RunInfo};
use crate::state::effects::Notice;

pub(crate) enum StoreNotice {
    Common(Notice),
    /// A run other than a step has ended.
    Ended(Box<RunExit>),
    /// A leased run has failed, and no attempt is to follow. Only the store could decide that.
    Failed(RunInfo, Outcome),
    /// A run has failed with its node, which can't say so.
    GivenUp(RunInfo, Outcome),
    /// A step has ended without a handler's attempt, so the metrics leave it out.
    StepEnded(FinishedRun),
    /// Another attempt is to follow this one. It is only written down.
    AttemptEnded(RunId, AttemptInfo),
    SetAside(String),
}

/// A notice, and the job that it is about.
pub(crate) struct JobNotice {
    job: SmolStr,
    /// The value of the metrics' `job` label.
    label: SmolStr,
    notice: StoreNotice,
}

impl JobNotice {
    pub fn new(job: SmolStr, label: SmolStr, notice: StoreNotice) -> Self {
        Self { job, label, notice }
    }

    pub fn of_step(plan: &WorkflowPlan, step: usize, notice: StoreNotice) -> Self {
        let label = plan.steps[step].handler.clone().unwrap_or(SmolStr::new_static("step"));
        Self { job: plan.run.job_id.clone(), label, notice }
    }

    pub fn attempt(&self) -> Option<(RunId, &AttemptInfo)> {
        if let StoreNotice::AttemptEnded(run, attempt) = &self.notice {
            Some((*run, attempt))
        } else {
            None
        }
    }

    pub fn exit(&self) -> Option<&RunExit> {
        if let StoreNotice::Ended(exit) = &self.notice { Some(exit) } else { None }
    }
}

impl StoredJob {
    /// A trigger whose schedule this node lacks hasn't failed: another node will move it.
    pub fn forget_faults_of_others(&mut self) {
        if !self.is_movable() {
            let is_fault =
                |own: &_| matches!(own, StoreNotice::Common(Notice::TriggerFailed { .. }));
            self.machine.effects.notices.retain(|notice| !is_fault(notice));
        }
    }
}

impl StoreNode {
    /// The commit has happened, so a subscriber that panics must not cut short what follows from it.
    pub(crate) fn publish(&self, notice: JobNotice) {
        _ = catch_unwind(AssertUnwindSafe(|| self.announce(notice)));
    }

    fn announce(&self, JobNotice { job, label, notice }: JobNotice) {
        let engine = &self.engine;
        match notice {
            StoreNotice::Common(notice) => engine.announce(&job, &label, notice),
            StoreNotice::Ended(exit) => {
                let RunRecord { run, lease, ended_at, .. } = exit.record;
                // A workflow's run has no lease, so nothing else logs its failure.
                if lease.is_none() && run.outcome.error().is_some() {
                    log_failure(&Span::none(), &job, None, &run.outcome);
                }
                engine.announce(&job, &label, Notice::Ended(run.clone()));
                // A retry may have been asked for since the commit, and waits for a later end.
                self.waiters
                    .answer(&run, |after| after != Some(ended_at) || run.duration.is_zero());
            }
            StoreNotice::Failed(run, outcome) => {
                let (job, step) = (run.job_id(), run.step());
                let span = tracing::info_span!(parent: None, "job", id = job, step, run = %run.id);
                log_failure(&span, job, step, &outcome);
            }
            StoreNotice::GivenUp(run, outcome) => {
                log_failure(&Span::none(), run.job_id(), run.step(), &outcome);
            }
            StoreNotice::StepEnded(run) => engine.events.emit(|| Event::of_end(run)),
            StoreNotice::AttemptEnded(..) => {}
            StoreNotice::SetAside(error) => {
                tracing::error!(
                    job = job.as_str(),
                    error,
                    "the job's row can't be read, and is set aside"
                );
                engine.events.emit(|| Event::JobUnreadable { job_id: job.to_string(), error });
            }
        }
    }
}
