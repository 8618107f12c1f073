//! A child process, which runs one engine. It prints lines of JSON, and a line on its input is the
//! parent's signal.
//!
//! - One that fills prints the seconds that adding took, and exits.
//! - One that drains prints `null`, starts on the signal, and then keeps printing how many more
//!   bodies have run.
//! - A node prints `null` once it has started. On the signal it stops, and prints its starts.
//! - One that takes its own figures prints `null` once it has its jobs. On the signal it measures,
//!   and prints them.

#[cfg(feature = "apalis")]
mod apalis;
mod console;
mod lateness;
mod scheduler;
mod sources;
mod workflow;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use bench_common::clock::Micros;
use serde::{Deserialize, Serialize};

/// An argument would show the password to other users.
pub const URL_VARIABLE: &str = "BENCH_STORE_URL";
/// The jobs that are added in one call.
pub const CHUNK: u32 = 10_000;
/// How often a child that drains reports.
pub const PROGRESS: Duration = Duration::from_millis(10);

static RUNS: AtomicU64 = AtomicU64::new(0);

#[derive(Serialize, Deserialize)]
pub enum Task {
    Fill {
        jobs: u32,
        schedule: Schedule,
        waiting: u32,
    },
    Drain {
        history: bool,
    },
    Node {
        history: bool,
    },
    Console {
        jobs: u32,
        seconds: u32,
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

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Schedule {
    Due,
    NextMonth,
    EverySecond,
    Rate(Micros),
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub job: u32,
    pub slot: Micros,
    pub lateness: Micros,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    id: u32,
}

pub async fn run(task: Task) -> Result<()> {
    let url = std::env::var(URL_VARIABLE)?;
    match task {
        Task::Fill { jobs, schedule, waiting } => {
            say(scheduler::fill(&url, jobs, schedule, waiting).await?.as_secs_f64())
        }
        Task::Drain { history } => drain(scheduler::drain(&url, history)).await,
        Task::Node { history } => scheduler::node(&url, history).await,
        Task::Console { jobs, seconds } => console::serve(&url, jobs, seconds).await,
        Task::Poll { objects, seconds } => sources::poll(&url, objects, seconds).await,
        Task::Notify { ids } => sources::notify(&url, ids).await,
        Task::Workflow { steps, seconds } => workflow::run(&url, steps, seconds).await,
        #[cfg(feature = "apalis")]
        Task::FillApalis { jobs } => say(apalis::fill(&url, jobs).await?.as_secs_f64()),
        #[cfg(feature = "apalis")]
        Task::DrainApalis { workers, batch } => drain(apalis::drain(&url, workers, batch)).await,
    }
}

async fn drain(work: impl Future<Output = Result<()>>) -> Result<()> {
    say(())?;
    signal().await?;
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(PROGRESS);
            if let runs @ 1.. = RUNS.swap(0, Relaxed) {
                println!("{runs}");
            }
        }
    });
    tokio::select! {
        end = work => end,
        // The input closes if the parent dies.
        end = signal() => end,
    }
}

fn note_run() {
    RUNS.fetch_add(1, Relaxed);
}

fn say(value: impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(&value)?);
    Ok(())
}

/// On a thread of its own, since the runtime would wait for a blocking task before an exit.
async fn signal() -> Result<()> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(std::io::stdin().read_line(&mut String::new())));
    receiver.await??;
    Ok(())
}

fn chunks(jobs: u32) -> impl Iterator<Item = std::ops::Range<u32>> {
    (0..jobs).step_by(CHUNK as usize).map(move |first| first..jobs.min(first + CHUNK))
}
