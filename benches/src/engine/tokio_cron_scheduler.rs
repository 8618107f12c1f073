//! tokio-cron-scheduler, with its in-memory store.
//!
//! At its best: channels with room for every job (the default of 200 loses most of a burst), plain
//! closures (an async job costs one more task a firing), and the start put off until all jobs are
//! added. Its 500 ms polling period can't be changed.
//!
//! It doesn't tell a job its slot. It takes the next slot from the time at which it polled, so the
//! harness takes it from the time at which the job last ran. That is never earlier, so under
//! overload the lateness is a lower bound.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use anyhow::{Context, Result};
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::clock::{self, SECOND};
use crate::plan::{EVERY_SECOND, Plan};
use crate::tally;

static NEXT_SLOTS: OnceLock<Vec<AtomicI64>> = OnceLock::new();

pub fn prepare(plan: &Plan) {
    // Not zero, so that the pages are resident from the start.
    NEXT_SLOTS.get_or_init(|| (0..plan.jobs).map(|_| AtomicI64::new(-1)).collect());
}

pub async fn register(plan: &Plan) -> Result<()> {
    let next_slots = NEXT_SLOTS.get().context("the slots aren't prepared")?;
    let scheduler = JobScheduler::new_with_channel_size(next_slots.len().max(200)).await?;
    for (body, next_slot) in plan.bodies().zip(next_slots) {
        next_slot.store(clock::second_after(clock::now()), Relaxed);
        let job = Job::new(EVERY_SECOND, move |_, _| {
            let coming = clock::second_after(clock::now());
            body.call(next_slot.swap(coming, Relaxed).min(coming - SECOND));
        })?;
        scheduler.add(job).await?;
        tally::note_parked();
    }
    Ok(scheduler.start().await?)
}
