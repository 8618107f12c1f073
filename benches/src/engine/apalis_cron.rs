//! apalis-cron, in which a schedule is a worker's backend, so that each job is a worker.
//!
//! At its best: no middleware and no monitor, each worker on a Tokio task of its own so that all
//! cores are used, and one parsed expression for all. A worker ends with an error if its next tick
//! passes before it has set its timer, so it is restarted.

use std::sync::Arc;

use anyhow::Result;
use apalis::prelude::WorkerBuilder;
use apalis_cron::{CronScheduler, Schedule, Tick};
use chrono::Utc;

use crate::clock::{Micros, SECOND};
use crate::plan::{self, EVERY_SECOND, Plan};
use crate::tally;

/// Answers as the crate's own implementation for `cron::Schedule` does.
struct Shared {
    schedule: Arc<cron::Schedule>,
    is_first: bool,
}

impl Schedule<Utc> for Shared {
    fn next_tick(&mut self, zone: &Utc) -> Option<Tick> {
        let next = self.schedule.upcoming(*zone).next()?;
        // A worker sets its timer straight after asking.
        if std::mem::take(&mut self.is_first) {
            tally::note_parked();
        }
        Some(Tick::new(next.timestamp() as u64))
    }
}

pub fn register(plan: &Plan) -> Result<()> {
    let schedule = Arc::new(EVERY_SECOND.parse::<cron::Schedule>()?);
    for body in plan.bodies() {
        let schedule = schedule.clone();
        let run_worker = move |is_first| {
            WorkerBuilder::new(plan::id(body.index))
                .backend(CronScheduler::new(Shared { schedule: schedule.clone(), is_first }))
                .build(move |tick: Tick| body.run(tick.get_timestamp() as Micros * SECOND))
                .run()
        };
        tokio::spawn(async move {
            let mut is_first = true;
            while run_worker(std::mem::take(&mut is_first)).await.is_err() {}
        });
    }
    Ok(())
}
