//! The query that picks runs, to list, count, retry or cancel them.

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{RunFilter, Zone};
use serde::Deserialize;

use super::jobs::given;
use crate::json::{parse_outcome, parse_run_state, parse_time};
use crate::problem::Problem;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RunSearch {
    job: String,
    handler: String,
    group: String,
    errors: bool,
    outcome: String,
    state: String,
    since: String,
    until: String,
    zone: String,
    pub all: bool,
    pub after: String,
    pub limit: Option<usize>,
}

/// Reads the parameter `name`, unless it is blank. A blank `zone` is UTC.
pub(super) fn read_time(
    name: &str,
    text: &str,
    zone: &str,
    now: DateTime<Utc>,
) -> Result<Option<DateTime<Utc>>, Problem> {
    let zone = given(zone.into()).map(|zone| zone.parse::<Zone>()).transpose();
    let zone = zone.map_err(|why| Problem::invalid_field("zone", &why.to_string()))?;
    let time = given(text.into()).map(|text| parse_time(&text, zone.unwrap_or_default(), now));
    time.transpose().map_err(|why| Problem::invalid_field(name, &why))
}

impl RunSearch {
    /// Without its page.
    pub fn filter(&self, now: DateTime<Utc>) -> Result<RunFilter, Problem> {
        let mut filter = given(self.job.clone()).into_iter().fold(RunFilter::new(), RunFilter::job);
        filter = given(self.handler.clone()).into_iter().fold(filter, RunFilter::handler);
        filter = given(self.group.clone()).into_iter().fold(filter, RunFilter::group);
        if self.errors {
            filter = filter.errors_only();
        }
        for outcome in self.outcome.split(',').filter(|own| !own.trim().is_empty()) {
            filter = filter.outcome(parse_outcome(outcome).map_err(Problem::invalid)?);
        }
        if let Some(state) = given(self.state.clone()) {
            filter = filter.state(parse_run_state(&state).map_err(Problem::invalid)?);
        }
        let since = read_time("since", &self.since, &self.zone, now)?;
        filter = since.into_iter().fold(filter, RunFilter::since);
        Ok(self.until(now)?.into_iter().fold(filter, RunFilter::until))
    }

    /// Refuses a page, which would seem to bound a count, a retry or a cancellation.
    pub fn unpaged_filter(&self, now: DateTime<Utc>) -> Result<RunFilter, Problem> {
        if self.limit.is_some() || !self.after.is_empty() {
            return Err(Problem::invalid("`limit` and `after` apply only to a list"));
        }
        self.filter(now)
    }

    pub fn until(&self, now: DateTime<Utc>) -> Result<Option<DateTime<Utc>>, Problem> {
        read_time("until", &self.until, &self.zone, now)
    }
}
