//! Telling of what has happened, in log lines, metrics and events.

use tracing::Span;

use super::Environment;
use crate::model::event::Event;
use crate::model::outcome::{Outcome, SkipReason};
use crate::state::effects::Notice;

impl Environment {
    /// `label` is the value of the metrics' `job` label. Only an end, a retry or a misfire is counted under it.
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub fn announce(&self, job: &str, label: &str, notice: Notice) {
        match notice {
            Notice::Changed(change) => {
                self.events.emit(|| Event::JobChanged { job_id: job.into(), change });
            }
            Notice::Misfired { trigger, dropped } => {
                #[cfg(feature = "metrics")]
                super::metrics::misfired(label, dropped);
                tracing::info!(job, trigger = trigger.as_str(), dropped, "slots were missed");
                let (job_id, trigger_id) = (job.into(), trigger.into());
                self.events.emit(|| Event::Misfired { job_id, trigger_id, dropped });
            }
            Notice::TriggerFailed { trigger, error } => {
                tracing::error!(
                    job,
                    trigger = trigger.as_str(),
                    error = error.to_string(),
                    "the trigger has ended"
                );
                let (job_id, trigger_id) = (job.into(), trigger.into());
                self.events.emit(|| Event::TriggerFailed { job_id, trigger_id, error });
            }
            Notice::Started { run, .. } if run.is_step() => {
                self.events.emit(|| Event::StepStarted { run });
            }
            Notice::Started { run, lateness } => {
                self.events.emit(|| Event::Started { run, lateness })
            }
            Notice::Retrying { run, attempt, outcome, delay } => {
                #[cfg(feature = "metrics")]
                super::metrics::retried(label, 1);
                tracing::warn!(
                    job = run.job_id(),
                    step = run.step(),
                    attempt,
                    outcome = outcome.to_string(),
                    ?delay,
                    "the attempt will be retried"
                );
                self.events.emit(|| Event::Retrying { run, attempt, outcome, delay });
            }
            Notice::Snoozed { run, delay } => {
                tracing::debug!(
                    job = run.job_id(),
                    step = run.step(),
                    ?delay,
                    "the run is snoozed"
                );
                self.events.emit(|| Event::Snoozed { run, delay });
            }
            Notice::Ended(run) => {
                #[cfg(feature = "metrics")]
                super::metrics::count(label, &run.outcome);
                if run.outcome == Outcome::Skipped(SkipReason::Overlap) {
                    tracing::info!(job, "{}", run.outcome);
                } else if run.started_at.is_none() {
                    tracing::debug!(job, "{}", run.outcome);
                }
                self.events.emit(|| Event::of_end(run));
            }
            Notice::Overdue(reason) => tracing::error!(job, "the job is overdue, as it {reason}"),
            Notice::PlanEnded => self.sources.plan_ended(job),
        }
    }
}

pub(crate) fn log_failure(span: &Span, job: &str, step: Option<&str>, outcome: &Outcome) {
    tracing::error!(parent: span, job, step, outcome = outcome.to_string(), "the run failed");
}
