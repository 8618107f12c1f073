//! The stores' targets, and whether this run met them.

use bench_common::markdown::{MISSING, count, number, percent, print_table};
use clap::ValueEnum;

use super::{base, limit_targets, step_targets};
use crate::case::{Case, Engine, Workload};
use crate::cli::{Options, name};
use crate::results::Measure::*;
use crate::results::{Page, Phase, Results};

pub(super) struct Target {
    pub what: String,
    pub bound: &'static str,
    /// The figure, and whether it is within the bound.
    pub measured: Option<(String, bool)>,
}

impl Target {
    pub fn new(
        what: &str,
        bound: &'static str,
        figure: Option<f64>,
        is_met: impl Fn(f64) -> bool,
    ) -> Self {
        Self { what: what.into(), bound, measured: figure.map(|own| (number(own), is_met(own))) }
    }
}

pub fn print(results: &Results, options: &Options) {
    let header = ["Workload", "Engine", "Size", "Measure", "Target", "Measured", "Result"];
    let mut rows = vec![header.map(String::from).to_vec()];
    for case in Workload::value_variants().iter().flat_map(|&workload| results.cases(workload)) {
        let base = base(case, options);
        rows.extend(
            targets(results, case, base).into_iter().map(|target| row(results, case, target)),
        );
    }
    if rows.len() > 1 {
        print_table("Targets", &rows);
    }
}

fn targets(results: &Results, case: Case, base: Case) -> Vec<Target> {
    let speed = results.ratio(case, base, DrainedPerSecond);
    let median = |measure| results.median(case, measure);
    let rate = |bound, least: f64| Target {
        what: "Rate, to graphile-worker's".into(),
        bound,
        measured: speed.map(|speed| (number(speed) + "×", speed >= least)),
    };
    vec![match (case.workload, case.engine) {
        (Workload::Enqueued, Engine::Postgres) => rate("≥ 1.5×", 1.5),
        (Workload::Enqueued, Engine::PostgresNoHistory) => rate("≥ 2×", 2.0),
        (Workload::Drain, Engine::Postgres) => rate("≥ 0.67×", 0.67),
        (Workload::Pickup, Engine::Postgres) => Target {
            what: "p99 lateness, to graphile-worker's".into(),
            bound: "≤ 1×",
            measured: results.ratio(case, base, P99Ms).map(|p99| (number(p99) + "×", p99 <= 1.0)),
        },
        (Workload::Distant | Workload::DistantAdded, Engine::Postgres) => {
            return distant(results, case).into();
        }
        (Workload::Snapshot, Engine::Postgres) => return snapshot(results, case).into(),
        (Workload::Backlog, _) if case != base => Target {
            what: format!(
                "Time with {} waiting, to that with {}",
                count(case.waiting.into()),
                count(base.waiting.into())
            ),
            bound: "< 1.2×",
            measured: speed.map(f64::recip).map(|time| (number(time) + "×", time < 1.2)),
        },
        (Workload::Cron, _) => Target {
            what: "Delivered, in the worst repeat".into(),
            bound: "100%",
            measured: least_delivered(results, case)
                .map(|share| (percent(share) + "%", share == 100.0)),
        },
        (Workload::Lone, _) => Target {
            what: "p99 lateness".into(),
            bound: "≤ 20 ms",
            measured: median(P99Ms).map(|p99| (number(p99) + " ms", p99 <= 20.0)),
        },
        (Workload::Idle, _) => Target {
            what: "Queries a second".into(),
            bound: "≤ 2",
            measured: median(QueriesPerSecond).map(|rate| (number(rate), rate <= 2.0)),
        },
        (Workload::Workflow, _) if case.size > base.size => return workflow(results, case, base),
        (Workload::History, _) => {
            let target = |page: Page| {
                Target::new(page.title(), "≤ 200 ms", median(HistoryPageMs(page)), |ms| {
                    ms <= 200.0
                })
            };
            return Page::ALL.map(target).into();
        }
        (Workload::FanOut, _) => return step_targets::fan_out(results, case),
        (Workload::Sleeping, _) => return step_targets::sleeping(results, case),
        _ => return limit_targets::of(results, case),
    }]
}

fn distant(results: &Results, case: Case) -> [Target; 2] {
    let median = |measure| results.median(case, measure);
    [
        Target {
            what: "Drained a second".into(),
            bound: "≥ 150",
            measured: median(DrainedPerSecond).map(|rate| (number(rate), rate >= 150.0)),
        },
        Target {
            what: "Whole round trips in one call".into(),
            bound: "≤ 3",
            // The fraction is the work at either end.
            measured: median(CallRoundTrips).map(|trips| (count(trips as u64), trips < 4.0)),
        },
    ]
}

fn snapshot(results: &Results, case: Case) -> [Target; 2] {
    let p99 = |phase| results.median(case, PhaseP99Ms(phase));
    let recovery = p99(Phase::After).zip(p99(Phase::Before)).map(|(after, before)| after / before);
    [
        Target {
            what: "p99 lateness while it is held".into(),
            bound: "< 1,000 ms",
            measured: p99(Phase::Held).map(|p99| (number(p99) + " ms", p99 < 1000.0)),
        },
        Target {
            what: "p99 lateness after, to that before".into(),
            bound: "≤ 2×",
            measured: recovery.map(|ratio| (number(ratio) + "×", ratio <= 2.0)),
        },
    ]
}

fn workflow(results: &Results, case: Case, base: Case) -> Vec<Target> {
    let growth = |measure| results.ratio(case, base, measure);
    let mut targets = vec![Target {
        what: format!("A step in a chain and in a fan-out, to one among {}", base.size),
        bound: "≤ 1.25×",
        measured: growth(ChainStepMicros).zip(growth(FanOutStepMicros)).map(|(chain, fan)| {
            (format!("{}× and {}×", number(chain), number(fan)), chain.max(fan) <= 1.25)
        }),
    }];
    if case.engine == Engine::Postgres {
        let millis = results.median(case, ChainStepMicros).map(|micros| micros / 1e3);
        targets.push(Target {
            what: "One step to the next, in a chain".into(),
            bound: "≤ 5 ms",
            measured: millis.map(|millis| (number(millis) + " ms", millis <= 5.0)),
        });
    }
    targets
}

/// A median would hide a repeat that lost slots.
fn least_delivered(results: &Results, case: Case) -> Option<f64> {
    results.values(case, DeliveredPercent).reduce(f64::min)
}

fn row(results: &Results, case: Case, Target { what, bound, measured }: Target) -> Vec<String> {
    let result = match measured {
        _ if !results.notes(case).is_empty() => "missed: didn't finish",
        _ if least_delivered(results, case).is_some_and(|share| share < 100.0) => {
            "missed: slots lost or repeated"
        }
        None => "not compared",
        Some((_, true)) => "met",
        Some((_, false)) => "missed",
    };
    vec![
        name(case.workload),
        name(case.engine),
        count(case.size.into()),
        what,
        bound.into(),
        measured.map_or(MISSING.into(), |(figure, _)| figure),
        result.into(),
    ]
}
