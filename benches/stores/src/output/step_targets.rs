//! The targets for fan-outs and for sleeping runs.

use super::targets::Target;
use crate::case::Case;
use crate::results::Measure::*;
use crate::results::Results;

/// The least of the usual sizes that fills a fan-out's default parallelism, which is what bounds its memory.
const FULL: u32 = 10_000;

pub(super) fn fan_out(results: &Results, case: Case) -> Vec<Target> {
    let median = |measure| results.median(case, measure);
    let to_plain = median(ItemMicros).zip(median(RunMicros)).map(|(item, run)| item / run);
    let costs = results.cases(case.workload).filter_map(|own| results.median(own, ItemMicros));
    let costs = Vec::from_iter(costs);
    let cheapest = costs.iter().copied().reduce(f64::min).filter(|_| costs.len() > 1);
    let to_cheapest = median(ItemMicros).zip(cheapest).map(|(own, least)| own / least);
    let mut targets = vec![
        Target::new("An item, to one at the cheapest size", "≤ 1.25", to_cheapest, |own| {
            own <= 1.25
        }),
        Target::new("An item, to a plain enqueued run", "≤ 2", to_plain, |own| own <= 2.0),
    ];
    if case.size > FULL {
        let growth = results.ratio(case, Case { size: FULL, ..case }, PeakResidentMb);
        let fewest = results.values(case, NodeRuns(2)).reduce(f64::min);
        let sixth = f64::from(case.size) / 6.0;
        targets.extend([
            Target::new("Peak resident, to that with 10,000", "≤ 1.25", growth, |own| {
                own <= 1.25
            }),
            Target::new("Fewest on a node", "≥ a sixth", fewest, |items| items >= sixth),
        ]);
    }
    targets
}

pub(super) fn sleeping(results: &Results, case: Case) -> Vec<Target> {
    let median = |measure| results.median(case, measure);
    let memory = median(RestartedResidentMb).zip(median(IdleResidentMb));
    let memory = memory.map(|(asleep, idle)| asleep / idle);
    let leases = results.values(case, Leases).reduce(f64::max);
    vec![
        Target::new("Resident after a restart, to an idle node", "≤ 1.25", memory, |own| {
            own <= 1.25
        }),
        Target::new("Leases", "0", leases, |leases| leases == 0.0),
        Target::new("Queries a second", "≤ 2", median(QueriesPerSecond), |rate| rate <= 2.0),
    ]
}
