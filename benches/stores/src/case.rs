//! What can be measured.

use std::fmt;

use clap::ValueEnum;

use crate::child::Submission;
use crate::cli::name;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    /// 100,000 enqueued runs with ids, which are all due
    Enqueued,
    /// 100,000 added one-shots that are all due
    Drain,
    /// The same, among other jobs that wait for next month
    Backlog,
    /// 5,000 cron jobs, each due every second, on several nodes
    Cron,
    /// 200 starts of one job
    Lone,
    /// 1,000 runs that are enqueued one at a time, and start in another, idle process
    Pickup,
    /// With 10 ms added to each round trip: 2,000 enqueued runs of 10 ms, 8 at once; and one call
    Distant,
    /// The same, with added one-shots
    DistantAdded,
    /// 500 runs a second while another session holds an old snapshot. It runs only if named
    Snapshot,
    /// Runs of one key, while 1,000,000 of another are held back
    Held,
    /// 100,000 runs over 10,000 keys with a concurrency of 2, and as many with no limit
    Keyed,
    /// A rate of 1,000 a second, on three nodes
    Rate,
    /// Runs with a high priority, behind 1,000,000 others on a full node
    Priority,
    /// 60 runs of 5 s, on three idle nodes
    Sharing,
    /// Opening a store in format 1 that has 1,000,000 jobs and as many runs in its history
    Upgrade,
    /// The queries of a node whose 1,000 jobs wait for next month
    Idle,
    /// Pages of the console's list of 100,000 jobs
    Console,
    /// The console's pages, with 1,000,000 runs in the history
    History,
    /// One call that retries 100,000 failed runs, and the lateness of other jobs meanwhile
    RetryAll,
    /// The same for one that cancels 100,000 waiting runs
    CancelAll,
    /// A handler that logs 1,000,000 lines, with `RunLogs` and without
    Logging,
    /// Polls of a source with 10,000 and with 100,000 unchanged objects
    Poll,
    /// 1,000 notifications of a source, one at a time
    Notify,
    /// Workflows of 10, 100 and 1,000 steps that do nothing
    Workflow,
    /// Fan-outs of 1,000, 10,000 and 100,000 items that do nothing, beside as many enqueued runs
    FanOut,
    /// 1,000,000 workflows' runs that sleep for three days
    Sleeping,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Engine {
    /// This scheduler with no store
    Memory,
    /// This scheduler on PostgreSQL, with default settings
    Postgres,
    /// The same, with no run history
    PostgresNoHistory,
    /// This scheduler on SQLite, with default settings
    Sqlite,
    GraphileWorker,
    Awa,
    #[cfg(feature = "apalis")]
    Apalis,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub workload: Workload,
    pub size: u32,
    pub waiting: u32,
    pub engine: Engine,
}

impl Workload {
    pub fn engines(self) -> &'static [Engine] {
        match self {
            Self::Enqueued => &[
                Engine::Postgres,
                Engine::PostgresNoHistory,
                Engine::Sqlite,
                Engine::GraphileWorker,
                Engine::Awa,
            ],
            Self::Drain => &[
                Engine::Postgres,
                Engine::PostgresNoHistory,
                Engine::Sqlite,
                Engine::GraphileWorker,
                Engine::Awa,
                #[cfg(feature = "apalis")]
                Engine::Apalis,
            ],
            Self::Pickup | Self::Distant | Self::Snapshot => {
                &[Engine::Postgres, Engine::GraphileWorker, Engine::Awa]
            }
            Self::Backlog | Self::Lone | Self::Upgrade => &[Engine::Postgres, Engine::Sqlite],
            Self::Cron => &[Engine::Postgres, Engine::PostgresNoHistory],
            Self::Idle | Self::DistantAdded | Self::FanOut | Self::Sleeping => &[Engine::Postgres],
            Self::Held | Self::Keyed | Self::Rate | Self::Priority | Self::Sharing => {
                &[Engine::Postgres]
            }
            Self::Console => &[Engine::Memory, Engine::Postgres, Engine::Sqlite],
            Self::History => &[Engine::Postgres],
            Self::RetryAll | Self::CancelAll => &[Engine::Postgres, Engine::Sqlite],
            Self::Logging => &[Engine::Memory, Engine::Postgres, Engine::Sqlite],
            Self::Poll => &[Engine::Memory, Engine::Postgres],
            Self::Notify | Self::Workflow => &[Engine::Memory, Engine::Postgres, Engine::Sqlite],
        }
    }

    pub fn sizes(self) -> &'static [u32] {
        match self {
            Self::Enqueued | Self::Drain | Self::Backlog | Self::Keyed | Self::Console => {
                &[100_000]
            }
            Self::Cron => &[5_000],
            Self::Lone => &[200],
            Self::Pickup | Self::Rate | Self::Idle | Self::Notify => &[1_000],
            Self::Distant | Self::DistantAdded => &[2_000],
            Self::Snapshot => &[500],
            Self::Upgrade | Self::Held | Self::Priority | Self::Sleeping => &[1_000_000],
            Self::History | Self::Logging => &[1_000_000],
            Self::RetryAll | Self::CancelAll => &[100_000],
            Self::Sharing => &[60],
            Self::Poll => &[10_000, 100_000],
            Self::Workflow => &[10, 100, 1_000],
            Self::FanOut => &[1_000, 10_000, 100_000],
        }
    }

    pub fn submission(self) -> Submission {
        match self {
            Self::Enqueued | Self::Pickup | Self::Distant | Self::Snapshot => Submission::Enqueue,
            _ => Submission::Add,
        }
    }
}

impl Engine {
    pub fn keeps_history(self) -> bool {
        matches!(self, Self::Postgres | Self::Sqlite)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-w {} -e {} -n {}", name(self.workload), name(self.engine), self.size)?;
        if self.workload == Workload::Backlog {
            write!(f, " --waiting {}", self.waiting)?;
        }
        Ok(())
    }
}
