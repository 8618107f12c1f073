//! `workflow`: one run, step by step.

use scheduler_console::__json::{ItemList, StepRunView, WorkflowRunView, item_filter};
use scheduler_runtime::RunId;

use super::{Context, Ending};
use crate::exit::{Exit, Failure};
use crate::text::time::Clock;
use crate::text::{Text, brief, or_none, outcome, step};

/// How many of a fan-out's failed items are shown.
const FIRST_FAILED: usize = 5;

pub(super) async fn show(context: &Context, id: RunId) -> Ending {
    let run = WorkflowRunView::find(&context.scheduler, id).await?.ok_or_else(|| {
        Failure::not_found(format!(
            "{id} is not a workflow's run that has started and is still kept"
        ))
    })?;
    let clock = context.clock();
    let (mut paragraphs, mut has_more_failed) = (Vec::new(), false);
    // The JSON is the API's, which leaves the items to their own list.
    for own in run.steps.iter().filter(|_| !context.output.is_json) {
        let failed = first_failed(context, id, own).await?;
        has_more_failed |= failed.next.is_some();
        paragraphs.push(details(own, clock));
        paragraphs.push(step::item_table(&own.copies, clock));
        paragraphs.push(step::item_table(&failed.items, clock));
    }
    context.output.answer(&run, |run| {
        let mut text = Text::fields([
            ("Run", Some(id.to_string())),
            (if run.has_job { "Job" } else { "Id" }, Some(run.info.job_id.clone())),
            ("Nested in", run.info.nested_in.as_ref().map(step::parent)),
            ("Started", Some(clock.both(run.started_at))),
            ("Ended", run.ended_at.map(|at| clock.both(at))),
            ("Outcome", run.outcome.as_ref().map(outcome)),
        ]);
        let headings = ["STEP", "AFTER", "TOOK", "ATTEMPTS", "NODE", "STATE"];
        text.paragraph(Text::list(headings, run.steps.iter().map(|own| row(own, clock))));
        paragraphs.into_iter().for_each(|more| text.paragraph(more));
        text
    })?;
    if has_more_failed {
        let command = format!("scheduler items {id} STEP --failed");
        context.output.remark(format_args!("For all of a step's failed items, use `{command}`."));
    }
    Ok(Exit::Done)
}

async fn first_failed(
    context: &Context,
    run: RunId,
    own: &StepRunView,
) -> Result<ItemList, Failure> {
    if own.step.for_each.is_none() || own.items.as_ref().is_none_or(|items| items.failed == 0) {
        return Ok(ItemList { items: Vec::new(), next: None });
    }
    let filter = item_filter(true, None, FIRST_FAILED);
    Ok((&context.scheduler.items(run, &own.step.name, filter).await?).into())
}

fn row(own: &StepRunView, clock: Clock) -> [String; 6] {
    [
        own.step.name.clone(),
        or_none(Some(own.step.after.join(", ")).filter(|names| !names.is_empty())),
        step::took(own.started_at, own.ended_at, clock),
        own.attempts.to_string(),
        or_none(own.node.as_ref()),
        match (&own.outcome, &own.active_run) {
            (Some(ended), _) => brief(&outcome(ended)),
            // Any other kind has no attempt of its own, so its run is always "waiting".
            (None, Some(run)) if own.step.kind == "handler" => {
                let error = run.last_error.iter().map(|error| format!("; last error: {error}"));
                brief(&(run.state.replace('_', " ") + &String::from_iter(error)))
            }
            (None, _) if own.waits_for == Some("signal") => "waiting for its signal".into(),
            (None, _) if own.waits_for == Some("time") => "sleeping".into(),
            (None, _) => own.state.into(),
        },
    ]
}

/// What the table has no room for. There is none for a step that just runs its handler.
fn details(own: &StepRunView, clock: Clock) -> Text {
    let Some(kind) = step::kind(&own.step) else { return Text::default() };
    let items = if own.step.kind == "broadcast" { "Copies" } else { "Items" };
    let until = if own.step.kind == "sleep" { "Wakes" } else { "Times out" };
    Text::fields([
        ("Step", Some(format!("{} ({kind})", own.step.name))),
        (items, own.items.as_ref().map(step::counts)),
        (until, own.waits_until.map(|at| clock.both(at))),
        ("Nested run", own.nested_run_id.map(|run| run.to_string())),
    ])
}
