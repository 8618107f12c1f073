//! The targets for limits, priority and sharing. A bound that must always hold is judged by the worst
//! repeat.

use bench_common::markdown::number;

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
            target("p99 lateness of another key, ms", "≤ 50", median(P99Ms), |p99| p99 <= 50.0),
            target("Queries a second when idle", "< 20", median(QueriesPerSecond), |rate| {
                rate < 20.0
            }),
        ],
        Workload::Keyed => {
            let rates = median(DrainedPerSecond).zip(median(UnlimitedPerSecond));
            let ratio = rates.map(|(limited, unlimited)| limited / unlimited);
            vec![target("Rate, to that with no limit", "≥ 0.5", ratio, |ratio| ratio >= 0.5)]
        }
        Workload::Rate => vec![
            target("Started, % of the rate", "≥ 95", median(RatePercent), |share| share >= 95.0),
            target("Most in any second", "≤ the rate", most(MostInAPeriod), |most| most <= size),
        ],
        Workload::Priority => {
            let is_one_claim = |most| most <= f64::from(ROOM);
            vec![target(
                "Most that started first",
                "≤ the node's room",
                most(MostOvertaking),
                is_one_claim,
            )]
        }
        Workload::Sharing => vec![
            target("Most on a node", "≤ a half", most(NodeRuns(0)), |runs| runs <= size / 2.0),
            target("Fewest on a node", "≥ a sixth", least(NodeRuns(2)), |runs| {
                runs >= size / 6.0
            }),
            target("Last start, ms", "≤ 250", most(MaxMs), |last| last <= 250.0),
        ],
        _ => Vec::new(),
    }
}

fn target(
    what: &str,
    bound: &'static str,
    figure: Option<f64>,
    is_met: impl Fn(f64) -> bool,
) -> Target {
    Target { what: what.into(), bound, measured: figure.map(|own| (number(own), is_met(own))) }
}
