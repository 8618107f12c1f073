//! A workflow's steps and their items, for people.

use scheduler_console::__json::{ItemCountsView, ItemView, NestedIn, StepView};
use scheduler_runtime::chrono::{DateTime, Utc};
use serde_json::Value;

use super::time::{Clock, length};
use super::{Text, brief, or_none, outcome};

/// What it does, unless it just runs its handler.
pub fn kind(step: &StepView) -> Option<String> {
    Some(match step.kind {
        "handler" => return None,
        "for_each" => {
            format!("for each of {}, {} at once", step.for_each.as_ref()?, step.parallelism?)
        }
        "job" => format!("job {}", step.job.as_ref()?),
        "sleep" => format!("sleep {}", length(step.sleep_ms?)),
        "signal" => match step.timeout_ms {
            Some(timeout) => format!("signal within {}", length(timeout)),
            None => "signal".into(),
        },
        other => other.into(),
    })
}

/// `37 of 40 succeeded, 2 failed, 1 active`.
pub fn counts(&ItemCountsView { total, active, succeeded, failed }: &ItemCountsView) -> String {
    let rest = total.saturating_sub(active + succeeded + failed);
    let more = [(failed, "failed"), (active, "active"), (rest, "not started")];
    let more = more.iter().filter(|(count, _)| *count > 0);
    more.fold(format!("{succeeded} of {total} succeeded"), |text, (count, what)| {
        format!("{text}, {count} {what}")
    })
}

pub fn parent(NestedIn { run_id, step }: &NestedIn) -> String {
    format!("step {step}, of run {run_id}")
}

/// So far, if it hasn't ended.
pub fn took(start: Option<DateTime<Utc>>, end: Option<DateTime<Utc>>, clock: Clock) -> String {
    let took = start.map(|start| end.unwrap_or(clock.now) - start);
    or_none(took.map(|took| length(took.num_milliseconds().max(0) as f64)))
}

pub fn item_table(items: &[ItemView], clock: Clock) -> Text {
    let json = |value: &Option<Value>| or_none(value.as_ref().map(|own| brief(&own.to_string())));
    let row = |item: &ItemView| {
        [
            item.index.to_string(),
            took(item.started_at, item.ended_at, clock),
            item.attempts.to_string(),
            or_none(item.node.as_ref()),
            json(&item.data),
            json(&item.output),
            item.outcome.as_ref().map_or_else(|| item.state.into(), |own| brief(&outcome(own))),
        ]
    };
    let headings = ["INDEX", "TOOK", "ATTEMPTS", "NODE", "DATA", "OUTPUT", "STATE"];
    Text::list(headings, items.iter().map(row))
}
