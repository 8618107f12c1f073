//! The steps that have items: fan-outs, and broadcasts with a copy for each node.
//!
//! The machine only counts the items, so its size doesn't grow with their number. It releases them as others end,
//! and a backend keeps their data and their ends.

use std::sync::Arc;

use scheduler_core::internal::{MAX_DATA_BYTES, Mark, Micros, Payload, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::effects::{ItemRequest, ItemSource, NewItem, StepEffect};
use super::items::{ItemCounts, ItemEnd};
use super::machine::WorkflowMachine;
use super::waits::Wait;
use crate::model::node::NodeId;
use crate::model::outcome::Outcome;
use crate::model::plan::Listing;
use crate::model::run::FinishedRun;

/// With this many items at most, and outputs that fit in one, their list is kept as the step's own output.
pub(crate) const MOST_GATHERED: usize = 1000;

/// How much of an item's error goes into its step's.
const QUOTED_CHARS: usize = 500;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FanOut {
    count: usize,
    /// The items before this index have been released in some attempt.
    released: usize,
    pub active: usize,
    succeeded: usize,
    /// In this attempt.
    failed: usize,
    /// How many of the items that fell short in earlier attempts have yet to be released, and from which index.
    #[serde(skip_serializing_if = "is_default")]
    to_repeat: (usize, usize),
    /// The size of the outputs, as long as they may be gathered.
    #[serde(skip_serializing_if = "is_default")]
    bytes: usize,
    /// The lowest index that has failed in this attempt, and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_failure: Option<(usize, String)>,
    /// In a broadcast, one for each item.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Copy>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Copy {
    node: i64,
    /// Absent without a store.
    pub name: Option<SmolStr>,
    pub state: CopyState,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CopyState {
    Active,
    Succeeded,
    Failed,
}

impl Copy {
    fn has_succeeded(&self) -> bool {
        self.state == CopyState::Succeeded
    }
}

impl FanOut {
    /// The index of a result, in a step that has succeeded. A broadcast's may have gaps, where nodes had gone by
    /// its retry.
    fn nth_success(&self, n: usize) -> usize {
        let mut successes = self.copies.iter().enumerate().filter(|(_, copy)| copy.has_succeeded());
        successes.nth(n).map_or(n, |(index, _)| index)
    }

    pub fn counts(&self) -> ItemCounts {
        let Self { count, active, succeeded, failed, .. } = *self;
        ItemCounts { total: count, active, succeeded, failed }
    }

    fn is_all_released(&self) -> bool {
        self.released >= self.count && self.to_repeat.0 == 0
    }

    fn failure(&self) -> Outcome {
        let (index, how) = self.first_failure.clone().unwrap_or_default();
        let (what, first) = match self.copies.get(index).map(|copy| &copy.name) {
            Some(Some(node)) => ("copies", format!("the one on {node:?}")),
            Some(None) => ("copies", "it".to_owned()),
            None => ("items", format!("item {index}")),
        };
        let (failed, count) = (self.failed, self.count);
        Outcome::failed(format_args!("{failed} of {count} {what} didn't succeed; {first} {how}"))
    }
}

impl WorkflowMachine {
    /// Takes in what a step that has succeeded has listed, if a fan-out needs that. The items that it has `added`
    /// count in place of its output.
    pub(super) fn note_listing(
        &mut self,
        step: usize,
        output: Option<&Value>,
        added: Option<Listing>,
    ) {
        if !self.plan.is_listing(step) || self.plan.steps[step].has_items() {
            return;
        }
        let listing = added.unwrap_or_else(|| match output {
            Some(Value::Array(items)) => {
                let list = items.iter().cloned().map(Payload::from).collect();
                self.effects.push_back(StepEffect::KeepList(step, list));
                Listing::Count(items.len())
            }
            Some(_) => Listing::Fault("its output is not a list".into()),
            None => Listing::Fault(
                "it has set no output, or one that is over 1 MiB; `add_items` takes a longer list"
                    .into(),
            ),
        });
        self.waits.lists.insert(step, listing);
    }

    fn source_of(&self, step: usize) -> Option<usize> {
        self.plan.graph.position(self.plan.steps[step].for_each()?)
    }

    pub(super) fn begin_fan_out(&mut self, step: usize, now: Micros) {
        let Some(source) = self.source_of(step) else { return };
        let of_items = self.waits.steps.get(&source).map(|wait| &wait.items);
        let of_items = of_items.filter(|_| {
            self.plan.steps[source].has_items() && self.mark(source) == Mark::Succeeded
        });
        let listing = of_items.map(|own| Listing::Count(own.succeeded));
        let why = match listing.or_else(|| self.waits.lists.get(&source).cloned()) {
            Some(Listing::Count(count)) => {
                let Some(wait) = self.active_wait(step) else { return };
                let FanOut { released, succeeded, bytes, .. } = wait.items;
                let to_repeat = (released.saturating_sub(succeeded), 0);
                wait.items =
                    FanOut { count, released, succeeded, bytes, to_repeat, ..FanOut::default() };
                return self.end_if_done(step, now);
            }
            Some(Listing::Fault(why)) => why,
            None => "it didn't succeed".into(),
        };
        self.fail_for_list(step, &why, now);
    }

    fn fail_for_list(&mut self, step: usize, why: &str, now: Micros) {
        let source = self.plan.steps[step].for_each().unwrap_or_default();
        let failure = Outcome::failed(format_args!("step {source:?} has left no list, as {why}"));
        self.end_wait(step, failure, None, now);
    }

    /// The items that a fan-out has room for.
    pub(super) fn wanted_items(&self) -> Option<ItemRequest> {
        self.active_waits().find_map(|(step, wait)| {
            let (items, most) = (&wait.items, self.plan.steps[step].parallelism()? as usize);
            let room = most.saturating_sub(items.active);
            if room == 0 || items.is_all_released() || wait.stop.is_some() || wait.due_at.is_some()
            {
                return None;
            }
            let (source, from, left) = match (items.to_repeat, self.source_of(step)?) {
                ((left @ 1.., from), _) => (ItemSource::Failures, from, left),
                (_, source) if self.plan.steps[source].has_items() => {
                    let from = self.waits.steps.get(&source)?.items.nth_success(items.released);
                    (ItemSource::Outputs(source), from, items.count - items.released)
                }
                (_, source) => {
                    (ItemSource::List(source), items.released, items.count - items.released)
                }
            };
            Some(ItemRequest { step, source, from, most: room.min(left) })
        })
    }

    /// Releases the items that a request has found, which come in order with their indices.
    pub fn release_items(
        &mut self,
        ItemRequest { step, source, from, .. }: ItemRequest,
        mut found: Vec<(usize, Option<Payload>)>,
        now: Micros,
    ) {
        let is_whole = found.iter().zip(from..).all(|((index, _), expected)| *index == expected);
        if let ItemSource::Outputs(source) = source
            && let Some(Wait { items, .. }) = self.waits.steps.get(&source)
        {
            found.retain(|(index, _)| items.copies.get(*index).is_none_or(Copy::has_succeeded));
        }
        let Some(items) = self.active_wait(step).map(|wait| &mut wait.items) else { return };
        let Some((last, _)) = found.last().filter(|_| is_whole || source == ItemSource::Failures)
        else {
            // Only a damaged store comes to this. The items that are going still have to end.
            (items.to_repeat, items.failed) = ((0, 0), items.failed + 1);
            items.first_failure = Some((from, "is missing from the store".into()));
            items.count = items.released;
            return self.end_if_done(step, now);
        };
        match source {
            ItemSource::Failures => items.to_repeat = (items.to_repeat.0 - found.len(), last + 1),
            ItemSource::List(_) | ItemSource::Outputs(_) => {
                found.iter_mut().zip(items.released..).for_each(|((index, _), own)| *index = own);
                items.released += found.len();
            }
        }
        items.active += found.len();
        let count = items.count;
        let new =
            found.into_iter().map(|(index, data)| NewItem { step, index, count, data, node: None });
        self.effects.extend(new.map(StepEffect::QueueItem));
    }

    /// Releases a copy for each of the live nodes that has yet to succeed. A copy of an earlier attempt whose
    /// node is gone is left out.
    pub fn begin_broadcast(
        &mut self,
        step: usize,
        live: Vec<(NodeId, Option<SmolStr>)>,
        now: Micros,
    ) {
        let Some(items) = self.active_wait(step).map(|wait| &mut wait.items) else { return };
        if live.is_empty() {
            return self.end_wait(step, Outcome::failed("no live node has its handler"), None, now);
        }
        let mut released = Vec::new();
        for (NodeId(node), name) in live {
            let index =
                items.copies.iter().position(|copy| copy.node == node).unwrap_or_else(|| {
                    items.copies.push(Copy { node, name, state: CopyState::Failed });
                    items.copies.len() - 1
                });
            if !items.copies[index].has_succeeded() {
                items.copies[index].state = CopyState::Active;
                released.push((index, NodeId(node)));
            }
        }
        let count = items.copies.len();
        (items.count, items.released, items.active) = (count, count, released.len());
        (items.failed, items.first_failure) = (0, None);
        let copy = |(index, node)| NewItem { step, index, count, data: None, node: Some(node) };
        self.effects.extend(released.into_iter().map(copy).map(StepEffect::QueueItem));
        self.end_if_done(step, now);
    }

    /// The copies of a broadcast that haven't ended, by their indices.
    #[cfg(feature = "_store")]
    pub fn active_copies(&self, step: usize) -> impl Iterator<Item = (usize, NodeId)> {
        let copies = self.waits.steps.get(&step).into_iter().flat_map(|wait| &wait.items.copies);
        let active = copies.enumerate().filter(|(_, copy)| copy.state == CopyState::Active);
        active.map(|(index, copy)| (index, NodeId(copy.node)))
    }

    /// Counts an item's end, and returns whether its step was waiting for one.
    pub fn end_item(&mut self, step: usize, index: usize, run: &FinishedRun, now: Micros) -> bool {
        let items = self.active_wait(step).map(|wait| &mut wait.items);
        let Some(items) = items.filter(|items| items.active > 0) else { return false };
        items.active -= 1;
        let is_success = run.outcome.is_success();
        if is_success {
            items.succeeded += 1;
            if items.count <= MOST_GATHERED && items.bytes <= MAX_DATA_BYTES {
                items.bytes += run.output().map_or(0, |output| output.to_string().len());
            }
        } else {
            items.failed += 1;
            if items.first_failure.as_ref().is_none_or(|(first, _)| index < *first) {
                let how = run.outcome.to_string().chars().take(QUOTED_CHARS).collect();
                items.first_failure = Some((index, how));
            }
        }
        if let Some(copy) = items.copies.get_mut(index) {
            copy.state = if is_success { CopyState::Succeeded } else { CopyState::Failed };
        }
        self.end_if_done(step, now);
        true
    }

    pub(super) fn end_if_done(&mut self, step: usize, now: Micros) {
        let Some(wait) = self.active_wait(step).filter(|wait| wait.items.active == 0) else {
            return;
        };
        let (items, is_complete) = (&wait.items, wait.items.is_all_released());
        let outcome = match wait.stop {
            _ if is_complete && items.failed == 0 => {
                if items.count <= MOST_GATHERED && items.bytes <= MAX_DATA_BYTES {
                    return self.effects.push_back(StepEffect::GatherOutputs(step));
                }
                Outcome::Succeeded
            }
            Some(stop) => stop.outcome(),
            None if is_complete => items.failure(),
            None => return,
        };
        self.end_wait(step, outcome, None, now);
    }

    /// Ends a step that has succeeded. Any of its `ends` that hasn't is of a copy whose node had gone by the retry.
    pub fn end_fan_out(&mut self, step: usize, ends: &[ItemEnd], now: Micros) {
        let ends = ends.iter().filter(|item| item.is_success());
        let outputs = ends.map(|item| item.output().cloned().unwrap_or_default());
        self.end_wait(step, Outcome::Succeeded, Some(Arc::new(outputs.collect())), now);
    }
}
