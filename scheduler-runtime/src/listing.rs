//! Listing jobs by filter, in pages.

use std::collections::BTreeMap;

use crate::engine::Engine;
use crate::error::Error;
use crate::info::{JobInfo, JobState};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

/// How many jobs are looked at before other tasks get a turn.
const TURN: usize = 1024;

/// Which jobs to list. A job must meet every condition that is set; the default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct JobFilter {
    group: Option<String>,
    handler: Option<String>,
    state: Option<JobState>,
    prefix: String,
    search: String,
    after: Option<String>,
    limit: Option<usize>,
}

/// Some of the jobs that a filter matches, in the order of their ids.
#[derive(Clone, Debug)]
pub struct JobPage {
    jobs: Vec<JobInfo>,
    total: usize,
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

    fn matches_id(&self, id: &str) -> bool {
        id.starts_with(&self.prefix)
            && (self.search.is_empty() || id.to_lowercase().contains(&self.search))
    }

    fn matches(&self, group: Option<&str>, handler: Option<&str>, state: JobState) -> bool {
        (self.group.is_none() || self.group.as_deref() == group)
            && (self.handler.is_none() || self.handler.as_deref() == handler)
            && self.state.is_none_or(|wanted| wanted == state)
    }
}

impl JobPage {
    /// The jobs on this page.
    pub fn jobs(&self) -> &[JobInfo] {
        &self.jobs
    }

    /// How many jobs match, on all pages together.
    pub fn total(&self) -> usize {
        self.total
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

pub(crate) async fn list(engine: &Engine, filter: JobFilter) -> Result<JobPage, Error> {
    let limit = filter.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Error::invalid(format!("a page holds from 1 to {MAX_PAGE} jobs, not {limit}")));
    }
    let (mut total, mut remaining) = (0, 0);
    let mut page = BTreeMap::new();
    for (position, entry) in engine.entries()?.into_iter().enumerate() {
        if position % TURN == TURN - 1 {
            tokio::task::yield_now().await;
        }
        if !filter.matches_id(&entry.id)
            || !entry.lock().is_like(|group, handler, state| filter.matches(group, handler, state))
        {
            continue;
        }
        total += 1;
        if filter.after.as_deref().is_none_or(|after| entry.id.as_str() > after) {
            remaining += 1;
            if page.len() < limit || page.last_key_value().is_some_and(|(last, _)| entry.id < *last)
            {
                page.insert(entry.id.clone(), entry);
            }
            if page.len() > limit {
                page.pop_last();
            }
        }
    }
    let now = engine.clock.sync();
    Ok(JobPage {
        jobs: page.values().filter_map(|entry| entry.lock().snapshot(now)).collect(),
        total,
        next: page
            .last_key_value()
            .filter(|_| remaining > limit)
            .map(|(last, _)| filter.after(last.as_str())),
    })
}
