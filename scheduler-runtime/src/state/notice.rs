//! What a job's rules have to tell of: in a log line, a metric and an event.

use scheduler_core::TriggerError;
use smol_str::SmolStr;

use super::job::Locked;
use crate::backend::engine::Engine;
use crate::model::event::{Event, JobChange};
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::run::FinishedRun;

pub(crate) enum Notice {
    Changed(JobChange),
    Misfired {
        trigger: SmolStr,
        dropped: u64,
    },
    Faulted {
        trigger: SmolStr,
        error: TriggerError,
    },
    /// A run has ended without starting.
    TurnedAway(FinishedRun),
    /// That was a retry, so its workflow's run has ended once more.
    RetryTurnedAway(FinishedRun),
    /// The job follows a plan, which is now to be marked.
    PlanEnded,
}

/// Marks the working copy of a stored job, which has no seats and no usher, and holds its notices
/// back until its transaction commits.
pub(crate) struct Journal {
    /// The half of its runs' ids that names the job.
    pub key: u64,
    pub notices: Vec<Notice>,
}

impl Locked<'_> {
    #[inline]
    pub(crate) fn tell(&mut self, notice: Notice) {
        match self.extra.as_mut().and_then(|extra| extra.journal.as_mut()) {
            Some(journal) => journal.notices.push(notice),
            None => notice.deliver(self.engine(), &self.entry.id, self.label()),
        }
    }

    #[inline]
    pub(crate) fn announce(&mut self, change: JobChange) {
        if self.engine().events.is_heard() {
            self.tell(Notice::Changed(change));
        }
    }
}

impl Notice {
    /// `label` is the value of the metrics' `job` label.
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub fn deliver(self, engine: &Engine, job: &str, label: &str) {
        match self {
            Self::Changed(change) => {
                engine.events.emit(|| Event::JobChanged { job_id: job.into(), change });
            }
            Self::Misfired { trigger, dropped } => {
                #[cfg(feature = "metrics")]
                crate::environment::metrics::misfired(label, dropped);
                tracing::info!(job, trigger = trigger.as_str(), dropped, "slots were missed");
                engine.events.emit(|| Event::Misfired {
                    job_id: job.into(),
                    trigger_id: trigger.into(),
                    dropped,
                });
            }
            Self::Faulted { trigger, error } => {
                tracing::error!(
                    job,
                    trigger = trigger.as_str(),
                    error = error.to_string(),
                    "the trigger has ended"
                );
                engine.events.emit(|| Event::TriggerFailed {
                    job_id: job.into(),
                    trigger_id: trigger.into(),
                    error,
                });
            }
            Self::RetryTurnedAway(run) => {
                engine.workflows.close(run.info.id, &run.outcome, engine.clock.read().wall);
            }
            Self::PlanEnded => engine.sources.plan_ended(job),
            Self::TurnedAway(run) => {
                #[cfg(feature = "metrics")]
                crate::environment::metrics::count(label, &run.outcome);
                if run.outcome == Outcome::Skipped(SkipReason::Overlap) {
                    tracing::info!(job, "{}", run.outcome);
                } else {
                    tracing::debug!(job, "{}", run.outcome);
                }
                engine.events.emit(|| Event::of_end(run));
            }
        }
    }
}
