//! A table for each workload.

use super::markdown::{MISSING, count, number, percent, print_table};
use crate::cli::{Case, name};
use crate::engine::Engine;
use crate::measure::next::TYPICAL;
use crate::report::Measure::{self, *};
use crate::results::Results;
use crate::workload::Workload;

pub fn print(results: &Results, workload: Workload) {
    let cases = results.cases(workload);
    if cases.is_empty() {
        return;
    }
    let rows = if workload.has_jobs() {
        rows_by_case(results, &cases, measures(workload))
    } else {
        rows_by_expression(results, &cases)
    };
    print_table(&workload.title(), &rows);
    for case in cases {
        for note in results.notes(case) {
            println!("\n`{case}`: {note}.");
        }
    }
}

fn measures(workload: Workload) -> &'static [Measure] {
    use Workload::*;
    match workload {
        Burst => {
            &[DeliveredPercent, P50Ms, P99Ms, MaxMs, CpuUsPerFiring, BytesPerJob, RegistrationMs]
        }
        Suspend | Varied | Settings | Rate => {
            &[DeliveredPercent, P50Ms, P99Ms, MaxMs, CpuUsPerFiring]
        }
        Blocking => &[DeliveredPercent, P50Ms, P99Ms, MaxMs],
        Host => &[HostP50Ms, HostP99Ms, HostMaxMs, DeliveredPercent],
        ParkedCloned | ParkedParsed | ParkedRate => &[BytesPerJob, RegistrationMs],
        Manage => &[RegistrationNsPerJob, AddNs, RemoveNs, PauseNs],
        Idle => &[IdleCpuPercent],
        NextUtc | NextZone => &[],
    }
}

fn heading(measure: Measure) -> String {
    let heading = match measure {
        DeliveredPercent => "Delivered, %",
        P50Ms => "p50 late, ms",
        P99Ms => "p99 late, ms",
        MaxMs => "Max late, ms",
        CpuUsPerFiring => "CPU per firing, µs",
        BytesPerJob => "Bytes per job",
        RegistrationMs => "Registration, ms",
        RegistrationNsPerJob => "Registration per job, ns",
        HostP50Ms => "Tick p50, ms",
        HostP99Ms => "Tick p99, ms",
        HostMaxMs => "Tick max, ms",
        AddNs => "Add, ns",
        RemoveNs => "Remove, ns",
        PauseNs => "Pause, ns",
        IdleCpuPercent => "CPU, % of a core",
        NextNs(position) => return format!("`{}`", TYPICAL[position]),
        NextMeanNs => "Mean",
    };
    heading.into()
}

fn rows_by_case(results: &Results, cases: &[Case], measures: &[Measure]) -> Vec<Vec<String>> {
    let mut header = vec!["Jobs".into(), "Engine".into()];
    header.extend(measures.iter().copied().map(heading));
    let mut rows = vec![header];
    for &case in cases {
        let remark = if results.notes(case).is_empty() { "" } else { " (see below)" };
        let mut row = vec![count(case.jobs.into()), name(case.engine) + remark];
        row.extend(measures.iter().map(|&measure| cell(results, case, Engine::Loop, measure)));
        rows.push(row);
    }
    rows
}

fn rows_by_expression(results: &Results, cases: &[Case]) -> Vec<Vec<String>> {
    let mut header = vec!["Expression (ratios are to the scheduler)".into()];
    header.extend(cases.iter().map(|case| format!("{}, ns", name(case.engine))));
    let mut rows = vec![header];
    for measure in (0..TYPICAL.len()).map(NextNs).chain([NextMeanNs]) {
        let mut row = vec![heading(measure)];
        row.extend(cases.iter().map(|&case| cell(results, case, Engine::Scheduler, measure)));
        rows.push(row);
    }
    rows
}

fn cell(results: &Results, case: Case, base: Engine, measure: Measure) -> String {
    let Some(value) = results.median(case, measure) else { return MISSING.into() };
    match results.ratio(case, Case { engine: base, ..case }, measure) {
        _ if measure == DeliveredPercent => percent(value),
        Some(ratio) if case.engine != base => format!("{} ({}×)", number(value), number(ratio)),
        _ => number(value),
    }
}
