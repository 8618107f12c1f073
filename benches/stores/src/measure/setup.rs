//! How each engine is started, and checked after a drain.

use anyhow::Result;
use bench_protocol::{Role, Slow};

use crate::case::{Case, Engine, Workload};
use crate::child::{Schedule, Submission, Task};
use crate::cli::Peers;
use crate::database::Database;
use crate::process::Process;

pub fn child(case: Case, role: Role, peers: &Peers, url: &str) -> Result<Process> {
    let task = match (case.engine, role) {
        (Engine::GraphileWorker, _) => return Process::graphile_worker(role, peers, url),
        (Engine::Awa, _) => return Process::awa(role, peers, url),
        #[cfg(feature = "apalis")]
        (Engine::Apalis, Role::Fill { jobs }) => Task::FillApalis { jobs },
        #[cfg(feature = "apalis")]
        (Engine::Apalis, Role::Drain { slow: None }) => {
            Task::DrainApalis { workers: peers.apalis_workers, batch: peers.apalis_batch }
        }
        #[cfg(feature = "apalis")]
        (Engine::Apalis, _) => anyhow::bail!("apalis is only set up for `drain`"),
        (_, Role::Fill { jobs }) if case.workload == Workload::Backlog => {
            Task::Fill { jobs, schedule: Schedule::Due, waiting: case.waiting }
        }
        (engine, _) => Task::Play {
            role,
            submission: case.workload.submission(),
            history: engine.keeps_history(),
        },
    };
    Process::own(task, url)
}

pub fn workers(case: Case, slow: Option<Slow>, peers: &Peers, url: &str) -> Result<Vec<Process>> {
    // Node.js needs a process for each core, but a bound holds for only one.
    let is_spread = case.engine == Engine::GraphileWorker && slow.is_none();
    let processes = if is_spread { peers.graphile_processes } else { 1 };
    (0..processes).map(|_| child(case, Role::Drain { slow }, peers, url)).collect()
}

/// The seconds after which a drain is cut short, by default.
pub fn limit(engine: Engine) -> u32 {
    match engine {
        #[cfg(feature = "apalis")]
        Engine::Apalis => 20,
        _ => 120,
    }
}

/// Queries that count an engine's jobs.
pub enum Checks {
    /// Those that are left, for an engine that deletes the others.
    Left(&'static str),
    /// Those that are done, for an engine that keeps such a count.
    Done(&'static str),
    /// `done` reads every job, so it is `unsettled` that is polled: those that have no completion.
    Kept { unsettled: &'static str, done: &'static str },
}

impl Checks {
    pub fn of(case: Case) -> Self {
        match case.engine {
            Engine::GraphileWorker => {
                Self::Left("SELECT count(*) FROM graphile_worker._private_jobs")
            }
            // awa drops the rows of completed jobs a partition at a time, and adds them to a total.
            Engine::Awa => Self::Done(
                "SELECT CAST(COALESCE(sum(jobs), 0) AS bigint) FROM ( \
                 SELECT completed_count AS jobs FROM awa.receipt_completion_batches \
                 UNION ALL SELECT count(*) FROM awa.done_entries WHERE state = 'completed' \
                 UNION ALL SELECT pruned_completed_count FROM awa.queue_terminal_rollups) AS counts",
            ),
            #[cfg(feature = "apalis")]
            Engine::Apalis => Self::Kept {
                unsettled: "SELECT count(*) FROM apalis.jobs WHERE status IN ('Queued', 'Running')",
                done: "SELECT count(*) FROM apalis.jobs WHERE status = 'Done'",
            },
            _ if case.workload.submission() == Submission::Enqueue => {
                Self::Left("SELECT count(*) FROM scheduler_queue")
            }
            _ => Self::Kept {
                // The index of due jobs answers this, so those that wait for next month aren't read.
                unsettled: "SELECT count(*) + (SELECT count(*) FROM scheduler_queue) \
                            FROM scheduler_jobs WHERE namespace = 'default' AND route = 'job' \
                            AND wake_at < (SELECT max(expires_at) + 60000000 FROM scheduler_nodes)",
                done: "SELECT count(*) FROM scheduler_jobs WHERE phase = 'finished'",
            },
        }
    }

    /// Whether every completion is in the database, given that every body has run.
    pub async fn is_settled(&self, database: &Database, jobs: u64) -> Result<bool> {
        match self {
            Self::Kept { unsettled, .. } => Ok(database.count(unsettled).await? == 0),
            _ => Ok(self.done(database, jobs).await? >= jobs),
        }
    }

    pub async fn done(&self, database: &Database, jobs: u64) -> Result<u64> {
        match self {
            Self::Left(left) => Ok(jobs - database.count(left).await?),
            Self::Done(done) | Self::Kept { done, .. } => database.count(done).await,
        }
    }
}
