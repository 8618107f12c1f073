use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{Error, ErrorKind, Health, NodeInfo};
use serde::Serialize;

use super::millis;

#[derive(Debug, Serialize)]
pub struct ErrorView {
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct HealthView {
    pub reachable: bool,
    pub error: Option<String>,
    pub lag_ms: f64,
    pub unreadable_jobs: usize,
}

#[derive(Debug, Serialize)]
pub struct NodeView {
    pub id: u64,
    pub name: String,
    pub started_at: DateTime<Utc>,
    pub last_seen_at: DateTime<Utc>,
    pub handlers: Vec<String>,
}

impl From<&Error> for ErrorView {
    fn from(error: &Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => "invalid",
            ErrorKind::NotFound => "not_found",
            ErrorKind::AlreadyExists => "already_exists",
            ErrorKind::LineFull => "line_full",
            ErrorKind::Stopped => "stopped",
            _ => "unavailable",
        };
        Self { kind, message: error.to_string() }
    }
}

impl From<&Health> for HealthView {
    fn from(health: &Health) -> Self {
        Self {
            reachable: health.is_reachable(),
            error: health.store_error().map(ToString::to_string),
            lag_ms: millis(health.lag()),
            unreadable_jobs: health.unreadable_jobs(),
        }
    }
}

impl From<&NodeInfo> for NodeView {
    fn from(node: &NodeInfo) -> Self {
        Self {
            id: node.id(),
            name: node.name().into(),
            started_at: node.started_at(),
            last_seen_at: node.last_seen_at(),
            handlers: node.handlers().to_vec(),
        }
    }
}
