//! How far a workflow's run in memory has got: its machine, and the ends and lists that it only counts.

use std::collections::HashMap;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Payload};

use crate::backend::memory::ended::Measured;
use crate::backend::memory::footprint::{bytes_of_json, bytes_of_run};
use crate::backend::memory::standalone::run::KeptEnd;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::{StepEnd, StepRole, WorkflowPlan};
use crate::model::run::{FinishedRun, RunId};
use crate::workflow::effects::{ItemRequest, ItemSource};
use crate::workflow::items::{ItemEnd, ItemEnds};
use crate::workflow::machine::WorkflowMachine;

/// What an item of a list takes besides its content.
const LISTED_ITEM_BYTES: usize = 96;

pub(crate) struct WorkflowProgress {
    pub machine: WorkflowMachine,
    pub active: HashMap<RunId, ActiveChild>,
    /// These three are by the positions of the steps.
    pub ends: HashMap<usize, Measured>,
    pub lists: HashMap<usize, Vec<Payload>>,
    items: HashMap<usize, Vec<Option<ItemEnd>>>,
    pub end: Option<(Outcome, Micros)>,
}

/// A step or an item that has been queued, and whose end the orchestration has yet to act on.
pub(crate) struct ActiveChild {
    pub role: Arc<StepRole>,
    pub data: Option<Payload>,
    pub end: KeptEnd,
}

impl WorkflowProgress {
    pub fn new(plan: Arc<WorkflowPlan>) -> Self {
        let (active, ends, lists, items, end) = Default::default();
        Self { machine: WorkflowMachine::new(plan), active, ends, lists, items, end }
    }

    /// The outcome of an attempt that is over.
    pub fn outcome(&self) -> Outcome {
        let failure = self.machine.first_failure().and_then(|step| self.ends.get(&step));
        self.machine.outcome(failure.map(|end| end.record.outcome()))
    }

    pub fn end_child(&mut self, run: FinishedRun, now: Micros) {
        let Some(ActiveChild { role, data, end }) = self.active.remove(&run.info.id) else {
            return;
        };
        let step = role.position;
        let Some(index) = run.info.item_index() else {
            self.machine.end_step(step, &run, role.take_results());
            // A step that shutdown has abandoned leaves no record.
            let record = end.get().cloned().unwrap_or_else(|| RunRecord::new(run, now, None));
            self.ends.insert(step, Measured::new(record));
            return;
        };
        self.machine.end_item(step, index, &run, now);
        let is_of_list = self.machine.plan.steps[step].for_each().is_some();
        let data = data.filter(|_| is_of_list && !run.outcome.is_success());
        let ends = self.items.entry(step).or_default();
        ends.resize_with(ends.len().max(index + 1), || None);
        ends[index] = Some(ItemEnd { index, end: StepEnd { run, node: None }, data });
    }

    pub fn active_items(&self, step: usize) -> Vec<RunId> {
        let own = self.active.iter().filter(|(_, child)| child.role.position == step);
        let mut items = Vec::from_iter(own.map(|(run, _)| *run));
        items.sort_unstable();
        items
    }

    pub fn release_items(&mut self, request: ItemRequest, now: Micros) {
        let ItemRequest { step, source, from, most } = request;
        let of_ends = |step, is_repeat| {
            let ends = self.item_ends(step, from, is_repeat, most).ends;
            ends.into_iter().map(|end| end.into_item(is_repeat)).collect()
        };
        let found = match source {
            ItemSource::List(list) => {
                let items = self.lists.get(&list).and_then(|list| list.get(from..));
                (from..).zip(items.into_iter().flatten().take(most).cloned().map(Some)).collect()
            }
            ItemSource::Outputs(earlier) => of_ends(earlier, false),
            ItemSource::Failures => of_ends(step, true),
        };
        self.machine.release_items(request, found, now);
    }

    pub fn gather_outputs(&mut self, step: usize, now: Micros) {
        let ends = self.item_ends(step, 0, false, usize::MAX).ends;
        self.machine.end_fan_out(step, &ends, now);
    }

    pub fn item_ends(&self, step: usize, from: usize, failed_only: bool, most: usize) -> ItemEnds {
        let ends = self.items.get(&step).and_then(|ends| ends.get(from..)).into_iter().flatten();
        let mut ends =
            ends.flatten().filter(|own| !(failed_only && own.end.run.outcome.is_success()));
        ItemEnds {
            ends: ends.by_ref().take(most).cloned().collect(),
            has_more: ends.next().is_some(),
        }
    }

    /// The end of a step or, given its index, of one of its items.
    pub fn end_of(&self, step: usize, item: Option<usize>) -> Option<StepEnd> {
        match item {
            Some(index) => Some(self.items.get(&step)?.get(index)?.as_ref()?.end.clone()),
            None => Some(StepEnd { run: self.ends.get(&step)?.record.run.clone(), node: None }),
        }
    }

    /// The end of `run`, which is this step or one of its items.
    pub fn record_of(&self, step: usize, run: RunId) -> Option<RunRecord> {
        match (self.active.get(&run), run.item_index()) {
            (Some(child), _) => child.end.get().cloned(),
            (None, None) => Some(self.ends.get(&step)?.record.clone()),
            (None, item) => Some(self.end_of(step, item)?.into()),
        }
    }

    /// How many steps and items it has, and the bytes that its lists, outputs and errors take.
    pub fn size(&self) -> (usize, usize) {
        let mut runs = self.machine.plan.steps.len();
        let mut bytes: usize = self.ends.values().map(|end| end.bytes).sum();
        for item in self.items.values().flatten().flatten() {
            (runs, bytes) = (runs + 1, bytes + bytes_of_run(&item.end.run));
        }
        for item in self.lists.values().flatten() {
            let content = item.stored_text().map_or_else(|| bytes_of_json(item), str::len);
            bytes += LISTED_ITEM_BYTES + content;
        }
        (runs, bytes)
    }
}
