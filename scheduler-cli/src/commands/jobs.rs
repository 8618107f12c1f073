//! `jobs`: a page of the list.

use clap::Args;
use scheduler_console::__json::{JobList, JobSummary, late, parse_state};
use scheduler_runtime::{JobFilter, JobState};

use super::{Context, Ending};
use crate::arguments::count;
use crate::exit::Exit;
use crate::text::{Text, brief, or_none};

#[derive(Args)]
pub struct Options {
    /// Only the jobs whose id contains this, in any letter case
    search: Option<String>,

    /// Only in this state: scheduled, running, waiting, paused, on_request, finished, orphaned or
    /// unreadable
    #[arg(long, value_parser = parse_state)]
    state: Option<JobState>,

    /// Only this group's
    #[arg(long)]
    group: Option<String>,

    /// Only this handler's
    #[arg(long)]
    handler: Option<String>,

    /// Only those with a run that has failed, panicked or timed out since the last to succeed
    #[arg(long)]
    failing: bool,

    /// Only those with a run that has been due for five seconds
    #[arg(long)]
    late: bool,

    /// The size of a page, 10000 at most
    #[arg(long, short = 'n', value_name = "N", default_value = "50", value_parser = count)]
    limit: usize,

    /// Start the page after this id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    after: Option<String>,
}

pub(super) async fn list(context: &Context, options: Options) -> Ending {
    let clock = context.clock();
    let mut filter = JobFilter::new().limit(options.limit);
    filter = options.search.into_iter().fold(filter, JobFilter::search);
    filter = options.state.into_iter().fold(filter, JobFilter::state);
    filter = options.group.into_iter().fold(filter, JobFilter::group);
    filter = options.handler.into_iter().fold(filter, JobFilter::handler);
    filter = options.after.into_iter().fold(filter, JobFilter::after);
    if options.failing {
        filter = filter.failing();
    }
    if options.late {
        filter = late(filter, clock.now);
    }
    let page = JobList::new(&context.scheduler.jobs(filter).await?, clock.now);

    let row = |job: &JobSummary| {
        let last = job.last_run.as_ref().map(|run| {
            format!("{} {}", run.outcome.kind.replace('_', " "), clock.relative(run.ended_at))
        });
        let next = job.next_time.map(|at| clock.relative(at));
        [job.id.clone(), state(job), or_none(last), or_none(next), brief(&job.schedule)]
    };
    let headings = ["JOB", "STATE", "LAST RUN", "NEXT", "SCHEDULE"];
    context.output.answer(&page, |page| Text::list(headings, page.jobs.iter().map(row)))?;
    if page.jobs.is_empty() {
        context.remark_on_none(match (options.failing, options.late) {
            (true, false) => "failing jobs",
            (false, true) => "late jobs",
            _ => "such jobs",
        });
    } else if let Some(id) = page.next {
        let quoted = id.replace('\'', r"'\''");
        context.output.remark(format_args!("For the next page, add --after '{quoted}'"));
    }
    Ok(Exit::Done)
}

pub(super) fn state(job: &JobSummary) -> String {
    let active = job.active_run.as_ref().map(|run| run.state).filter(|own| *own != "running");
    let words = [
        Some(job.state).filter(|own| *own != "running" || active.is_none()),
        Some("paused").filter(|paused| job.is_paused && job.state != *paused),
        active,
        job.late_since.map(|_| "late"),
        job.is_overdue.then_some("overdue"),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(", ").replace('_', " ")
}
