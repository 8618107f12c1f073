//! The scheduler as a whole.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use scheduler_runtime::Zone;
use scheduler_runtime::chrono::{DateTime, Utc};
use serde::Serialize;
use tokio::time::timeout;

use crate::Console;
use crate::default_zone::STORE_PATIENCE;
use crate::json::{HealthView, NodeView};
use crate::problem::Answer;

#[derive(Serialize)]
pub(super) struct Info {
    version: &'static str,
    now: DateTime<Utc>,
    zone: Zone,
    read_only: bool,
    handlers: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Nodes {
    has_store: bool,
    nodes: Vec<NodeView>,
}

/// It answers while the store is down, so that the page can open and say so.
pub(super) async fn info(State(console): State<Console>) -> Json<Info> {
    let scheduler = &console.scheduler;
    let handlers = timeout(STORE_PATIENCE, scheduler.handlers());
    let (handlers, zone) = tokio::join!(handlers, console.default_zone_or_last());
    Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        handlers: handlers.ok().and_then(Result::ok).unwrap_or_default(),
        now: scheduler.now(),
        zone,
        read_only: console.is_read_only,
    })
}

pub(super) async fn health(State(console): State<Console>) -> (StatusCode, Json<HealthView>) {
    let health = console.scheduler.health().await;
    let status =
        if health.is_reachable() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json((&health).into()))
}

pub(super) async fn nodes(State(console): State<Console>) -> Answer<Nodes> {
    let nodes = console.scheduler.nodes().await?;
    Ok(Json(Nodes {
        has_store: console.scheduler.has_store(),
        nodes: nodes.iter().map(Into::into).collect(),
    }))
}
