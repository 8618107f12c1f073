//! What users see of the items of a fan-out, and the copies of a broadcast.

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Payload, to_instant};
use serde_json::Value;

use super::snapshot::{ChildState, StepState};
use crate::model::error::Error;
use crate::model::filter::page_size;
use crate::model::outcome::Outcome;
use crate::model::plan::StepEnd;
use crate::model::run::RunId;

/// How far a step's items have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ItemCounts {
    pub(super) total: usize,
    pub(super) active: usize,
    pub(super) succeeded: usize,
    pub(super) failed: usize,
}

/// One item of a [fan-out](crate::Step::for_each), or one copy of a [broadcast](crate::Step::broadcast).
#[derive(Clone, Debug)]
pub struct ItemRun {
    pub(super) index: usize,
    pub(super) run_id: RunId,
    pub(super) child: ChildState,
    pub(super) data: Option<Payload>,
}

/// Which of a step's items to [list](crate::Scheduler::items). The default matches all that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ItemFilter {
    pub(crate) from: usize,
    pub(crate) failed_only: bool,
    limit: Option<usize>,
}

/// Some of the items that a filter matches, in the order of their indices.
#[derive(Clone, Debug)]
pub struct ItemPage {
    items: Vec<ItemRun>,
    next: Option<ItemFilter>,
}

/// An item's end, as a backend keeps it.
#[derive(Clone)]
pub(crate) struct ItemEnd {
    pub index: usize,
    pub end: StepEnd,
    /// Kept only if it didn't succeed.
    pub data: Option<Payload>,
}

/// The first ends that a filter matches. Their size may keep them under its limit.
#[derive(Default)]
pub(crate) struct ItemEnds {
    pub ends: Vec<ItemEnd>,
    pub has_more: bool,
}

impl ItemCounts {
    /// How many items there are.
    pub fn total(&self) -> usize {
        self.total
    }

    /// How many are queued, running or between attempts. The step's
    /// [`parallelism`](crate::Step::parallelism) holds back any others that haven't ended.
    pub fn active(&self) -> usize {
        self.active
    }

    /// How many have succeeded.
    pub fn succeeded(&self) -> usize {
        self.succeeded
    }

    /// How many have ended in any other way, since the step was last retried.
    pub fn failed(&self) -> usize {
        self.failed
    }
}

impl ItemRun {
    /// Its position in the list, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its own run id, which is the same on every attempt and retry.
    pub fn run_id(&self) -> RunId {
        self.run_id
    }

    /// Where it stands.
    pub fn state(&self) -> &StepState {
        &self.child.state
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.child.outcome()
    }

    /// When it started, if it has.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.child.activity.started.map(to_instant)
    }

    /// When it ended, if it started and has ended.
    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        self.child.ended_at
    }

    /// How many attempts it has begun.
    pub fn attempts(&self) -> u32 {
        self.child.activity.attempts
    }

    /// With a store, the name of the node that ended it or, in a broadcast, that it is for.
    pub fn node(&self) -> Option<&str> {
        self.child.activity.node.as_deref()
    }

    /// What it passed to [`JobContext::set_output`](crate::JobContext::set_output), once it has ended.
    pub fn output(&self) -> Option<&Value> {
        self.child.output.as_deref()
    }

    /// The item itself, if it is a fan-out's and has ended without succeeding.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_deref()
    }
}

impl ItemFilter {
    /// Matches every item that has ended.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the items that have ended without succeeding.
    pub fn failed_only(self) -> Self {
        Self { failed_only: true, ..self }
    }

    /// Only the items from this index on.
    pub fn from_index(self, index: usize) -> Self {
        Self { from: index, ..self }
    }

    /// Sets the size of a page, as [`RunFilter::limit`](crate::RunFilter::limit) does. A page of large outputs has
    /// fewer.
    pub fn limit(self, items: usize) -> Self {
        Self { limit: Some(items), ..self }
    }

    pub(crate) fn page_size(&self) -> Result<usize, Error> {
        page_size(self.limit, "items")
    }
}

impl ItemPage {
    pub(crate) fn new(page: ItemEnds, filter: ItemFilter) -> Self {
        let next = page.next_index().map(|index| filter.from_index(index));
        Self { items: page.ends.into_iter().map(ItemRun::from).collect(), next }
    }

    /// The items.
    pub fn items(&self) -> &[ItemRun] {
        &self.items
    }

    /// The filter for the next page, if there is one.
    pub fn next_page(&self) -> Option<ItemFilter> {
        self.next
    }
}

impl IntoIterator for ItemPage {
    type Item = ItemRun;
    type IntoIter = std::vec::IntoIter<ItemRun>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl ItemEnds {
    /// Where the next page begins, if there is one.
    pub fn next_index(&self) -> Option<usize> {
        self.ends.last().filter(|_| self.has_more).map(|last| last.index + 1)
    }
}

impl ItemEnd {
    pub fn is_success(&self) -> bool {
        self.end.run.outcome.is_success()
    }

    /// Its output, if it has succeeded and has one.
    pub fn output(&self) -> Option<&Value> {
        self.end.run.output().filter(|_| self.is_success())
    }

    /// Its index, with the data that it stands for in a fan-out: its own if that repeats it, and else its output.
    pub fn into_item(self, is_repeat: bool) -> (usize, Option<Payload>) {
        (self.index, if is_repeat { self.data } else { self.output().cloned().map(Into::into) })
    }
}

impl From<ItemEnd> for ItemRun {
    fn from(ItemEnd { index, end, data }: ItemEnd) -> Self {
        Self { index, run_id: end.run.info.id, child: ChildState::ended(end), data }
    }
}
