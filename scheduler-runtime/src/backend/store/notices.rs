//! What a transaction has to tell of, once it has committed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use scheduler_core::internal::Micros;
use smol_str::SmolStr;
use tracing::Span;

use super::job::StoredJob;
use super::{Awaited, StoreNode};
use crate::environment::announce::log_failure;
use crate::model::error::Error;
use crate::model::event::Event;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::WorkflowPlan;
use crate::model::run::{FinishedRun, RunHandle, RunId, RunInfo};
use crate::state::effects::Notice;
use crate::state::queue::Requested;

pub(super) enum StoreNotice {
    Common(Notice),
    /// A job's run has ended, and is in the history.
    Recorded(RunRecord),
    /// A leased run has failed, and no attempt is to follow. Only the store could decide that.
    Failed(RunInfo, Outcome),
    /// A run has failed with its node, which can't say so.
    GivenUp(RunInfo, Outcome),
    /// A step has ended without an attempt, so the metrics leave it out.
    StepSkipped(FinishedRun),
    SetAside(String),
}

/// A notice, and the job that it is about.
pub(super) struct JobNotice {
    job: SmolStr,
    /// The value of the metrics' `job` label.
    label: SmolStr,
    notice: StoreNotice,
}

impl JobNotice {
    pub fn of_step(plan: &WorkflowPlan, step: usize, notice: StoreNotice) -> Self {
        let label = plan.steps[step].handler.clone().unwrap_or(SmolStr::new_static("step"));
        Self { job: plan.run.job_id.clone(), label, notice }
    }

    pub fn ended(&self) -> Option<&RunRecord> {
        if let StoreNotice::Recorded(run) = &self.notice { Some(run) } else { None }
    }
}

impl StoredJob {
    /// A trigger whose schedule this node lacks hasn't failed: another node will move it.
    pub fn pass_notices(mut self, to: &mut Vec<JobNotice>) {
        let (mut notices, id) = (std::mem::take(&mut self.machine.effects.notices), self.id());
        notices.retain(|notice| {
            self.is_movable()
                || !matches!(notice, StoreNotice::Common(Notice::TriggerFailed { .. }))
        });
        let label = || self.machine.label(id).into();
        to.extend(notices.into_iter().map(|notice| JobNotice {
            job: id.clone(),
            label: label(),
            notice,
        }));
    }
}

impl StoreNode {
    /// The commit has happened, so a subscriber that panics must not cut short what follows from it.
    pub(super) fn publish(&self, notice: JobNotice) {
        _ = catch_unwind(AssertUnwindSafe(|| self.announce(notice)));
    }

    fn announce(&self, JobNotice { job, label, notice }: JobNotice) {
        let engine = &self.engine;
        match notice {
            StoreNotice::Common(notice) => engine.announce(&job, &label, notice),
            StoreNotice::Recorded(RunRecord { run, lease, ended_at, .. }) => {
                // A workflow's run has no lease, so nothing else logs its failure.
                if lease.is_none() && run.outcome.error().is_some() {
                    log_failure(&Span::none(), &job, None, &run.outcome);
                }
                engine.announce(&job, &label, Notice::Ended(run.clone()));
                // A retry may have been asked for since the commit, and waits for a later end.
                if self.last_ended(run.info.id) != Some(ended_at) || run.duration.is_zero() {
                    self.answer(&run);
                }
            }
            StoreNotice::Failed(run, outcome) => {
                let (job, step) = (run.job_id(), run.step());
                let span = tracing::info_span!(parent: None, "job", id = job, step, run = %run.id);
                log_failure(&span, job, step, &outcome);
            }
            StoreNotice::GivenUp(run, outcome) => {
                log_failure(&Span::none(), run.job_id(), run.step(), &outcome);
            }
            StoreNotice::StepSkipped(run) => engine.events.emit(|| Event::of_end(run)),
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

    /// When the run ended before, if its retry is awaited here.
    pub(super) fn last_ended(&self, run: RunId) -> Option<Micros> {
        self.awaited.lock().get(&run)?.last_ended
    }

    /// Tells whoever asked for a manual run on this node that it has ended.
    pub(super) fn answer(&self, run: &FinishedRun) {
        if run.info.trigger_id.is_none()
            && let Some(awaited) = self.awaited.lock().remove(&run.info.id)
        {
            _ = awaited.reply.send(run.clone());
        }
    }

    /// Gives a caller the handle of the run that `request` queues. `last_ended` is when the run ended
    /// before, if this is its retry.
    pub(super) fn await_run(
        &self,
        last_ended: Option<Micros>,
        request: impl FnOnce() -> Result<Requested, Error>,
    ) -> Result<RunHandle, Error> {
        self.engine.request_run(|reply| {
            let requested = request()?;
            let run = requested.info.clone();
            self.awaited.lock().insert(run.id, Awaited { run, reply, last_ended });
            Ok(requested)
        })
    }
}
