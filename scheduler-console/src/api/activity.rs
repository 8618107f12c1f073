//! How many runs have ended, and how many of them in an error, over time.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::RunFilter;
use scheduler_runtime::chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::Console;
use crate::problem::{Answer, Problem, Query};

const MOST_BUCKETS: u16 = 100;
const WIDEST_SECONDS: u32 = 86_400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Span {
    buckets: Option<u16>,
    seconds: Option<u32>,
}

#[derive(Serialize)]
pub(super) struct Activity {
    now: DateTime<Utc>,
    has_store: bool,
    buckets: Vec<Bucket>,
}

#[derive(Serialize)]
struct Bucket {
    from: DateTime<Utc>,
    to: DateTime<Utc>,
    runs: usize,
    errors: usize,
}

/// One query at a time, so that a viewer takes one of the pool's connections.
pub(super) async fn activity(
    State(console): State<Console>,
    Query(span): Query<Span>,
) -> Answer<Activity> {
    let (count, seconds) = (span.buckets.unwrap_or(24), span.seconds.unwrap_or(3600));
    if !(1..=MOST_BUCKETS).contains(&count) || !(1..=WIDEST_SECONDS).contains(&seconds) {
        return Err(Problem::invalid(format!(
            "`buckets` is from 1 to {MOST_BUCKETS}, and `seconds` from 1 to {WIDEST_SECONDS}"
        )));
    }
    let (scheduler, width) = (&console.scheduler, TimeDelta::seconds(seconds.into()));
    let now = scheduler.now();
    // Aligned, so that a bucket's counts don't shift from one request to the next.
    let latest = now.duration_trunc(width).unwrap_or(now);
    let mut buckets = Vec::new();
    for age in (0..count).rev() {
        let from = latest - width * age.into();
        let to = from + width;
        let filter = RunFilter::new().since(from).until(to);
        let runs = scheduler.count_runs(filter.clone()).await?;
        let errors = match runs {
            0 => 0,
            // More may have ended between the two counts.
            _ => scheduler.count_runs(filter.errors_only()).await?.min(runs),
        };
        buckets.push(Bucket { from, to, runs, errors });
    }
    Ok(Json(Activity { now, has_store: scheduler.has_store(), buckets }))
}
