//! The options that pick runs, which `runs`, `retry-all` and `cancel-all` share.

use clap::Args;
use scheduler_console::__json::parse_outcome;
use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{OutcomeKind, RunFilter};

use super::Context;
use crate::exit::Failure;

#[derive(Args)]
pub(super) struct Conditions {
    /// Only this job's runs, or those that were enqueued with this id
    pub job: Option<String>,

    /// Only this handler's
    #[arg(long)]
    handler: Option<String>,

    /// Only this group's
    #[arg(long)]
    group: Option<String>,

    /// Only those that ended, or else are due, from this time on: `2030-01-31 09:00` in the zone,
    /// or how long ago, as in `3h`
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Only those that ended, or else are due, before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Args)]
pub(super) struct Outcomes {
    /// Only the runs that failed, panicked or timed out
    #[arg(long)]
    errors: bool,

    /// Only those that ended in one of these ways: succeeded, failed, panicked, timed_out, cancelled
    /// or skipped
    #[arg(long, value_parser = parse_outcome, value_delimiter = ',')]
    outcome: Vec<OutcomeKind>,
}

impl Conditions {
    pub fn filter(&self, context: &Context) -> Result<RunFilter, Failure> {
        let mut filter = self.job.iter().fold(RunFilter::new(), RunFilter::job);
        filter = self.handler.iter().fold(filter, RunFilter::handler);
        filter = self.group.iter().fold(filter, RunFilter::group);
        let since = context.time("--since", self.since.as_deref())?;
        filter = since.into_iter().fold(filter, RunFilter::since);
        Ok(self.until(context)?.into_iter().fold(filter, RunFilter::until))
    }

    pub fn until(&self, context: &Context) -> Result<Option<DateTime<Utc>>, Failure> {
        context.time("--until", self.until.as_deref())
    }
}

impl Outcomes {
    pub fn apply(self, filter: RunFilter) -> RunFilter {
        let filter = self.outcome.into_iter().fold(filter, RunFilter::outcome);
        if self.errors { filter.errors_only() } else { filter }
    }
}
