//! Limits on concurrency and rate, and priorities.

mod changing;
mod concurrency;
mod nodes;
mod priority;
mod rate;

use scheduler_runtime::{Limit, RunId, SchedulerBuilder, WaitsFor};

pub use crate::enqueue::support::*;

fn declare<const N: usize>(
    limits: [Limit; N],
) -> impl FnOnce(SchedulerBuilder) -> SchedulerBuilder {
    |builder| limits.into_iter().fold(handlers(builder), SchedulerBuilder::limit)
}

async fn limited<const N: usize>(limits: [Limit; N]) -> Rig {
    Rig::with(MIDNIGHT, declare(limits)).await
}

fn at_once(name: &str, runs: u32) -> Limit {
    Limit::new(name).concurrency(runs)
}

impl Rig {
    /// The name of each limit, with its runs that are going and waiting.
    async fn counts(&self) -> String {
        let limits = self.limits().await.unwrap().into_iter();
        Vec::from_iter(
            limits.map(|own| format!("{} {}+{}", own.name(), own.running(), own.waiting())),
        )
        .join(", ")
    }

    /// The limit and the key that a run waits for.
    async fn held_by(&self, run: RunId) -> String {
        let status = self.status_of(run).await;
        assert_eq!(status.waits_for(), Some(WaitsFor::Limit));
        Vec::from_iter(status.limit().into_iter().chain(status.limit_key())).join("/")
    }
}
