//! The rules for workflows. Those on restarts and stale results hold for a step as for any run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use scheduler_store_tests::protocol::{Slot, Verdict};

use super::Evidence;
use super::rules::{both, name};
use crate::harness::{Attempt, Record};

impl Evidence {
    /// The ids of those that have started a step, or are said to have succeeded.
    pub(super) fn workflow_runs(&self) -> BTreeSet<&String> {
        let completed = self.history.iter().filter(|own| own.verdict == Verdict::Completed);
        let started = self.attempts.iter().filter_map(|own| own.run.workflow.as_ref());
        completed.map(|record| &record.run.id).chain(started).collect()
    }

    /// Takes the store's word on the steps, and gathers every sign that a step's success was accepted.
    pub(super) fn with_steps(mut self, steps: Vec<Record>) -> Self {
        let stored = steps.iter().map(|record| (&record.run, &record.verdict));
        let told = self.finished.iter().map(|(_, run, verdict)| (run, verdict));
        let ended = stored.chain(told).filter_map(|(run, verdict)| match verdict {
            Verdict::Succeeded { fence } if run.workflow.is_some() => {
                Some((run.slot.clone(), *fence))
            }
            _ => None,
        });
        let read = self.inputs.iter().flat_map(|(run, inputs)| {
            inputs.iter().map(|(step, fence)| (run.slot.with_step(step), *fence))
        });
        for (slot, fence) in ended.chain(read) {
            self.step_results.entry(slot).or_default().insert(fence);
            self.accepted.insert(fence);
        }
        Self { steps, ..self }
    }

    /// A run's outcome must follow from its steps', which have all ended.
    pub(super) fn loose_ends(&self) -> Vec<String> {
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        for record in &self.steps {
            steps.entry(record.run.slot.whole()).or_default().push(&record.verdict);
        }
        let runs = self.workflow_runs();
        let judge = |Record { run, verdict, .. }: &Record| {
            let steps = steps.get(&run.slot).map_or(&[][..], Vec::as_slice);
            let follows = match verdict {
                // Only a signal's step has a timeout, and it allows that failure.
                Verdict::Completed => steps.iter().all(|own| {
                    matches!(
                        own,
                        Verdict::Succeeded { .. }
                            | Verdict::Gathered
                            | Verdict::Signalled(_)
                            | Verdict::TimedOut
                    )
                }),
                _ => steps.contains(&verdict),
            };
            let have_ended = !steps.iter().any(|own| matches!(own, Verdict::Other(_)));
            (steps.is_empty() || !follows || !have_ended)
                .then(|| format!("{} ended as {verdict:?}, with steps {steps:?}", name(&run.slot)))
        };
        self.history.iter().filter(|own| runs.contains(&own.run.id)).filter_map(judge).collect()
    }

    /// A recurring workflow's run must have ended, for good, before the next starts a step.
    pub(super) fn overtaken_runs(&self) -> Vec<String> {
        let ended: BTreeSet<_> = self.history.iter().map(|record| &record.run.id).collect();
        let last_fences: HashMap<_, _> =
            self.attempts.iter().map(|own| (&own.run.workflow, own.fence)).collect();
        let judge = |(old, new): (&Attempt, &Attempt)| {
            let was_over = ended.contains(old.run.workflow.as_ref()?)
                && last_fences[&old.run.workflow] == old.fence;
            (old.run.workflow != new.run.workflow && !was_over).then(|| {
                format!("{} was left unfinished: {}", name(&old.run.slot.whole()), both(old, new))
            })
        };
        self.successive(|slot| &slot.job).into_iter().filter_map(judge).collect()
    }

    pub(super) fn double_step_results(&self) -> Vec<String> {
        let doubles = self.step_results.iter().filter(|(_, fences)| fences.len() > 1);
        doubles.map(|(slot, fences)| format!("{} succeeded under {fences:?}", name(slot))).collect()
    }

    pub(super) fn early_steps(&self) -> Vec<String> {
        let (by_fence, mut found) = (self.by_fence(), Vec::new());
        for step in &self.attempts {
            for earlier in &step.after {
                let result = self.result_of(&step.run.slot.with_step(earlier));
                let result = result.and_then(|fence| by_fence.get(&fence));
                if !result.is_some_and(|own| own.fence < step.fence && own.ended_by(step.started)) {
                    let slot = name(&step.run.slot);
                    found.push(format!("{slot} started before {earlier} had completed"));
                }
            }
        }
        found
    }

    /// A step that can't see an earlier one's output was released before that was committed.
    pub(super) fn missing_inputs(&self) -> Vec<String> {
        let after: HashMap<_, _> = self
            .attempts
            .iter()
            .map(|own| (&own.run.id, BTreeSet::from_iter(&own.after)))
            .collect();
        let wrong =
            self.inputs.iter().filter(|(run, read)| after[&run.id] != read.keys().collect());
        wrong.map(|(run, read)| format!("{} had the inputs {read:?}", name(&run.slot))).collect()
    }

    /// While a step is active, its row's key refuses a second release. So one shows as a start
    /// after the step's success.
    pub(super) fn second_releases(&self) -> Vec<String> {
        let judge = |Attempt { run, fence, .. }: &Attempt| {
            let result = self.result_of(&run.slot).filter(|result| result < fence)?;
            Some(format!("{} succeeded under {result}, and started under {fence}", name(&run.slot)))
        };
        self.attempts.iter().filter_map(judge).collect()
    }

    /// The fence of the step's first accepted success.
    pub(super) fn result_of(&self, step: &Slot) -> Option<u64> {
        self.step_results.get(step)?.first().copied()
    }
}
