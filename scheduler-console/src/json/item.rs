//! The items of a fan-out, and the copies of a broadcast.

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{ItemCounts, ItemFilter, ItemPage, ItemRun, RunId, StepState};
use serde::Serialize;
use serde_json::Value;

use super::OutcomeView;

#[derive(Debug, Serialize)]
pub struct ItemCountsView {
    pub total: usize,
    pub active: usize,
    pub succeeded: usize,
    pub failed: usize,
}

#[derive(Debug, Serialize)]
pub struct ItemView {
    pub index: usize,
    pub run_id: RunId,
    pub state: &'static str,
    pub outcome: Option<OutcomeView>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub attempts: u32,
    pub node: Option<String>,
    pub output: Option<Value>,
    pub data: Option<Value>,
}

#[derive(Debug, Serialize)]
pub struct ItemList {
    pub items: Vec<ItemView>,
    /// An index, but text like every other list's cursor, which also keeps 0 from passing for none.
    pub next: Option<String>,
}

pub(super) fn state_name(state: &StepState) -> &'static str {
    match state {
        StepState::Waiting => "waiting",
        StepState::Running => "running",
        StepState::Ended(_) => "ended",
        _ => "pending",
    }
}

impl From<ItemCounts> for ItemCountsView {
    fn from(counts: ItemCounts) -> Self {
        Self {
            total: counts.total(),
            active: counts.active(),
            succeeded: counts.succeeded(),
            failed: counts.failed(),
        }
    }
}

impl From<&ItemRun> for ItemView {
    fn from(item: &ItemRun) -> Self {
        Self {
            index: item.index(),
            run_id: item.run_id(),
            state: state_name(item.state()),
            outcome: item.outcome().map(Into::into),
            started_at: item.started_at(),
            ended_at: item.ended_at(),
            attempts: item.attempts(),
            node: item.node().map(Into::into),
            output: item.output().cloned(),
            data: item.data().cloned(),
        }
    }
}

impl From<&ItemPage> for ItemList {
    fn from(page: &ItemPage) -> Self {
        let next = page.next_page().and(page.items().last()).map(|last| last.index().to_string());
        Self { items: page.items().iter().map(Into::into).collect(), next }
    }
}

/// `after` is an [`ItemList`]'s `next`.
pub fn item_filter(is_failed_only: bool, after: Option<usize>, limit: usize) -> ItemFilter {
    let from = after.map_or(0, |index| index.saturating_add(1));
    let filter = ItemFilter::new().from_index(from).limit(limit);
    if is_failed_only { filter.failed_only() } else { filter }
}
