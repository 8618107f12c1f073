//! The Markdown that a run prints.

mod limit_targets;
mod step_targets;
mod targets;
mod workloads;

use clap::ValueEnum;

use crate::case::{Case, Engine, Workload};
use crate::cli::Options;
use crate::results::Results;

pub fn print(results: &Results, options: &Options) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("Cores: {cores}. Repeats: {} (medians are shown).", options.repeats);
    let peers = &options.peers;
    let cases = || Workload::value_variants().iter().flat_map(|&workload| results.cases(workload));
    let was_run = |engine| cases().any(|case| case.engine == engine);
    if was_run(Engine::GraphileWorker) {
        println!(
            "graphile-worker: {} × {} concurrent jobs, local queue of {}, batch delay of {} ms.",
            peers.graphile_processes,
            peers.graphile_concurrency,
            peers.graphile_queue,
            peers.graphile_delay
        );
    }
    if was_run(Engine::Awa) {
        println!("awa: {} workers.", peers.awa_workers);
    }
    #[cfg(feature = "apalis")]
    if was_run(Engine::Apalis) {
        println!("apalis: {} × batches of {}.", peers.apalis_workers, peers.apalis_batch);
    }
    for &workload in Workload::value_variants() {
        workloads::print(results, workload, options);
    }
    targets::print(results, options);
}

/// The case that a drain's rate, a lateness or a step's cost is compared with.
fn base(case: Case, options: &Options) -> Case {
    match case.workload {
        Workload::Backlog => {
            Case { waiting: options.waiting.iter().copied().min().unwrap_or(0), ..case }
        }
        Workload::Workflow => Case { size: 100, ..case },
        _ => Case { engine: Engine::GraphileWorker, ..case },
    }
}
