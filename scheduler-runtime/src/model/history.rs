//! The runs that have ended.

use std::cmp::Reverse;
use std::time::Duration;

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Micros, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::node::NodeId;
use super::outcome::Outcome;
use super::run::{FinishedRun, RunId, RunInfo};
use super::run_filter::RunFilter;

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
    pub(crate) handler: Option<SmolStr>,
    pub(crate) group: Option<SmolStr>,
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
        Self { run, ended_at, lease, is_output_dropped: false, handler: None, group: None }
    }

    /// Adds the handler and the group that the run had.
    pub(crate) fn of(self, handler: Option<&SmolStr>, group: Option<&SmolStr>) -> Self {
        Self { handler: handler.cloned(), group: group.cloned(), ..self }
    }

    /// The name of its handler, unless that was a closure or a workflow, or the run is a step.
    pub fn handler(&self) -> Option<&str> {
        self.handler.as_deref()
    }

    /// Its job's group, or the one that it was enqueued in.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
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

impl RunPage {
    pub(crate) fn of(mut runs: Vec<RunRecord>, filter: RunFilter) -> Self {
        let limit = filter.page_size().unwrap_or_default();
        runs.sort_by_key(|run| Reverse(run.key()));
        let has_more = runs.len() > limit;
        runs.truncate(limit);
        let next = runs
            .last()
            .filter(|_| has_more)
            .map(|last| filter.before(last.ended_at(), last.run.info.id));
        Self { runs, next }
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
