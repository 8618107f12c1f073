//! Compares the scheduler with a hand-written loop and with other libraries.

mod body;
mod cli;
mod engine;
mod measure;
mod output;
mod plan;
mod report;
mod results;
mod runner;
mod tally;
mod workload;

use bench_common::{clock, histogram};
use clap::Parser;

use crate::cli::{Cli, Command};

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    match cli.command {
        Some(Command::Child { case, timing }) => measure::run(case, timing),
        None => {
            let results = runner::run(&cli.selection, cli.timing)?;
            output::print(&results, cli.timing, cli.selection.repeats);
            anyhow::ensure!(!results.has_failure(), "a child failed; see the notes in the tables");
            Ok(())
        }
    }
}
