//! The engines. Each registers a plan's jobs, and notes every job once it is parked.

mod apalis_cron;
mod floor;
mod hand_loop;
pub mod scheduler;
mod tokio_cron_scheduler;

use anyhow::{Result, bail};
use clap::ValueEnum;
use scheduler_runtime::Scheduler;

use crate::plan::Plan;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Engine {
    /// This scheduler
    Scheduler,
    /// A hand-written loop, one Tokio task per job
    Loop,
    /// The tokio-cron-scheduler crate
    TokioCronScheduler,
    /// The apalis-cron crate
    ApalisCron,
    /// Two threads calling the jobs, with no scheduler
    Floor,
    /// The cron crate, for the next firing only
    Cron,
    /// The croner crate, for the next firing only
    Croner,
}

impl Engine {
    /// Allocates the harness's own per-job data, so that it isn't charged to the engine.
    pub fn prepare(self, plan: &Plan) {
        if self == Self::TokioCronScheduler {
            tokio_cron_scheduler::prepare(plan);
        }
    }

    /// Leaves the jobs running for the life of the process. Only this scheduler has a handle.
    pub async fn register(self, plan: &Plan) -> Result<Option<Scheduler>> {
        match self {
            Self::Scheduler => return scheduler::register(plan).await.map(Some),
            Self::Loop => hand_loop::register(plan)?,
            Self::TokioCronScheduler => tokio_cron_scheduler::register(plan).await?,
            Self::ApalisCron => apalis_cron::register(plan)?,
            Self::Floor => floor::register(plan),
            Self::Cron | Self::Croner => bail!("this engine runs no jobs"),
        }
        Ok(None)
    }
}
