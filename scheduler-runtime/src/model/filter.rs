//! Listing jobs by filter, in pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Micros, Now};
use smol_str::SmolStr;

use super::error::Error;
use super::info::{JobInfo, JobState};
use crate::backend::engine::Engine;
use crate::state::job::{Entry, Locked};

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

    fn matches_id(&self, id: &str) -> bool {
        id.starts_with(&self.prefix)
            && (self.search.is_empty() || id.to_lowercase().contains(&self.search))
    }

    fn matches(&self, job: &Locked<'_>, now: Now) -> bool {
        let is = |wanted: &Option<String>, own: Option<&SmolStr>| {
            wanted.is_none() || wanted.as_deref() == own.map(SmolStr::as_str)
        };
        job.exists()
            && is(&self.group, job.group())
            && is(&self.handler, job.handler_name())
            && self.state.is_none_or(|wanted| wanted == job.job_state())
            && (!self.is_failing || job.is_failing())
            && self.due_before.is_none_or(|limit| job.due_at(now).is_some_and(|at| at < limit))
    }
}

impl JobPage {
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

pub(crate) async fn list(engine: &Arc<Engine>, filter: JobFilter) -> Result<JobPage, Error> {
    let limit = page_size(filter.limit, "jobs")?;
    let (entries, mut jobs) = (engine.entries()?, Vec::new());
    // One more than the page holds tells whether there is another.
    #[cfg(feature = "_store")]
    if let Some(stored) = engine.stored() {
        jobs = stored.jobs(filter.clone(), ids_of(&entries), limit + 1).await?;
    }
    let (mut page, now) = (BTreeMap::<SmolStr, _>::new(), engine.clock.sync());
    let visit = |entry: Arc<Entry>| {
        let fits =
            page.len() <= limit || page.last_key_value().is_some_and(|(last, _)| entry.id < *last);
        if fits
            && filter.after.as_deref().is_none_or(|after| entry.id.as_str() > after)
            && filter.matches_id(&entry.id)
            && filter.matches(&entry.lock(), now)
        {
            page.insert(entry.id.clone(), entry);
            if page.len() > limit + 1 {
                page.pop_last();
            }
        }
    };
    in_turns(entries, visit).await;
    let (has_more, now) = (jobs.len() + page.len() > limit, engine.clock.sync());
    jobs.extend(page.values().filter_map(|entry| entry.lock().snapshot(now)));
    jobs.sort_by(|a, b| a.id.cmp(&b.id));
    jobs.truncate(limit);
    let next = match jobs.last() {
        Some(last) => filter.after(last.id()),
        None => filter,
    };
    Ok(JobPage { jobs, next: has_more.then_some(next) })
}

pub(crate) async fn count(engine: &Arc<Engine>, filter: JobFilter) -> Result<usize, Error> {
    let (entries, mut count, now) = (engine.entries()?, 0, engine.clock.sync());
    #[cfg(feature = "_store")]
    if let Some(stored) = engine.stored() {
        count = stored.count_jobs(filter.clone(), ids_of(&entries)).await?;
    }
    in_turns(entries, |entry| {
        count += usize::from(filter.matches_id(&entry.id) && filter.matches(&entry.lock(), now));
    })
    .await;
    Ok(count)
}

/// Those of the jobs in memory, each of which hides any stored job with its id.
#[cfg(feature = "_store")]
fn ids_of(entries: &[Arc<Entry>]) -> Vec<SmolStr> {
    entries.iter().filter(|entry| entry.lock().exists()).map(|entry| entry.id.clone()).collect()
}

async fn in_turns(entries: Vec<Arc<Entry>>, mut visit: impl FnMut(Arc<Entry>)) {
    for (position, entry) in entries.into_iter().enumerate() {
        if position % TURN == TURN - 1 {
            tokio::task::yield_now().await;
        }
        visit(entry);
    }
}
