//! The schedulers that share a store.

use chrono::{DateTime, Utc};

/// Drawn at random at each start, so that nodes can share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct NodeId(pub i64);

/// A scheduler that is using a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) last_seen_at: DateTime<Utc>,
    pub(crate) handlers: Vec<String>,
}

impl NodeInfo {
    /// A number that no other node has, and that changes when the node restarts.
    pub fn id(&self) -> u64 {
        self.id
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
}
