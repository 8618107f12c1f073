//! What someone on call looks at first.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{Error, JobFilter, JobState, Scheduler};
use serde::Serialize;

use crate::Console;
use crate::json::{HealthView, JobSummary, late};
use crate::problem::Answer;

/// How many jobs of each kind are shown.
const SHOWN: usize = 10;

#[derive(Serialize)]
pub(super) struct Overview {
    now: DateTime<Utc>,
    health: HealthView,
    jobs: usize,
    failing: Sample,
    late: Sample,
    running: Sample,
    paused: Sample,
    waiting: Sample,
    orphaned: Sample,
}

#[derive(Default, Serialize)]
struct Sample {
    count: usize,
    jobs: Vec<JobSummary>,
}

/// Most kinds have few jobs, and need no second pass to count them.
async fn sample(scheduler: &Scheduler, filter: JobFilter) -> Result<Sample, Error> {
    let (page, now) = (scheduler.jobs(filter.clone().limit(SHOWN)).await?, scheduler.now());
    let count = match page.next_page() {
        Some(_) => scheduler.count_jobs(filter).await?,
        None => page.jobs().len(),
    };
    Ok(Sample { count, jobs: page.jobs().iter().map(|job| JobSummary::new(job, now)).collect() })
}

/// One query at a time, so that a viewer takes one of the pool's connections.
pub(super) async fn overview(State(console): State<Console>) -> Answer<Overview> {
    let (scheduler, all) = (&console.scheduler, JobFilter::new);
    let (now, health) = (scheduler.now(), scheduler.health().await);
    health.store_error().cloned().map_or(Ok(()), Err)?;
    Ok(Json(Overview {
        now,
        health: (&health).into(),
        jobs: scheduler.count_jobs(all()).await?,
        failing: sample(scheduler, all().failing()).await?,
        late: sample(scheduler, late(all(), now)).await?,
        running: sample(scheduler, all().state(JobState::Running)).await?,
        paused: sample(scheduler, all().state(JobState::Paused)).await?,
        waiting: sample(scheduler, all().state(JobState::Waiting)).await?,
        orphaned: match health.orphaned_jobs() {
            0 => Sample::default(),
            _ => sample(scheduler, all().state(JobState::Orphaned)).await?,
        },
    }))
}
