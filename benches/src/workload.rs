//! The workloads, and the engines and sizes that each runs with.

use clap::ValueEnum;

use crate::engine::Engine;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    /// Cron jobs all due each second, with bodies that finish at once
    Burst,
    /// The burst, with bodies that suspend once
    Suspend,
    /// The burst, with 10,000 different expressions in 20 zones
    Varied,
    /// The burst, with data, a timeout and retries on each job
    Settings,
    /// Fixed-rate jobs spread over the second
    Rate,
    /// The burst, with one job that blocks its thread for 200 ms
    Blocking,
    /// Lateness of an unrelated 1 ms Tokio interval during the burst
    Host,
    /// Parked cron jobs that clone one expression
    ParkedCloned,
    /// Parked cron jobs that each parse their own expression
    ParkedParsed,
    /// Parked fixed-rate jobs
    ParkedRate,
    /// Adding, removing and pausing among parked jobs
    Manage,
    /// CPU use while no job is due
    Idle,
    /// The next firing of typical expressions, in UTC
    NextUtc,
    /// The next firing of typical expressions, in America/New_York
    NextZone,
}

impl Workload {
    pub fn engines(self) -> &'static [Engine] {
        use Engine::*;
        match self {
            Self::Burst => &[Scheduler, Loop, TokioCronScheduler, ApalisCron, Floor],
            Self::NextUtc | Self::NextZone => &[Scheduler, Cron, Croner],
            _ => &[Scheduler, Loop],
        }
    }

    pub fn sizes(self) -> &'static [u32] {
        match self {
            Self::Burst => &[1_000, 10_000, 100_000, 1_000_000],
            Self::Blocking => &[10_000],
            Self::Manage => &[10_000, 100_000, 1_000_000],
            _ => &[100_000],
        }
    }

    /// Whether it registers jobs, so that its size means something.
    pub fn has_jobs(self) -> bool {
        !matches!(self, Self::NextUtc | Self::NextZone)
    }

    pub fn title(self) -> String {
        let value = self.to_possible_value().expect("no value is hidden");
        format!("{} (`{}`)", value.get_help().expect("each is documented"), value.get_name())
    }
}
