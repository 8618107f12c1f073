//! Listing jobs by filter, in pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::Engine;
use crate::error::Error;
use crate::info::{JobInfo, JobState};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

/// How many jobs are looked at before other tasks get a turn.
pub(crate) const TURN: usize = 1024;

/// Which jobs to list. A job must meet every condition that is set; the default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct JobFilter {
    pub(crate) group: Option<String>,
    pub(crate) handler: Option<String>,
    pub(crate) state: Option<JobState>,
    pub(crate) prefix: String,
    pub(crate) search: String,
    pub(crate) after: Option<String>,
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

pub(crate) fn page_size(limit: Option<usize>, of: &str) -> Result<usize, Error> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=MAX_PAGE => Ok(limit),
        limit => {
            Err(Error::invalid(format!("a page holds from 1 to {MAX_PAGE} {of}, not {limit}")))
        }
    }
}

pub(crate) async fn list(engine: &Arc<Engine>, filter: JobFilter) -> Result<JobPage, Error> {
    let limit = page_size(filter.limit, "jobs")?;
    let entries = engine.entries()?;
    let (mut jobs, mut total) = (Vec::new(), 0);
    #[cfg(feature = "_store")]
    if let Some(stored) = engine.stored() {
        let hidden = entries.iter().filter(|entry| entry.lock().exists());
        let hidden = hidden.map(|entry| entry.id.clone()).collect();
        (jobs, total) = stored.jobs(filter.clone(), hidden, limit + 1).await?;
    }

    // One more than the page holds tells whether there is another.
    let mut page = BTreeMap::new();
    for (position, entry) in entries.into_iter().enumerate() {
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
            if page.len() <= limit
                || page.last_key_value().is_some_and(|(last, _)| entry.id < *last)
            {
                page.insert(entry.id.clone(), entry);
            }
            if page.len() > limit + 1 {
                page.pop_last();
            }
        }
    }
    let now = engine.clock.sync();
    let has_more = jobs.len() + page.len() > limit;
    jobs.extend(page.values().filter_map(|entry| entry.lock().snapshot(now)));
    jobs.sort_by(|a, b| a.id.cmp(&b.id));
    jobs.truncate(limit);
    let next = match jobs.last() {
        Some(last) => filter.after(last.id()),
        None => filter,
    };
    Ok(JobPage { jobs, total, next: has_more.then_some(next) })
}
