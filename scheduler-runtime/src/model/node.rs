//! The schedulers that share a store.

use chrono::{DateTime, Utc};
use scheduler_core::Zone;

use super::health::HealthProblem;

/// Drawn at random at each start, so that nodes can share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct NodeId(pub i64);

/// A scheduler that is using a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    pub(crate) id: NodeId,
    pub(crate) name: String,
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) last_seen_at: DateTime<Utc>,
    pub(crate) handlers: Vec<String>,
    pub(crate) zone: Option<Zone>,
    pub(crate) zone_rules: Option<String>,
    /// What kept failing there at its last heartbeat.
    pub(crate) problems: Vec<HealthProblem>,
}

impl NodeInfo {
    /// A number that no other node has, and that changes when the node restarts.
    pub fn id(&self) -> u64 {
        self.id.0.cast_unsigned()
    }

    /// What was given to `Store::node_name`, or else its host's name and its process's id.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When it started.
    pub fn started_at(&self) -> DateTime<Utc> {
        self.started_at
    }

    /// The time of its last heartbeat.
    pub fn last_seen_at(&self) -> DateTime<Utc> {
        self.last_seen_at
    }

    /// The names of its handlers, in order.
    pub fn handlers(&self) -> &[String] {
        &self.handlers
    }

    /// The zone that it gives to triggers that name none. A node of an earlier release doesn't say.
    pub fn zone(&self) -> Option<Zone> {
        self.zone
    }

    /// The [version of its time zone rules](Zone::rules_version). A node of an earlier release
    /// doesn't say.
    pub fn zone_rules(&self) -> Option<&str> {
        self.zone_rules.as_deref()
    }
}
