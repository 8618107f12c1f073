use std::collections::{BTreeMap, HashMap};

use scheduler_store_tests::protocol::{Ending, Slot, Verdict};

use super::Evidence;
use crate::harness::Attempt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    NothingIsLost,
    SlotsCompleteOnce,
    RestartsAreRetriesOrRecoveries,
    OneLeaseAtATime,
    StaleResultsAreRefused,
    PoisonIsGivenUp,
    WorkflowsRunToTheirEnd,
    StepsCompleteOnce,
    StepsWaitTheirTurn,
    StepsAreReleasedOnce,
    ItemsSucceedOnce,
    ReduceStepsWaitForAllItems,
    ReduceStepsSeeEveryOutput,
    ParallelismHolds,
    NoSignalIsLost,
    WaitsEndOnce,
    RefusedSignalsDoNotCount,
    LimitsHold,
    NoPermitLeaks,
    CreditsComeExactlyOnce,
}

impl Evidence {
    pub fn violations(&self) -> Vec<(Rule, String)> {
        let found = [
            (Rule::NothingIsLost, self.losses()),
            (Rule::SlotsCompleteOnce, self.double_completions()),
            (Rule::RestartsAreRetriesOrRecoveries, self.wrong_restarts()),
            (Rule::OneLeaseAtATime, self.overlaps()),
            (Rule::StaleResultsAreRefused, self.stale_results()),
            (Rule::PoisonIsGivenUp, self.lasting_poison()),
            (Rule::WorkflowsRunToTheirEnd, [self.loose_ends(), self.overtaken_runs()].concat()),
            (Rule::StepsCompleteOnce, self.double_step_results()),
            (Rule::StepsWaitTheirTurn, [self.early_steps(), self.missing_inputs()].concat()),
            (Rule::StepsAreReleasedOnce, self.second_releases()),
            (Rule::ItemsSucceedOnce, self.wrong_items()),
            (Rule::ReduceStepsWaitForAllItems, self.early_reductions()),
            (Rule::ReduceStepsSeeEveryOutput, self.wrong_outputs()),
            (Rule::ParallelismHolds, self.crowded_fan_outs()),
            (Rule::NoSignalIsLost, self.lost_signals()),
            (Rule::WaitsEndOnce, self.double_wait_ends()),
            (Rule::RefusedSignalsDoNotCount, self.counted_refusals()),
            (Rule::LimitsHold, self.excesses()),
            (Rule::NoPermitLeaks, self.leaks()),
            (Rule::CreditsComeExactlyOnce, self.wrong_credits()),
        ];
        let tag = |(rule, whys): (Rule, Vec<_>)| whys.into_iter().map(move |why| (rule, why));
        found.into_iter().flat_map(tag).collect()
    }

    /// A success counts only if a handler logged it.
    fn losses(&self) -> Vec<String> {
        let mut found: Vec<_> = self
            .outstanding()
            .iter()
            .map(|job| format!("{job} was accepted, and never done"))
            .collect();
        let by_fence = self.by_fence();
        for record in self.history.iter().chain(&self.steps) {
            if let Verdict::Succeeded { fence } = record.verdict
                && !by_fence.get(&fence).is_some_and(|attempt| {
                    let is_credited = self.ledger.crediting.contains_key(&fence);
                    attempt.run == record.run
                        && (attempt.ending() == Some(&Ending::Succeeded) || is_credited)
                })
            {
                found.push(format!("{} is recorded as done, but wasn't", name(&record.run.slot)));
            }
        }
        found
    }

    fn lasting_poison(&self) -> Vec<String> {
        let lasting = self.poisonous.iter().filter(|run| !self.given_up().any(|own| own == *run));
        lasting.map(|run| format!("{run} killed a process, and wasn't given up")).collect()
    }

    fn double_completions(&self) -> Vec<String> {
        let mut seen = BTreeMap::new();
        let repeats = self.history.iter().filter_map(|record| {
            let (slot, verdict) = (&record.run.slot, &record.verdict);
            let other = seen.insert(slot, verdict)?;
            Some(format!("{} ended as {verdict:?} and as {other:?}", name(slot)))
        });
        repeats.collect()
    }

    /// These go by fence and not by the time of the start, which a frozen node may log late. A
    /// restart under a lower fence shows as a stale result.
    fn wrong_restarts(&self) -> Vec<String> {
        let judge = |(old, new): (&Attempt, &Attempt)| {
            let is_retry = old.ending() == Some(&Ending::Failed) && old.ended_by(new.started);
            // Unless its node gave it back, the old lease had to run out, and it began no earlier
            // than the slot.
            let was_kept = matches!(old.ending(), None | Some(Ending::Succeeded));
            let is_early = was_kept && new.started < old.run.slot.time + self.lease;
            let why = match new.number.checked_sub(old.number) {
                _ if new.run.id != old.run.id => "under another run id",
                _ if new.fence == old.fence => "under the same fence",
                Some(0) if is_early => "before its lease could have run out",
                Some(0) => return None,
                Some(1) if is_retry => return None,
                _ => "with an attempt number that no failure accounts for",
            };
            Some(format!("{} started again {why}: {}", name(&new.run.slot), both(old, new)))
        };
        self.successive(|slot| slot).into_iter().filter_map(judge).collect()
    }

    /// A run keeps its job to itself until the store has ended it, through any retries and
    /// recoveries. So when another starts, the old one is in the history, under a lower fence. If
    /// its result was accepted, its lease was live until then, so its handler must have ended.
    fn overlaps(&self) -> Vec<String> {
        let last_fences: HashMap<_, _> =
            self.history.iter().map(|record| (&record.run.id, record.fence)).collect();
        let judge = |(old, new): (&Attempt, &Attempt)| {
            let was_live = self.accepted.contains(&old.fence) && !old.ended_by(new.started);
            let was_over = last_fences.get(&old.run.id).is_some_and(|last| *last < Some(new.fence));
            (old.run.workflow.is_none() && old.run.slot != new.run.slot && (was_live || !was_over))
                .then(|| format!("{} had two leases: {}", new.run.slot.job, both(old, new)))
        };
        self.successive(|slot| &slot.job).into_iter().filter_map(judge).collect()
    }

    fn stale_results(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (old, new) in self.successive(|slot| slot) {
            // An accepted failure leads to the next attempt, and an accepted success to none.
            if self.accepted.contains(&old.fence) && new.number == old.number {
                let (slot, both) = (name(&old.run.slot), both(old, new));
                found.push(format!(
                    "{slot} was taken over, yet the old result was accepted: {both}"
                ));
            }
        }
        // The lease that took it over may not have got as far as a start.
        for record in &self.history {
            if let (Some(signed), Some(held)) = (record.verdict.signature(), record.fence)
                && signed != held
            {
                let slot = name(&record.run.slot);
                found.push(format!(
                    "{slot} was leased under {held}, but has the result of {signed}"
                ));
            }
        }
        found
    }
}

pub fn name(slot: &Slot) -> String {
    let step = slot.step.as_ref().map(|step| format!("step {step} of ")).unwrap_or_default();
    let item = slot.item.map(|index| format!("item {index} of ")).unwrap_or_default();
    format!("{item}{step}{} at {}", slot.job, slot.time.format("%T%.3f"))
}

pub fn both(old: &Attempt, new: &Attempt) -> String {
    let tell = |Attempt { node, fence, number, started, .. }: &Attempt| {
        format!("fence {fence} (attempt {number}, on {node}, from {})", started.format("%T%.3f"))
    };
    format!("{}, then {}", tell(old), tell(new))
}
