//! Pausing and resuming one of a job's triggers.

use axum::extract::State;
use serde::Deserialize;

use super::jobs::detail;
use super::versions::Tagged;
use crate::Console;
use crate::problem::{Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    id: String,
    trigger: String,
}

pub(super) async fn pause(
    State(console): State<Console>,
    Query(Which { id, trigger }): Query<Which>,
) -> Result<Tagged, Problem> {
    console.scheduler.pause_trigger(&id, &trigger).await?;
    tracing::info!(job = id, trigger, "the console paused a trigger");
    detail(&console, &id).await
}

pub(super) async fn resume(
    State(console): State<Console>,
    Query(Which { id, trigger }): Query<Which>,
) -> Result<Tagged, Problem> {
    console.scheduler.resume_trigger(&id, &trigger).await?;
    tracing::info!(job = id, trigger, "the console resumed a trigger");
    detail(&console, &id).await
}
