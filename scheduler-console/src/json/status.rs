use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{
    Error, ErrorKind, Health, HealthProblem, HealthProblemKind, NodeInfo, Zone,
};
use serde::Serialize;

use super::millis;

#[derive(Debug, Serialize)]
pub struct ErrorView {
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct HealthView {
    pub healthy: bool,
    pub problems: Vec<ProblemView>,
    pub warnings: Vec<ProblemView>,
    pub reachable: bool,
    pub error: Option<String>,
    pub lag_ms: f64,
    pub unreadable_jobs: usize,
    pub orphaned_jobs: usize,
    pub overdue_jobs: usize,
    pub live_nodes: Option<usize>,
    pub zone_rules: String,
}

#[derive(Debug, Serialize)]
pub struct ProblemView {
    pub kind: HealthProblemKind,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct NodeView {
    pub id: u64,
    pub name: String,
    pub started_at: DateTime<Utc>,
    pub last_seen_at: DateTime<Utc>,
    pub handlers: Vec<String>,
    pub zone: Option<Zone>,
    pub zone_rules: Option<String>,
}

impl From<&Error> for ErrorView {
    fn from(error: &Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => "invalid",
            ErrorKind::NotFound => "not_found",
            ErrorKind::AlreadyExists => "already_exists",
            ErrorKind::Conflict => "conflict",
            ErrorKind::LineFull => "line_full",
            ErrorKind::Stopped => "stopped",
            _ => "unavailable",
        };
        Self { kind, message: error.to_string() }
    }
}

impl From<&Health> for HealthView {
    fn from(health: &Health) -> Self {
        let views = |problems: Vec<HealthProblem>| {
            let view =
                |own: HealthProblem| ProblemView { kind: own.kind(), reason: own.to_string() };
            problems.into_iter().map(view).collect()
        };
        Self {
            healthy: health.is_healthy(),
            problems: views(health.problems()),
            warnings: views(health.warnings()),
            reachable: health.is_reachable(),
            error: health.store_error().map(ToString::to_string),
            lag_ms: millis(health.lag()),
            unreadable_jobs: health.unreadable_jobs(),
            orphaned_jobs: health.orphaned_jobs(),
            overdue_jobs: health.overdue_jobs(),
            live_nodes: health.live_nodes(),
            zone_rules: health.zone_rules().into(),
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
            zone: node.zone(),
            zone_rules: node.zone_rules().map(Into::into),
        }
    }
}
