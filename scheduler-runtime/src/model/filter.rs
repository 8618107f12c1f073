//! Listing jobs by filter, in pages.

use chrono::{DateTime, Utc};
use scheduler_core::internal::Micros;

use super::error::Error;
use super::info::{JobInfo, JobState};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

/// Which jobs to list. A job must meet every condition that is set; the default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct JobFilter {
    pub(crate) group: Option<String>,
    pub(crate) handler: Option<String>,
    pub(crate) state: Option<JobState>,
    pub(crate) is_failing: bool,
    pub(crate) due_before: Option<Micros>,
    pub(crate) prefix: String,
    pub(crate) search: String,
    pub(crate) after: Option<String>,
    limit: Option<usize>,
}

/// Some of the jobs that a filter matches, in the order of their ids.
#[derive(Clone, Debug)]
pub struct JobPage {
    jobs: Vec<JobInfo>,
    next: Option<JobFilter>,
}

impl JobFilter {
    /// A filter that matches every job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the jobs of this group.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Only the jobs of this named handler.
    pub fn handler(self, name: impl Into<String>) -> Self {
        Self { handler: Some(name.into()), ..self }
    }

    /// Only the jobs in this state.
    pub fn state(self, state: JobState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only the jobs that are [failing](crate::JobStats::is_failing).
    pub fn failing(self) -> Self {
        Self { is_failing: true, ..self }
    }

    /// Only the jobs with a run that is due before `instant` and hasn't started. With a time in the
    /// past, those are the late ones. Paused and orphaned jobs have nothing due, and a stored job
    /// that is running is left out until it is late.
    pub fn due_before(self, instant: DateTime<Utc>) -> Self {
        Self { due_before: Some(instant.timestamp_micros()), ..self }
    }

    /// Only the jobs whose id starts with exactly this.
    pub fn id_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Only the jobs whose id contains this, in any letter case.
    pub fn search(self, text: impl AsRef<str>) -> Self {
        Self { search: text.as_ref().trim().to_lowercase(), ..self }
    }

    /// Starts the page after this id, which need not exist.
    pub fn after(self, id: impl Into<String>) -> Self {
        Self { after: Some(id.into()), ..self }
    }

    /// Sets the size of a page, from 1 to 10,000. The default is 100.
    pub fn limit(self, jobs: usize) -> Self {
        Self { limit: Some(jobs), ..self }
    }

    pub(crate) fn matches_id(&self, id: &str) -> bool {
        id.starts_with(&self.prefix)
            && (self.search.is_empty() || id.to_lowercase().contains(&self.search))
    }

    pub(crate) fn page_size(&self) -> Result<usize, Error> {
        page_size(self.limit, "jobs")
    }
}

impl JobPage {
    /// Makes a page of the first `limit` of `jobs`. `has_more` says whether another page follows.
    pub(crate) fn of(
        mut jobs: Vec<JobInfo>,
        limit: usize,
        has_more: bool,
        filter: JobFilter,
    ) -> Self {
        jobs.sort_by(|a, b| a.id.cmp(&b.id));
        jobs.truncate(limit);
        let next = match jobs.last() {
            Some(last) => filter.after(last.id()),
            None => filter,
        };
        Self { jobs, next: has_more.then_some(next) }
    }

    /// The jobs on this page.
    pub fn jobs(&self) -> &[JobInfo] {
        &self.jobs
    }

    /// The filter that gives the next page, if there is one. Jobs that come and go meanwhile make
    /// no other job repeat or go missing.
    pub fn next_page(&self) -> Option<JobFilter> {
        self.next.clone()
    }
}

impl IntoIterator for JobPage {
    type Item = JobInfo;
    type IntoIter = std::vec::IntoIter<JobInfo>;

    fn into_iter(self) -> Self::IntoIter {
        self.jobs.into_iter()
    }
}

pub(crate) fn page_size(limit: Option<usize>, of: &str) -> Result<usize, Error> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=MAX_PAGE => Ok(limit),
        limit => {
            Err(Error::invalid(format!("a page holds from 1 to {MAX_PAGE} {of}, not {limit}")))
        }
    }
}
