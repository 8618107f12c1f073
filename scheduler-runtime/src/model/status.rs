//! How far a run that has started has got.

use chrono::{DateTime, Utc};
use smol_str::SmolStr;

use super::node::NodeId;
use super::outcome::Outcome;
use super::run::RunInfo;

/// A run that hasn't ended, as it stood when it was looked up.
#[derive(Clone, Debug)]
pub struct RunStatus {
    pub(crate) info: RunInfo,
    pub(crate) state: RunState,
    pub(crate) attempt: u32,
    pub(crate) started_at: Option<DateTime<Utc>>,
    pub(crate) node: Option<SmolStr>,
    /// The node that has its lease.
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    pub(crate) holder: Option<NodeId>,
    pub(crate) failed_attempt: Option<Outcome>,
    pub(crate) next_attempt_at: Option<DateTime<Utc>>,
    pub(crate) is_cancelling: bool,
}

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunState {
    /// An attempt is under way.
    Running,
    /// It waits for another attempt, after one that failed or was cut off.
    Retrying,
    /// Its node has not been heard from within its lease. It waits for a node to
    /// [recover](crate::Recovery) it.
    NodeLost,
}

impl RunStatus {
    /// Which run it is.
    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// What it is doing.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// The attempt that is under way or, while it is [retrying](RunState::Retrying), the one that
    /// comes next. The first is 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When its first attempt started. In memory this may be `None` until the handler first awaits.
    pub fn started_at(&self) -> Option<DateTime<Utc>> {
        self.started_at
    }

    /// With a store, the name of the node that has it or, while it is retrying, that had it last.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    /// The error of its latest attempt to fail, panic or time out.
    pub fn last_error(&self) -> Option<&str> {
        self.failed_attempt.as_ref()?.error()
    }

    /// When its next attempt is due, while it is retrying. A pause, a lack of room or a lack of
    /// nodes holds the attempt back beyond that time.
    pub fn next_attempt_at(&self) -> Option<DateTime<Utc>> {
        self.next_attempt_at
    }

    /// Whether it has been [asked to stop](crate::Scheduler::cancel).
    pub fn is_cancelling(&self) -> bool {
        self.is_cancelling
    }
}
