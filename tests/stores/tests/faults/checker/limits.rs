//! The rules about limits, and about the work that handlers commit together with their success.

use std::collections::{BTreeMap, HashMap};

use scheduler_store_tests::protocol::{CPU, Entry, Fact, POOL, TENANT, Time, Verdict};

use super::Evidence;
use crate::harness::Attempt;

/// What the log and the database say of limits and credits.
#[derive(Default)]
pub struct Ledger {
    /// The key of each attempt that was under the limits, by its fence.
    pub tenants: HashMap<u64, String>,
    /// When each attempt that adds a credit began to, by its fence.
    pub crediting: HashMap<u64, Time>,
    /// A run's id for each row of the table.
    pub credits: Vec<String>,
    /// How many permits each node counts for each limit, once no run is left.
    pub permits: Vec<(String, String, u64)>,
}

impl Ledger {
    pub fn of(log: &[Entry]) -> Self {
        let mut ledger = Self::default();
        for Entry { at, fact, .. } in log {
            match fact {
                Fact::Limited { fence, tenant } => {
                    _ = ledger.tenants.insert(*fence, tenant.clone())
                }
                Fact::Crediting(fence) => _ = ledger.crediting.insert(*fence, *at),
                _ => {}
            }
        }
        ledger
    }
}

impl Evidence {
    /// For each limit and key: its concurrency, and the most leases that were live under it at once. An attempt
    /// whose result was accepted had a live lease until it ended, or began the transaction that completed it.
    pub fn peaks(&self) -> BTreeMap<String, (u32, u32)> {
        let mut spans = BTreeMap::<_, Vec<_>>::new();
        for Attempt { node, fence, started, end, .. } in
            self.attempts.iter().filter(|own| self.accepted.contains(&own.fence))
        {
            let ended = self.ledger.crediting.get(fence).copied().or(end.as_ref().map(|end| end.0));
            let Some((tenant, ended)) = self.ledger.tenants.get(fence).zip(ended) else { continue };
            for ((name, most), key) in [(TENANT, tenant.as_str()), (POOL, ""), (CPU, node)] {
                spans.entry((format!("{name}/{key}"), most)).or_default().push((*started, ended));
            }
        }
        spans.into_iter().map(|((key, most), spans)| (key, (most, most_at_once(spans)))).collect()
    }

    pub(super) fn excesses(&self) -> Vec<String> {
        let over = self.peaks().into_iter().filter(|(_, (most, peak))| peak > most);
        over.map(|(key, (most, peak))| format!("{key} had {peak} live leases, and allows {most}"))
            .collect()
    }

    pub(super) fn leaks(&self) -> Vec<String> {
        let leaked = self.ledger.permits.iter().filter(|(.., count)| *count > 0);
        leaked
            .map(|(node, limit, count)| {
                format!("{node} counts {count} permits of {limit}, with no run left")
            })
            .collect()
    }

    pub(super) fn wrong_credits(&self) -> Vec<String> {
        let mut balance = BTreeMap::<&str, (usize, usize)>::new();
        self.ledger.credits.iter().for_each(|run| balance.entry(run).or_default().0 += 1);
        for record in &self.history {
            if matches!(record.verdict, Verdict::Succeeded { fence } if self.ledger.crediting.contains_key(&fence))
            {
                balance.entry(&record.run.id).or_default().1 += 1;
            }
        }
        let wrong = balance.into_iter().filter(|(_, counts)| *counts != (1, 1));
        wrong
            .map(|(run, (credits, successes))| {
                format!("{run} has {credits} credits for {successes} successes")
            })
            .collect()
    }
}

/// The most of these spans, each a start and an end, that overlap.
pub fn most_at_once(spans: impl IntoIterator<Item = (Time, Time)>) -> u32 {
    let mut changes =
        Vec::from_iter(spans.into_iter().flat_map(|(start, end)| [(start, 1), (end, -1)]));
    changes.sort();
    let live = changes
        .iter()
        .scan(0, |live, (_, change)| Some(*live + change).inspect(|now| *live = *now));
    live.max().unwrap_or(0) as u32
}
