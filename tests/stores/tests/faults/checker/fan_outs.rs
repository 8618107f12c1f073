//! The rules for fan-outs. An item has a slot of its own, so those for steps hold for it too.

use std::collections::BTreeMap;

use scheduler_store_tests::protocol::{Entry, Fact, Slot, Time, Verdict};

use super::Evidence;
use super::limits::most_at_once;
use super::rules::name;
use crate::harness::Attempt;

/// What the steps around each fan-out have logged, so that the checker needn't trust the store's counts.
#[derive(Default)]
pub struct FanOuts {
    listed: BTreeMap<Slot, Listed>,
    /// The outputs that each attempt at a reduce step has read, with the fan-out's slot.
    read: Vec<(Slot, Vec<Option<u64>>)>,
}

struct Listed {
    items: usize,
    parallelism: u32,
}

impl FanOuts {
    pub fn of(log: &[Entry]) -> Self {
        let mut own = Self::default();
        for entry in log {
            match entry.fact.clone() {
                Fact::Listing { fan_out, items, parallelism } => {
                    own.listed.insert(fan_out, Listed { items, parallelism });
                }
                Fact::Outputs { fan_out, fences } => own.read.push((fan_out, fences)),
                _ => {}
            }
        }
        own
    }

    /// The fan-outs whose outputs a reduce step has read.
    pub fn reduced(&self) -> impl Iterator<Item = &Slot> {
        self.read.iter().map(|(fan_out, _)| fan_out)
    }
}

impl Evidence {
    /// In a fan-out that succeeded, each item has one accepted success, and no other item has started.
    pub(super) fn wrong_items(&self) -> Vec<String> {
        let mut found = Vec::new();
        for record in self.steps.iter().filter(|own| own.verdict == Verdict::Gathered) {
            for item in self.items_of(&record.run.slot) {
                let successes = self.step_results.get(&item).map_or(0, |fences| fences.len());
                if successes != 1 {
                    found.push(format!("{} has {successes} accepted successes", name(&item)));
                }
            }
        }
        for Attempt { run, note, .. } in &self.attempts {
            let listed = self.fan_outs.listed.get(&Slot { item: None, ..run.slot.clone() });
            let Some((index, listed)) = run.slot.item.zip(listed) else { continue };
            if index >= listed.items || *note != index.to_string() {
                found.push(format!("{} isn't as listed, with the note {note:?}", name(&run.slot)));
            }
        }
        found
    }

    pub(super) fn early_reductions(&self) -> Vec<String> {
        let (by_fence, mut found) = (self.by_fence(), Vec::new());
        for step in &self.attempts {
            let Some(fan_out) = &step.reduces else { continue };
            let fan_out = step.run.slot.with_step(fan_out);
            let is_done = |item: &Slot| {
                let result = self.result_of(item).and_then(|fence| by_fence.get(&fence));
                result.is_some_and(|own| own.fence < step.fence && own.ended_by(step.started))
            };
            if !self.fan_outs.listed.contains_key(&fan_out) {
                found.push(format!("{} started before there was a list", name(&step.run.slot)));
            } else if let Some(item) = self.items_of(&fan_out).find(|item| !is_done(item)) {
                let (step, item) = (name(&step.run.slot), name(&item));
                found.push(format!("{step} started before {item} had succeeded"));
            }
        }
        found
    }

    pub(super) fn wrong_outputs(&self) -> Vec<String> {
        let judge = |(fan_out, read): &(Slot, Vec<Option<u64>>)| {
            let results = Vec::from_iter(self.items_of(fan_out).map(|item| self.result_of(&item)));
            (*read != results)
                .then(|| format!("{} was read as {read:?}, and came to {results:?}", name(fan_out)))
        };
        self.fan_outs.read.iter().filter_map(judge).collect()
    }

    /// For each fan-out: its parallelism, and the most items that were live at once. An item keeps its place through
    /// retries and recoveries, so it was live from its first start to the end of the attempt that was accepted.
    fn item_peaks(&self) -> BTreeMap<&Slot, (u32, u32)> {
        let (by_fence, mut first_starts) = (self.by_fence(), BTreeMap::<_, Time>::new());
        for Attempt { run, started, .. } in &self.attempts {
            let first = first_starts.entry(&run.slot).or_insert(*started);
            *first = (*first).min(*started);
        }
        let span = |item: Slot| {
            let (ended, _) = by_fence.get(&self.result_of(&item)?)?.end.as_ref()?;
            Some((*first_starts.get(&item)?, *ended))
        };
        let peak = |fan_out| most_at_once(self.items_of(fan_out).filter_map(span));
        self.fan_outs
            .listed
            .iter()
            .map(|(slot, own)| (slot, (own.parallelism, peak(slot))))
            .collect()
    }

    pub(super) fn crowded_fan_outs(&self) -> Vec<String> {
        let over = self.item_peaks().into_iter().filter(|(_, (most, peak))| peak > most);
        over.map(|(slot, (most, peak))| {
            format!("{} had {peak} live items, and allows {most}", name(slot))
        })
        .collect()
    }

    fn items_of(&self, fan_out: &Slot) -> impl Iterator<Item = Slot> {
        let items = self.fan_outs.listed.get(fan_out).map_or(0, |listed| listed.items);
        (0..items).map(|index| fan_out.with_item(index))
    }
}
