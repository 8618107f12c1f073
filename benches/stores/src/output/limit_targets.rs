//! The targets for limits, priority and sharing. A bound that must always hold is judged by the worst
//! repeat.

use super::targets::Target;
use crate::case::{Case, Workload};
use crate::measure::ROOM;
use crate::results::Measure::*;
use crate::results::Results;

pub(super) fn of(results: &Results, case: Case) -> Vec<Target> {
    let median = |measure| results.median(case, measure);
    let most = |measure| results.values(case, measure).reduce(f64::max);
    let least = |measure| results.values(case, measure).reduce(f64::min);
    let size = f64::from(case.size);
    match case.workload {
        Workload::Held => vec![
            Target::new("p99 lateness of another key, ms", "≤ 50", median(P99Ms), |p99| {
                p99 <= 50.0
            }),
            Target::new("Queries a second when idle", "< 20", median(QueriesPerSecond), |rate| {
                rate < 20.0
            }),
        ],
        Workload::Keyed => {
            let rates = median(DrainedPerSecond).zip(median(UnlimitedPerSecond));
            let ratio = rates.map(|(limited, unlimited)| limited / unlimited);
            vec![Target::new("Rate, to that with no limit", "≥ 0.5", ratio, |ratio| ratio >= 0.5)]
        }
        Workload::Rate => vec![
            Target::new("Started, % of the rate", "≥ 95", median(RatePercent), |share| {
                share >= 95.0
            }),
            Target::new("Most in any second", "≤ the rate", most(MostInAPeriod), |most| {
                most <= size
            }),
        ],
        Workload::Priority => {
            let is_one_claim = |most| most <= f64::from(ROOM);
            vec![Target::new(
                "Most that started first",
                "≤ the node's room",
                most(MostOvertaking),
                is_one_claim,
            )]
        }
        Workload::Sharing => vec![
            Target::new("Most on a node", "≤ a half", most(NodeRuns(0)), |runs| {
                runs <= size / 2.0
            }),
            Target::new("Fewest on a node", "≥ a sixth", least(NodeRuns(2)), |runs| {
                runs >= size / 6.0
            }),
            Target::new("Last start, ms", "≤ 250", most(MaxMs), |last| last <= 250.0),
        ],
        _ => Vec::new(),
    }
}
