//! How far a run has got.

use chrono::{DateTime, Utc};
use scheduler_core::internal::{LimitKey, Micros, to_instant};
use smol_str::SmolStr;

use super::node::NodeId;
use super::outcome::Outcome;
use super::run::RunInfo;

/// A run that hasn't ended, as it stood when it was looked up.
#[derive(Clone, Debug)]
pub struct RunStatus {
    pub(crate) info: RunInfo,
    pub(crate) handler: Option<SmolStr>,
    pub(crate) group: Option<SmolStr>,
    pub(crate) state: RunState,
    pub(crate) waits_for: Option<WaitsFor>,
    pub(crate) limit: Option<LimitKey>,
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
    /// It hasn't started, or is a step that only [waits](RunStatus::waits_for).
    Waiting,
    /// Its handler has [put it off](crate::JobContext::snooze), and it waits to run again.
    Snoozed,
}

/// What keeps a run from its next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitsFor {
    /// The time given by [`RunStatus::next_attempt_at`].
    Time,
    /// The end of another run of its job, under the job's [`Overlap`](crate::Overlap) policy.
    Job,
    /// The end of a pause of its job, its group or the scheduler.
    Resume,
    /// A node that has its handler, and room for another run.
    Capacity,
    /// Room under the limit given by [`RunStatus::limit`].
    Limit,
    /// A [signal](crate::Step::signal). Its timeout, if it has one, is [`RunStatus::next_attempt_at`].
    Signal,
    /// The runs that it has started as a step: its items, its copies or a nested job's run.
    Children,
}

impl RunStatus {
    /// A run that hasn't started, and is due at `due`.
    pub(crate) fn waiting(info: RunInfo, due: Micros) -> Self {
        Self {
            info,
            handler: None,
            group: None,
            state: RunState::Waiting,
            waits_for: None,
            limit: None,
            attempt: 1,
            started_at: None,
            node: None,
            holder: None,
            failed_attempt: None,
            next_attempt_at: Some(to_instant(due)),
            is_cancelling: false,
        }
    }

    /// A step that has no attempts of its own, and whose wait ends `until` at the latest.
    pub(crate) fn of_wait(info: RunInfo, waits_for: WaitsFor, until: Option<Micros>) -> Self {
        let next_attempt_at = until.filter(|_| waits_for != WaitsFor::Children).map(to_instant);
        Self { waits_for: Some(waits_for), next_attempt_at, ..Self::waiting(info, 0) }
    }

    /// Adds its handler, and what it waits for. `hold` is what would stop it even if it were due.
    pub(crate) fn with(
        self,
        handler: Option<SmolStr>,
        hold: Option<WaitsFor>,
        now: Micros,
    ) -> Self {
        let waits_for = self.next_attempt_at.map(|at| match hold {
            Some(hold) => hold,
            None if at.timestamp_micros() > now => WaitsFor::Time,
            None => WaitsFor::Capacity,
        });
        Self { handler, waits_for, ..self }
    }

    pub(crate) fn in_group(self, group: Option<&SmolStr>) -> Self {
        Self { group: group.filter(|_| !self.info.is_step()).cloned(), ..self }
    }

    /// If it waits only for room, asks `find` which of its limits has none.
    pub(crate) fn find_limit(&mut self, find: impl FnOnce() -> Option<LimitKey>) {
        self.limit = (self.waits_for == Some(WaitsFor::Capacity)).then(find).flatten();
        if self.limit.is_some() {
            self.waits_for = Some(WaitsFor::Limit);
        }
    }

    /// Which run it is.
    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// The name of its handler, unless that is a closure or a workflow.
    pub fn handler(&self) -> Option<&str> {
        self.handler.as_deref()
    }

    /// What it waits for, while it is [waiting](RunState::Waiting),
    /// [retrying](RunState::Retrying) or [snoozed](RunState::Snoozed).
    pub fn waits_for(&self) -> Option<WaitsFor> {
        self.waits_for
    }

    /// The name of the limit that it [waits for](WaitsFor::Limit).
    pub fn limit(&self) -> Option<&str> {
        Some(&self.limit.as_ref()?.limit)
    }

    /// Its key under that limit, if it has one.
    pub fn limit_key(&self) -> Option<&str> {
        self.limit.as_ref()?.key.as_deref()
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

    /// When its next attempt is due, while it is waiting or retrying. A pause, a lack of room or a
    /// lack of nodes holds the attempt back beyond that time.
    pub fn next_attempt_at(&self) -> Option<DateTime<Utc>> {
        self.next_attempt_at
    }

    /// Whether it has been [asked to stop](crate::Scheduler::cancel).
    pub fn is_cancelling(&self) -> bool {
        self.is_cancelling
    }
}
