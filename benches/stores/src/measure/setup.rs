//! How each engine is filled, started and checked for a drain.

use anyhow::Result;
use serde_json::json;

use crate::case::{Case, Engine};
use crate::child::{Schedule, Task};
use crate::cli::Peers;
use crate::database::Database;
use crate::process::Process;

pub fn filler(Case { engine, size: jobs, waiting, .. }: Case, url: &str) -> Result<Process> {
    match engine {
        Engine::GraphileWorker => Process::graphile_worker(json!({ "fill": { "due": jobs } }), url),
        #[cfg(feature = "apalis")]
        Engine::Apalis => Process::own(Task::FillApalis { jobs }, url),
        _ => Process::own(Task::Fill { jobs, schedule: Schedule::Due, waiting }, url),
    }
}

pub fn workers(engine: Engine, peers: &Peers, url: &str) -> Result<Vec<Process>> {
    let task = match engine {
        Engine::GraphileWorker => {
            let settings = json!({
                "concurrency": peers.graphile_concurrency,
                "queue": peers.graphile_queue,
                "delay": peers.graphile_delay,
            });
            let spawn = |_| Process::graphile_worker(json!({ "drain": settings }), url);
            return (0..peers.graphile_processes).map(spawn).collect();
        }
        #[cfg(feature = "apalis")]
        Engine::Apalis => {
            Task::DrainApalis { workers: peers.apalis_workers, batch: peers.apalis_batch }
        }
        _ => Task::Drain { history: engine.keeps_history() },
    };
    Ok(vec![Process::own(task, url)?])
}

/// The seconds after which a drain is cut short, by default.
pub fn limit(engine: Engine) -> u32 {
    match engine {
        #[cfg(feature = "apalis")]
        Engine::Apalis => 20,
        _ => 120,
    }
}

pub struct Checks {
    /// Counts the jobs that were claimed and have no completion yet. It is polled, so it is cheap.
    pub unsettled: &'static str,
    /// Counts the jobs that are done. There is none for an engine that deletes them.
    finished: Option<&'static str>,
}

impl Checks {
    pub fn of(engine: Engine) -> Self {
        let (unsettled, finished) = match engine {
            Engine::GraphileWorker => ("SELECT count(*) FROM graphile_worker._private_jobs", None),
            #[cfg(feature = "apalis")]
            Engine::Apalis => (
                "SELECT count(*) FROM apalis.jobs WHERE status IN ('Queued', 'Running')",
                Some("SELECT count(*) FROM apalis.jobs WHERE status = 'Done'"),
            ),
            // The index of due jobs answers this, so those that wait for next month aren't read.
            _ => (
                "SELECT count(*) FROM scheduler_jobs \
                 WHERE namespace = 'default' AND route = 'job' \
                 AND wake_at < (SELECT max(expires_at) + 60000000 FROM scheduler_nodes)",
                Some("SELECT count(*) FROM scheduler_jobs WHERE phase = 'finished'"),
            ),
        };
        Self { unsettled, finished }
    }

    pub async fn done(&self, database: &Database, jobs: u64) -> Result<u64> {
        match self.finished {
            Some(query) => database.count(query).await,
            None => Ok(jobs - database.count(self.unsettled).await?),
        }
    }
}
