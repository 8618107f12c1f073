//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::case::{Engine, Workload};

/// Runs each case in a fresh database, with its engine in processes of its own, and prints
/// Markdown tables.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(hide = true)]
    Child { task: String },
}

#[derive(Args)]
pub struct Options {
    /// A PostgreSQL URL, for a user who may create databases and make checkpoints
    #[arg(env = "SCHEDULER_TEST_POSTGRES", hide_env_values = true)]
    pub url: Option<String>,
    /// The workloads to run, separated by commas [default: all but `snapshot`]
    #[arg(short, long, value_delimiter = ',')]
    pub workloads: Vec<Workload>,
    /// The engines to run, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub engines: Vec<Engine>,
    /// Numbers of jobs, starts (`lone`), runs a second (`snapshot`), ids (`notify`), runs, lines, steps or items, separated by commas [default: each workload's own]
    #[arg(short = 'n', long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pub sizes: Vec<u32>,
    /// Numbers of jobs that wait for next month in `backlog`; the least is the base for ratios
    #[arg(long, value_delimiter = ',', default_value = "1000,1000000")]
    pub waiting: Vec<u32>,
    /// How often to run each case; the tables show medians
    #[arg(short, long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub repeats: u32,
    /// Seconds to measure [default: 10 for `cron`, `poll`, `console` and `history`, 30 for `idle` and `sleeping`, 600 for `snapshot`, 3 for each shape of `workflow` and `fan-out`]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..))]
    pub seconds: Option<u32>,
    /// Whole seconds to run before measuring `cron`, `lone`, `pickup`, `snapshot`, `idle` and `sleeping`
    #[arg(long, default_value_t = 3)]
    pub warm_up: u32,
    /// Seconds after which a drain is cut short [default: 20 for apalis, otherwise 120]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Node processes for `cron`
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub nodes: u32,
    /// Where SQLite's files go [default: beside this program, as /tmp is often in memory]
    #[arg(long)]
    pub directory: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Peers")]
    pub peers: Peers,
}

/// graphile-worker's defaults here are those of its own performance test, but for the processes.
#[derive(Args)]
pub struct Peers {
    /// graphile-worker's processes
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..))]
    pub graphile_processes: u32,
    /// Its `concurrentJobs` in each; the pool has one connection more
    #[arg(long, default_value_t = 24, value_parser = value_parser!(u32).range(1..))]
    pub graphile_concurrency: u32,
    /// Its `localQueue.size`; -1 turns that queue off
    #[arg(long, default_value_t = 500, allow_negative_numbers = true)]
    pub graphile_queue: i32,
    /// Its `completeJobBatchDelay` and `failJobBatchDelay`, in milliseconds
    #[arg(long, default_value_t = 0)]
    pub graphile_delay: u32,
    /// awa's `max_workers`
    #[arg(long, default_value_t = 1_024, value_parser = value_parser!(u32).range(1..))]
    pub awa_workers: u32,
    /// apalis's workers, which share a process
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..))]
    pub apalis_workers: u32,
    /// Its `batch_size`
    #[arg(long, default_value_t = 1_000, value_parser = value_parser!(u32).range(1..))]
    pub apalis_batch: u32,
}

/// A value as the command line spells it.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
