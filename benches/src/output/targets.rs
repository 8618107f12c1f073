//! The scheduler's targets, and whether this run met them.

use super::markdown::{MISSING, count, number, percent, print_table};
use crate::cli::{Case, name};
use crate::engine::Engine;
use crate::report::Measure::*;
use crate::results::Results;
use crate::workload::Workload::{self, *};

/// How much dearer an operation may be among 100 times the jobs, and still count as flat.
const FLAT: f64 = 2.0;

#[derive(Clone, Copy)]
enum Bound {
    RatioAtMost(f64),
    RatioBelow(f64),
    RatioAtLeast(f64),
    PercentBelow(f64),
    PercentAtLeast(f64),
}

struct Target {
    case: Case,
    what: String,
    measured: Option<f64>,
    bound: Bound,
}

pub fn print(results: &Results) {
    let header = ["Workload", "Jobs", "Measure", "Target", "Measured", "Result"];
    let mut rows = vec![header.map(String::from).to_vec()];
    let was_run = |target: &Target| results.cases(target.case.workload).contains(&target.case);
    rows.extend(targets(results).into_iter().filter(was_run).map(|target| row(results, target)));
    if rows.len() > 1 {
        print_table("Targets", &rows);
    }
}

fn targets(results: &Results) -> Vec<Target> {
    use Bound::*;
    let own = |workload: Workload, jobs| Case { workload, jobs, engine: Engine::Scheduler };
    let the_loop = |case| Case { engine: Engine::Loop, ..case };
    let mut targets = Vec::new();
    let mut add = |case, what: &str, measured, bound| {
        targets.push(Target { case, what: what.into(), measured, bound });
    };

    for (workload, jobs, what, measure, most) in [
        (Burst, 100_000, "CPU per firing", CpuUsPerFiring, 0.2),
        (Burst, 100_000, "p99 lateness", P99Ms, 0.2),
        (Burst, 100_000, "Stretch goal: CPU per firing", CpuUsPerFiring, 0.1),
        (Burst, 100_000, "Stretch goal: p99 lateness", P99Ms, 0.1),
        (Suspend, 100_000, "CPU per firing", CpuUsPerFiring, 0.8),
        (Suspend, 100_000, "p99 lateness", P99Ms, 0.8),
        (Varied, 100_000, "CPU per firing", CpuUsPerFiring, 1.0 / 3.0),
        (Settings, 100_000, "CPU per firing", CpuUsPerFiring, 1.0 / 3.0),
        (Rate, 100_000, "CPU per firing", CpuUsPerFiring, 0.5),
        (Rate, 100_000, "p99 lateness", P99Ms, 1.0),
        (Blocking, 10_000, "p99 lateness of the rest", P99Ms, 1.0),
        (ParkedCloned, 100_000, "Bytes per job", BytesPerJob, 0.5),
        (ParkedParsed, 100_000, "Bytes per job", BytesPerJob, 0.5),
        (ParkedRate, 100_000, "Bytes per job", BytesPerJob, 0.5),
    ] {
        let case = own(workload, jobs);
        let ratio = results.ratio(case, the_loop(case), measure);
        add(case, &format!("{what}, to the loop's"), ratio, RatioAtMost(most));
    }

    let million = own(Burst, 1_000_000);
    add(million, "Delivered", results.median(million, DeliveredPercent), PercentAtLeast(100.0));
    let growth = results.ratio(million, own(Burst, 100_000), CpuUsPerFiring);
    add(million, "CPU per firing, to that at 100,000", growth, RatioAtMost(1.5));

    for (what, measure) in [("Add", AddNs), ("Remove", RemoveNs), ("Pause", PauseNs)] {
        let case = own(Manage, 1_000_000);
        let growth = results.ratio(case, own(Manage, 10_000), measure);
        add(case, &format!("{what}, to that at 10,000"), growth, RatioAtMost(FLAT));
    }
    for &jobs in Manage.sizes() {
        let case = own(Manage, jobs);
        let ratio = results.ratio(case, the_loop(case), RegistrationNsPerJob);
        add(case, "Adding them all, to the loop's set-up", ratio, RatioBelow(1.0));
    }

    let idle = own(Idle, 100_000);
    add(idle, "Share of a core", results.median(idle, IdleCpuPercent), PercentBelow(0.05));

    for workload in [NextUtc, NextZone] {
        for engine in [Engine::Cron, Engine::Croner] {
            let case = own(workload, workload.sizes()[0]);
            let speed = results.ratio(Case { engine, ..case }, case, NextMeanNs);
            add(case, &format!("Speed, to {}'s", name(engine)), speed, RatioAtLeast(3.0));
        }
    }

    targets.sort_by_key(|target| target.case);
    targets
}

fn row(results: &Results, Target { case, what, measured, bound }: Target) -> Vec<String> {
    let (sign, limit, holds): (_, _, fn(&f64, &f64) -> bool) = match bound {
        Bound::RatioAtMost(limit) => ("≤", limit, f64::le),
        Bound::RatioBelow(limit) | Bound::PercentBelow(limit) => ("<", limit, f64::lt),
        Bound::RatioAtLeast(limit) | Bound::PercentAtLeast(limit) => ("≥", limit, f64::ge),
    };
    let show = |value| match bound {
        Bound::PercentAtLeast(_) => percent(value) + "%",
        Bound::PercentBelow(_) => number(value) + "%",
        _ => number(value) + "×",
    };
    // Being quick counts for nothing if firings were lost.
    let lost_firings = results.median(case, DeliveredPercent).is_some_and(|share| share < 100.0);
    let result = match measured {
        _ if !results.notes(case).is_empty() => "missed: didn't finish",
        _ if lost_firings => "missed: firings lost",
        None => "not compared",
        Some(value) if holds(&value, &limit) => "met",
        Some(_) => "missed",
    };
    vec![
        name(case.workload),
        if case.workload.has_jobs() { count(case.jobs.into()) } else { MISSING.into() },
        what,
        format!("{sign} {}", show(limit)),
        measured.map_or(MISSING.into(), show),
        result.into(),
    ]
}
