//! The parent's part in a case: it fills the database, starts the children and takes the figures.

mod distant;
mod drain;
mod fan_out;
mod idle;
mod limits;
mod pickup;
mod self_timed;
mod setup;
mod sleeping;
mod slots;
mod snapshot;
mod stream;
mod upgrade;

use anyhow::Result;
use bench_common::clock::{Micros, SECOND};

pub use self::limits::ROOM;
use self::slots::Plan;
use crate::case::{Case, Workload};
use crate::child::{Schedule, Task};
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::results::Report;

/// A prime number of milliseconds, so that the slots fall at every phase of the node's polling.
const LONE_PERIOD: Micros = 211_000;

pub async fn run(case: Case, database: &Database, options: &Options) -> Result<Report> {
    let plan = match case.workload {
        Workload::Enqueued | Workload::Drain | Workload::Backlog => {
            return drain::measure(case, None, database, &database.url, options).await;
        }
        Workload::Distant | Workload::DistantAdded => {
            return distant::measure(case, database, options).await;
        }
        Workload::Pickup => return pickup::measure(case, database, options).await,
        Workload::Snapshot => return snapshot::measure(case, database, options).await,
        Workload::Upgrade => return upgrade::measure(case, database).await,
        Workload::Held => return limits::held(case.size, database).await,
        Workload::Keyed => return limits::keyed(case.size, database).await,
        Workload::Rate => return limits::rate(case.size, database, options).await,
        Workload::Priority => return limits::priority(case.size, database).await,
        Workload::Sharing => return limits::sharing(case.size, database).await,
        Workload::Idle => return idle::measure(case, database, options).await,
        Workload::FanOut => return fan_out::measure(case.size, database, options).await,
        Workload::Sleeping => return sleeping::measure(case.size, database, options).await,
        Workload::Console => {
            let task = Task::Console { jobs: case.size, seconds: options.seconds.unwrap_or(10) };
            return self_timed::measure(task, database).await;
        }
        Workload::History => {
            let task = Task::History { runs: case.size, seconds: options.seconds.unwrap_or(10) };
            return self_timed::measure(task, database).await;
        }
        Workload::RetryAll => {
            return self_timed::measure(Task::RetryAll { runs: case.size }, database).await;
        }
        Workload::CancelAll => {
            return self_timed::measure(Task::CancelAll { runs: case.size }, database).await;
        }
        Workload::Logging => {
            return self_timed::measure(Task::Log { lines: case.size }, database).await;
        }
        Workload::Poll => {
            let task = Task::Poll { objects: case.size, seconds: options.seconds.unwrap_or(10) };
            return self_timed::measure(task, database).await;
        }
        Workload::Notify => {
            return self_timed::measure(Task::Notify { ids: case.size }, database).await;
        }
        Workload::Workflow => {
            let task = Task::Workflow { steps: case.size, seconds: options.seconds.unwrap_or(3) };
            return self_timed::measure(task, database).await;
        }
        Workload::Cron => Plan {
            jobs: case.size,
            schedule: Schedule::EverySecond,
            period: SECOND,
            slots: options.seconds.unwrap_or(10),
            nodes: options.nodes,
        },
        Workload::Lone => Plan {
            jobs: 1,
            schedule: Schedule::Rate(LONE_PERIOD),
            period: LONE_PERIOD,
            slots: case.size,
            nodes: 1,
        },
    };
    slots::measure(plan, case.engine, database, options).await
}

/// Lets `filler` add its jobs, and returns the seconds that took.
async fn fill(mut filler: Process, database: &Database) -> Result<f64> {
    let seconds = filler.hear().await?;
    filler.wait().await?;
    database.settle().await?;
    Ok(seconds)
}
