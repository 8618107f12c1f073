//! `workflow`: one run, step by step.

use scheduler_console::__json::{StepRunView, WorkflowRunView};
use scheduler_runtime::RunId;

use super::{Context, Ending};
use crate::exit::{Exit, Failure};
use crate::text::time::length;
use crate::text::{Text, brief, or_none, outcome};

pub(super) async fn show(context: &Context, id: RunId) -> Ending {
    let run = WorkflowRunView::find(&context.scheduler, id).await?.ok_or_else(|| {
        Failure::not_found(format!(
            "{id} is not a workflow's run that has started and is still kept"
        ))
    })?;
    let clock = context.clock();
    let row = |own: &StepRunView| {
        let took = own.started_at.map(|start| own.ended_at.unwrap_or(clock.now) - start);
        [
            own.step.name.clone(),
            or_none(Some(own.step.after.join(", ")).filter(|names| !names.is_empty())),
            or_none(took.map(|took| length(took.num_milliseconds().max(0) as f64))),
            own.attempts.to_string(),
            or_none(own.node.as_ref()),
            match (&own.outcome, &own.active_run) {
                (Some(ended), _) => brief(&outcome(ended)),
                (None, Some(run)) => {
                    let error = run.last_error.iter().map(|error| format!("; last error: {error}"));
                    brief(&(run.state.replace('_', " ") + &String::from_iter(error)))
                }
                (None, None) => own.state.into(),
            },
        ]
    };
    context.output.answer(&run, |run| {
        let mut text = Text::fields([
            ("Run", Some(id.to_string())),
            (if run.has_job { "Job" } else { "Id" }, Some(run.info.job_id.clone())),
            ("Started", Some(clock.both(run.started_at))),
            ("Ended", run.ended_at.map(|at| clock.both(at))),
            ("Outcome", run.outcome.as_ref().map(outcome)),
        ]);
        let headings = ["STEP", "AFTER", "TOOK", "ATTEMPTS", "NODE", "STATE"];
        text.paragraph(Text::list(headings, run.steps.iter().map(row)));
        text
    })?;
    Ok(Exit::Done)
}
