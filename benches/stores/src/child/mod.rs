//! A child process, which runs one engine. Besides the roles of [`bench_protocol`], it can take its
//! own figures: it prints `null` once it has its jobs, and on the signal it measures and prints them.

#[cfg(feature = "apalis")]
mod apalis;
mod bulk;
mod console;
mod fan_out;
mod history;
mod lateness;
mod logging;
mod scheduler;
mod sources;
mod workflow;

use anyhow::Result;
use bench_common::clock::Micros;
use bench_protocol::{Role, URL_VARIABLE};
use serde::{Deserialize, Serialize};

pub use self::fan_out::run_fan_out;
pub use self::scheduler::HANDLER;

#[derive(Serialize, Deserialize)]
pub enum Task {
    Play {
        role: Role,
        submission: Submission,
        history: bool,
    },
    /// As [`Role::Fill`], for jobs with any trigger.
    Fill {
        jobs: u32,
        schedule: Schedule,
        waiting: u32,
    },
    /// As [`Role::Record`], for such jobs.
    Node {
        history: bool,
    },
    /// Opens the store, prints the seconds that took, and exits on the signal.
    Open,
    Console {
        jobs: u32,
        seconds: u32,
    },
    History {
        runs: u32,
        seconds: u32,
    },
    RetryAll {
        runs: u32,
    },
    CancelAll {
        runs: u32,
    },
    Log {
        lines: u32,
    },
    Poll {
        objects: u32,
        seconds: u32,
    },
    Notify {
        ids: u32,
    },
    Workflow {
        steps: u32,
        seconds: u32,
    },
    TimeItems {
        items: u32,
        seconds: u32,
    },
    TimeRuns {
        runs: u32,
        seconds: u32,
    },
    CountItems,
    #[cfg(feature = "apalis")]
    FillApalis {
        jobs: u32,
    },
    #[cfg(feature = "apalis")]
    DrainApalis {
        workers: u32,
        batch: u32,
    },
}

/// The scheduler's two ways to ask for work that is done once.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Submission {
    Add,
    Enqueue,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Schedule {
    Due,
    NextMonth,
    EverySecond,
    Rate(Micros),
}

pub async fn run(task: Task) -> Result<()> {
    let url = std::env::var(URL_VARIABLE)?;
    match task {
        Task::Play { role, submission, history } => {
            scheduler::play(&url, role, submission, history).await
        }
        Task::Fill { jobs, schedule, waiting } => {
            scheduler::fill(&url, Submission::Add, jobs, schedule, waiting).await
        }
        Task::Node { history } => scheduler::node(&url, history).await,
        Task::Open => scheduler::open(&url).await,
        Task::Console { jobs, seconds } => console::serve(&url, jobs, seconds).await,
        Task::History { runs, seconds } => history::serve(&url, runs, seconds).await,
        Task::RetryAll { runs } => bulk::retry_all(&url, runs).await,
        Task::CancelAll { runs } => bulk::cancel_all(&url, runs).await,
        Task::Log { lines } => logging::run(&url, lines).await,
        Task::Poll { objects, seconds } => sources::poll(&url, objects, seconds).await,
        Task::Notify { ids } => sources::notify(&url, ids).await,
        Task::Workflow { steps, seconds } => workflow::run(&url, steps, seconds).await,
        Task::TimeItems { items, seconds } => fan_out::time_items(&url, items, seconds).await,
        Task::TimeRuns { runs, seconds } => fan_out::time_runs(&url, runs, seconds).await,
        Task::CountItems => fan_out::count_items(&url).await,
        #[cfg(feature = "apalis")]
        Task::FillApalis { jobs } => apalis::fill(&url, jobs).await,
        #[cfg(feature = "apalis")]
        Task::DrainApalis { workers, batch } => {
            bench_protocol::roles::drain(apalis::drain(&url, workers, batch)).await
        }
    }
}
