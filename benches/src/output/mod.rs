//! The Markdown that a run prints.

mod targets;
mod workloads;

use bench_common::markdown;
use clap::ValueEnum;

use crate::cli::Timing;
use crate::results::Results;
use crate::workload::Workload;

pub fn print(results: &Results, timing: Timing, repeats: u32) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "Cores: {cores}. Measured seconds: {}. Repeats: {repeats} (medians are shown). \
         Ratios in brackets are to the hand-written loop.",
        timing.seconds
    );
    for &workload in Workload::value_variants() {
        workloads::print(results, workload);
    }
    targets::print(results);
}
