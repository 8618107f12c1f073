//! Listing and changing limits.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::Limit;

use crate::Console;
use crate::json::LimitList;
use crate::problem::{Answer, Body};

pub(super) async fn list(State(console): State<Console>) -> Answer<LimitList> {
    Ok(Json(LimitList::load(&console.scheduler).await?))
}

pub(super) async fn put(State(console): State<Console>, Body(limit): Body<Limit>) -> Answer<Limit> {
    console.scheduler.set_limit(limit.clone()).await?;
    tracing::info!(limit = limit.name(), "the console changed a limit");
    Ok(Json(limit))
}
