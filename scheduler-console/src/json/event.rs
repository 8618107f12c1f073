use scheduler_runtime::{Event, JobChange, Outcome, RunId, RunInfo};
use serde::Serialize;

use super::OutcomeView;

#[derive(Debug, Default, Serialize)]
pub struct EventView {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// For a step, that of its workflow's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<OutcomeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl EventView {
    pub fn lagged(missed: u64) -> Self {
        Self { kind: "lagged", count: Some(missed), ..Self::default() }
    }

    fn of_job(kind: &'static str, job: &str) -> Self {
        Self { kind, job_id: Some(job.into()), ..Self::default() }
    }

    fn of_run(kind: &'static str, run: &RunInfo, outcome: Option<&Outcome>) -> Self {
        Self {
            run_id: Some(run.workflow_run_id().unwrap_or(run.run_id())),
            step: run.step().map(Into::into),
            outcome: outcome.map(Into::into),
            ..Self::of_job(kind, run.job_id())
        }
    }

    fn saying(self, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }
}

impl From<&Event> for EventView {
    fn from(event: &Event) -> Self {
        match event {
            Event::Started { run, .. } => Self::of_run("started", run, None),
            Event::Finished(run) => Self::of_run("finished", run.info(), Some(run.outcome())),
            Event::Skipped { run, reason, .. } => {
                Self::of_run("skipped", run, Some(&Outcome::Skipped(reason.clone())))
            }
            Event::StepStarted { run, .. } => Self::of_run("step_started", run, None),
            Event::StepFinished(run) => {
                Self::of_run("step_finished", run.info(), Some(run.outcome()))
            }
            Event::Retrying { run, outcome, .. } => Self::of_run("retrying", run, Some(outcome)),
            Event::Snoozed { run, .. } => Self::of_run("snoozed", run, None),
            Event::Misfired { job_id, dropped, .. } => {
                Self { count: Some(*dropped), ..Self::of_job("misfired", job_id) }
            }
            Event::JobChanged { job_id, change, .. } => {
                let kind = match change {
                    JobChange::Added => "job_added",
                    JobChange::Removed => "job_removed",
                    JobChange::Paused => "job_paused",
                    JobChange::Resumed => "job_resumed",
                    _ => "job_updated",
                };
                Self::of_job(kind, job_id)
            }
            Event::TriggerFailed { job_id, error, .. } => {
                Self::of_job("trigger_failed", job_id).saying(error)
            }
            Event::JobUnreadable { job_id, error, .. } => {
                Self::of_job("job_unreadable", job_id).saying(error)
            }
            Event::SourceFailed { source, object_id, error, .. } => {
                let job_id = object_id.as_ref().map(|object| format!("{source}/{object}"));
                Self { kind: "source_failed", job_id, ..Self::default() }
                    .saying(format!("{source}: {error}"))
            }
            Event::Lagged { missed, .. } => Self::lagged(*missed),
            _ => Self { kind: "other", ..Self::default() },
        }
    }
}
