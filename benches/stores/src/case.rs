//! What can be measured.

use std::fmt;

use clap::ValueEnum;

use crate::cli::name;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    /// 100,000 one-shots that are all due
    Drain,
    /// The same, among other jobs that wait for next month
    Backlog,
    /// 5,000 cron jobs, each due every second, on several nodes
    Cron,
    /// 200 starts of one job
    Lone,
    /// The queries of a node whose 1,000 jobs wait for next month
    Idle,
    /// Pages of the console's list of 100,000 jobs
    Console,
    /// Polls of a source with 10,000 and with 100,000 unchanged objects
    Poll,
    /// 1,000 notifications of a source, one at a time
    Notify,
    /// Workflows of 10, 100 and 1,000 steps that do nothing
    Workflow,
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
            Self::Drain => &[
                Engine::Postgres,
                Engine::PostgresNoHistory,
                Engine::Sqlite,
                Engine::GraphileWorker,
                #[cfg(feature = "apalis")]
                Engine::Apalis,
            ],
            Self::Backlog | Self::Lone => &[Engine::Postgres, Engine::Sqlite],
            Self::Cron => &[Engine::Postgres, Engine::PostgresNoHistory],
            Self::Idle => &[Engine::Postgres],
            Self::Console => &[Engine::Memory, Engine::Postgres, Engine::Sqlite],
            Self::Poll => &[Engine::Memory, Engine::Postgres],
            Self::Notify | Self::Workflow => &[Engine::Memory, Engine::Postgres, Engine::Sqlite],
        }
    }

    pub fn sizes(self) -> &'static [u32] {
        match self {
            Self::Drain | Self::Backlog | Self::Console => &[100_000],
            Self::Cron => &[5_000],
            Self::Lone => &[200],
            Self::Idle | Self::Notify => &[1_000],
            Self::Poll => &[10_000, 100_000],
            Self::Workflow => &[10, 100, 1_000],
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
