//! The command line.

use std::fmt;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::engine::Engine;
use crate::workload::Workload;

/// Runs each engine and workload in a process of its own, and prints Markdown tables.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub timing: Timing,
}

#[derive(Subcommand)]
pub enum Command {
    /// Runs one case in this process, as for a profiler, and prints its figures as JSON.
    Child {
        #[command(flatten)]
        case: Case,
        #[command(flatten)]
        timing: Timing,
    },
}

#[derive(Args)]
pub struct Selection {
    /// The workloads to run, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub workloads: Vec<Workload>,
    /// The engines to run, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub engines: Vec<Engine>,
    /// Numbers of jobs, separated by commas [default: each workload's own]
    #[arg(short = 'n', long, value_delimiter = ',', value_parser = value_parser!(u32).range(10..))]
    pub sizes: Vec<u32>,
    /// How often to run each case; the tables show medians
    #[arg(short, long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub repeats: u32,
}

/// What one child runs.
#[derive(Args, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub workload: Workload,
    /// The number of jobs
    #[arg(short = 'n', long, default_value_t = 100_000, value_parser = value_parser!(u32).range(10..))]
    pub jobs: u32,
    pub engine: Engine,
}

#[derive(Args, Clone, Copy)]
pub struct Timing {
    /// Seconds to measure
    #[arg(short, long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    pub seconds: u32,
    /// Whole seconds to run before measuring
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub warm_up: u32,
    /// Seconds to wait for late firings afterwards, at most
    #[arg(long, default_value_t = 2)]
    pub drain: u32,
    /// Seconds that registration may take
    #[arg(long, default_value_t = 15)]
    pub register_limit: u32,
}

impl Case {
    pub fn arguments(self) -> [String; 3] {
        [name(self.workload), name(self.engine), format!("--jobs={}", self.jobs)]
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.arguments().join(" "))
    }
}

impl Timing {
    pub fn arguments(self) -> [String; 4] {
        [
            format!("--seconds={}", self.seconds),
            format!("--warm-up={}", self.warm_up),
            format!("--drain={}", self.drain),
            format!("--register-limit={}", self.register_limit),
        ]
    }

    /// How long a child may live.
    pub fn deadline(self) -> Duration {
        const SLACK: u32 = 5;
        let parts = [self.register_limit, self.warm_up, self.seconds, self.drain, SLACK];
        Duration::from_secs(parts.into_iter().map(u64::from).sum())
    }
}

/// A value as the command line spells it.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
