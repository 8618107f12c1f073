//! The runs that have ended.

use std::cmp::Reverse;
use std::time::Duration;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Micros, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::error::Error;
use super::filter::page_size;
use super::node::NodeId;
use super::outcome::Outcome;
use super::run::{FinishedRun, RunId, RunInfo};

/// The sort key of the history. It is signed, to match the order of a store's columns.
pub(crate) type HistoryKey = (Micros, i64, i64);

pub(crate) fn history_key(ended_at: Micros, run: RunId) -> HistoryKey {
    (ended_at, run.job.cast_signed(), run.number.cast_signed())
}

/// A run in the history: a [`FinishedRun`], with when and where it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRecord {
    pub(crate) run: FinishedRun,
    pub(crate) ended_at: Micros,
    /// The node and the fencing number of its last lease.
    pub(crate) lease: Option<(NodeId, SmolStr, u64)>,
    pub(crate) is_output_dropped: bool,
}

/// Which runs to list. A run must meet every condition that is set; the default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct RunFilter {
    pub(crate) job: Option<String>,
    pub(crate) errors_only: bool,
    pub(crate) before: Option<(Micros, RunId)>,
    limit: Option<usize>,
}

/// Some of the runs that a filter matches, the latest to end first.
#[derive(Clone, Debug)]
pub struct RunPage {
    runs: Vec<RunRecord>,
    next: Option<RunFilter>,
}

impl RunRecord {
    pub(crate) fn new(
        run: FinishedRun,
        ended_at: Micros,
        lease: Option<(NodeId, SmolStr, u64)>,
    ) -> Self {
        Self { run, ended_at, lease, is_output_dropped: false }
    }

    /// As [`FinishedRun::info`].
    pub fn info(&self) -> &RunInfo {
        self.run.info()
    }

    /// As [`FinishedRun::outcome`].
    pub fn outcome(&self) -> &Outcome {
        self.run.outcome()
    }

    /// As [`FinishedRun::last_error`].
    pub fn last_error(&self) -> Option<&str> {
        self.run.last_error()
    }

    /// As [`FinishedRun::is_workflow`].
    pub fn is_workflow(&self) -> bool {
        self.run.is_workflow()
    }

    /// As [`FinishedRun::started_at`].
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.run.started_at()
    }

    /// As [`FinishedRun::duration`].
    pub fn duration(&self) -> Duration {
        self.run.duration()
    }

    /// As [`FinishedRun::lateness`].
    pub fn lateness(&self) -> Duration {
        self.run.lateness()
    }

    /// As [`FinishedRun::attempts`].
    pub fn attempts(&self) -> u32 {
        self.run.attempts()
    }

    /// As [`FinishedRun::output`].
    pub fn output(&self) -> Option<&Value> {
        self.run.output()
    }

    /// Whether it had an output that was too large for the
    /// [history in memory](crate::Scheduler::keep_history).
    pub fn is_output_dropped(&self) -> bool {
        self.is_output_dropped
    }

    /// When it ended.
    pub fn ended_at(&self) -> DateTime<Utc> {
        to_instant(self.ended_at)
    }

    /// With a store, the name of the node that had it last, unless it ended while it was still waiting.
    pub fn node(&self) -> Option<&str> {
        self.lease.as_ref().map(|(_, name, _)| name.as_str())
    }

    /// That node's [id](crate::NodeInfo::id).
    pub fn node_id(&self) -> Option<u64> {
        self.lease.as_ref().map(|(id, ..)| id.0.cast_unsigned())
    }

    /// The [fencing number](crate::JobContext::fence) under which that node had it.
    pub fn fence(&self) -> Option<u64> {
        self.lease.as_ref().map(|(.., fence)| *fence)
    }

    pub(crate) fn key(&self) -> HistoryKey {
        history_key(self.ended_at, self.run.info.id)
    }
}

impl AsRef<FinishedRun> for RunRecord {
    fn as_ref(&self) -> &FinishedRun {
        &self.run
    }
}

impl RunFilter {
    /// A filter that matches every run.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the runs of this job, which need not exist any more.
    pub fn job(self, id: impl Into<String>) -> Self {
        Self { job: Some(id.into()), ..self }
    }

    /// Only the runs that failed, panicked or timed out. It goes by the outcome, so it leaves out a
    /// run that was cancelled after a failed attempt, though that has a [`RunRecord::last_error`].
    pub fn errors_only(self) -> Self {
        Self { errors_only: true, ..self }
    }

    /// Starts the page after the run with this end and id, which need not exist.
    pub fn before(self, ended_at: DateTime<Utc>, run: RunId) -> Self {
        Self { before: Some((ended_at.timestamp_micros(), run)), ..self }
    }

    /// Sets the size of a page, from 1 to 10,000. The default is 100.
    pub fn limit(self, runs: usize) -> Self {
        Self { limit: Some(runs), ..self }
    }

    pub(crate) fn page_size(&self) -> Result<usize, Error> {
        page_size(self.limit, "runs")
    }
}

impl RunPage {
    pub(crate) fn of(mut runs: Vec<RunRecord>, filter: RunFilter) -> Self {
        let limit = filter.page_size().unwrap_or_default();
        runs.sort_by_key(|run| Reverse(run.key()));
        let has_more = runs.len() > limit;
        runs.truncate(limit);
        let before = runs.last().filter(|_| has_more).map(|last| (last.ended_at, last.run.info.id));
        Self { runs, next: before.map(|_| RunFilter { before, ..filter }) }
    }

    /// The runs on this page.
    pub fn runs(&self) -> &[RunRecord] {
        &self.runs
    }

    /// The filter that gives the next page, if there is one.
    pub fn next_page(&self) -> Option<RunFilter> {
        self.next.clone()
    }
}

impl IntoIterator for RunPage {
    type Item = RunRecord;
    type IntoIter = std::vec::IntoIter<RunRecord>;

    fn into_iter(self) -> Self::IntoIter {
        self.runs.into_iter()
    }
}
