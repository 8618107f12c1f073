//! `pending`: a page of the runs that haven't ended.

use clap::Args;
use scheduler_console::__json::{PendingRun, PendingRunList, parse_run_state};
use scheduler_runtime::{NodeInfo, PendingRunFilter, RunId, RunState};

use super::{Context, Ending, obstacle};
use crate::arguments::count;
use crate::exit::{Exit, Failure};
use crate::text::time::Clock;
use crate::text::{Text, brief, or_none};

#[derive(Args)]
pub struct Options {
    /// Only this job's runs, or the one that was enqueued with this id
    job: Option<String>,

    /// Only this handler's
    #[arg(long)]
    handler: Option<String>,

    /// Only this group's
    #[arg(long)]
    group: Option<String>,

    /// Only in this state: waiting, running, retrying, snoozed or node_lost
    #[arg(long, value_parser = parse_run_state)]
    state: Option<RunState>,

    /// The size of a page, 10000 at most
    #[arg(long, short = 'n', value_name = "N", default_value = "50", value_parser = count)]
    limit: usize,

    /// Start the page after this run
    #[arg(long, value_name = "RUN")]
    after: Option<RunId>,
}

pub(super) async fn list(context: &Context, options: Options) -> Ending {
    let mut filter = PendingRunFilter::new().limit(options.limit);
    filter = options.job.into_iter().fold(filter, PendingRunFilter::job);
    filter = options.handler.into_iter().fold(filter, PendingRunFilter::handler);
    filter = options.group.into_iter().fold(filter, PendingRunFilter::group);
    filter = options.state.into_iter().fold(filter, PendingRunFilter::state);
    filter = options.after.into_iter().fold(filter, PendingRunFilter::after);
    let page = PendingRunList::from(&context.scheduler.pending_runs(filter).await?);
    let (nodes, clock) = (context.scheduler.nodes().await?, context.clock());

    let row = |own: &PendingRun| {
        let (run, id) = (&own.run, &own.run.info.job_id);
        [
            run.info.run_id.to_string(),
            match (&own.step, run.info.item_index) {
                (Some(step), Some(index)) => format!("{id}, step {step}, item {index}"),
                (Some(step), None) => format!("{id}, step {step}"),
                (None, _) => id.clone(),
            },
            or_none(own.handler.as_ref()),
            state(own),
            run.attempt.to_string(),
            or_none(run.node.as_ref()),
            or_none(waits_for(own, &nodes, clock)),
            run.last_error.as_deref().map(brief).unwrap_or_default(),
        ]
    };
    let headings = ["RUN", "ID", "HANDLER", "STATE", "ATTEMPT", "NODE", "WAITS FOR", "LAST ERROR"];
    context.output.answer(&page, |page| Text::list(headings, page.runs.iter().map(row)))?;
    if page.runs.is_empty() {
        context.remark_on_none("such runs are waiting or running");
    } else if let Some(run) = page.next {
        context.output.remark(format_args!("For the next page, add --after {run}"));
    }
    Ok(Exit::Done)
}

/// Whether a run that hasn't ended has this id, be it a job's or an enqueued one.
pub(super) async fn has_any(context: &Context, id: &str) -> Result<bool, Failure> {
    let page = context.scheduler.pending_runs(PendingRunFilter::new().job(id).limit(1)).await?;
    Ok(!page.runs().is_empty())
}

pub(super) fn state(PendingRun { run, .. }: &PendingRun) -> String {
    run.state.replace('_', " ") + if run.is_cancelling { ", asked to stop" } else { "" }
}

pub(super) fn waits_for(own: &PendingRun, nodes: &[NodeInfo], clock: Clock) -> Option<String> {
    Some(match (own.waits_for?, own.run.next_attempt_at) {
        ("time", Some(at)) => clock.both(at),
        ("job", _) => "another run of its job".into(),
        ("resume", _) => "the end of a pause".into(),
        ("capacity", _) => match obstacle::among(nodes, own.handler.as_deref()) {
            Some(why) => format!("a node: {why}"),
            None => "a node with its code and room".into(),
        },
        ("limit", _) => match (own.limit.as_ref()?, &own.limit_key) {
            (limit, Some(key)) => format!("the limit {limit:?} for {key:?}"),
            (limit, None) => format!("the limit {limit:?}"),
        },
        ("signal", None) => format!("the signal {:?}", own.step.as_ref()?),
        ("signal", Some(at)) => {
            format!("the signal {:?}, until {}", own.step.as_ref()?, clock.both(at))
        }
        ("children", _) => "the runs that it has started".into(),
        ("recovery", _) => "a node to recover it".into(),
        (other, _) => other.into(),
    })
}
