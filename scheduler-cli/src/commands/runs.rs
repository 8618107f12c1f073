//! `runs`: a page of the history.

use clap::Args;
use scheduler_console::__json::{RunList, RunView, parse_cursor};
use scheduler_runtime::RunId;
use scheduler_runtime::chrono::{DateTime, Utc};

use super::run_filter::{Conditions, Outcomes};
use super::{Context, Ending};
use crate::arguments::count;
use crate::exit::Exit;
use crate::text::time::length;
use crate::text::{Text, brief, or_none, outcome};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    conditions: Conditions,

    #[command(flatten)]
    outcomes: Outcomes,

    /// The size of a page, 10000 at most
    #[arg(long, short = 'n', value_name = "N", default_value = "20", value_parser = count)]
    limit: usize,

    /// Start the page where the one before said to
    #[arg(long, value_name = "CURSOR", value_parser = parse_cursor)]
    after: Option<(DateTime<Utc>, RunId)>,
}

pub(super) async fn list(context: &Context, options: Options) -> Ending {
    let filter = options.conditions.filter(context)?.limit(options.limit);
    let mut filter = options.outcomes.apply(filter);
    if let Some((ended_at, run)) = options.after {
        filter = filter.before(ended_at, run);
    }
    let (page, clock) = (RunList::from(&context.scheduler.runs(filter).await?), context.clock());
    // A job that is gone may still have runs, and an enqueued run never had one.
    if let Some(job) = options.conditions.job.filter(|_| page.runs.is_empty())
        && !super::pending::has_any(context, &job).await?
    {
        super::job::find(context, &job).await?;
    }

    let row = |run: &RunView| {
        [
            run.info.run_id.to_string(),
            run.info.job_id.clone(),
            or_none(run.ended_at.map(|at| clock.absolute(at))),
            or_none(run.started_at.map(|_| length(run.duration_ms))),
            or_none(run.node.as_ref()),
            match run.last_error.as_ref().filter(|_| run.outcome.kind == "cancelled") {
                Some(error) => brief(&format!("cancelled after an error: {error}")),
                None => brief(&outcome(&run.outcome)),
            },
        ]
    };
    let headings = ["RUN", "JOB", "ENDED", "TOOK", "NODE", "OUTCOME"];
    context.output.answer(&page, |page| Text::list(headings, page.runs.iter().map(row)))?;
    if page.runs.is_empty() {
        context.remark_on_none("such runs");
    } else if let Some(cursor) = page.next {
        context.output.remark(format_args!("For the next page, add --after {cursor}"));
    }
    Ok(Exit::Done)
}
