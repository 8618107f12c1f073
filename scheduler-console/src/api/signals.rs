//! Sending a workflow's run a signal.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::RunId;
use serde::Deserialize;
use serde_json::Value;

use super::{jobs, runs};
use crate::Console;
use crate::json::Signalled;
use crate::problem::{Answer, Body, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Signal {
    name: String,
    #[serde(default)]
    value: Value,
}

pub(super) async fn to_run(
    State(console): State<Console>,
    Query(runs::Which { id }): Query<runs::Which>,
    Body(Signal { name, value }): Body<Signal>,
) -> Answer<Signalled> {
    console.scheduler.signal(id, &name, value).await?;
    Ok(sent(None, id, &name))
}

pub(super) async fn to_job(
    State(console): State<Console>,
    Query(jobs::Which { id }): Query<jobs::Which>,
    Body(Signal { name, value }): Body<Signal>,
) -> Answer<Signalled> {
    let run = console.scheduler.signal_job(&id, &name, value).await?;
    Ok(sent(Some(&id), run, &name))
}

/// The log has no value, since that may be private.
fn sent(job: Option<&str>, run_id: RunId, signal: &str) -> Json<Signalled> {
    tracing::info!(job, run = %run_id, signal, "the console sent a signal");
    Json(Signalled { run_id })
}
