//! The policies for due slots and failed attempts. Every backend decides through these functions.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use smol_str::SmolStr;

use crate::error::ParseError;
use crate::limit::LimitKeys;
use crate::text::{is_disabled, parse_keyword};
use crate::time::{Micros, to_duration, to_micros};
use crate::trigger::{check_period, check_span};

/// What happens when a recurring slot comes due while a run of the same job is active.
///
/// One-shots, catch-up slots and manual runs always wait their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overlap {
    /// The slot is reported as skipped. The default for cron.
    Skip,
    /// The latest slot waits, and starts right after the run. The default for other triggers.
    Queue,
    /// Both run, up to the job's `max_concurrent`; past that the slot is skipped.
    Allow,
    /// The run is cancelled, and the slot starts once it has ended.
    Replace,
    /// Every slot waits its turn, while fewer than the job's `max_queued` runs do; past that it is skipped.
    QueueAll,
}

/// What happens to slots that passed during a stall, a suspend or a step of the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Misfire {
    /// They collapse into one run, for the latest slot.
    #[default]
    RunOnce,
    /// The same, but only if that slot is within the job's `misfire_grace`.
    Skip,
    /// They run in order: the latest `max_catch_up` of them at most.
    CatchUp,
}

/// Where a job lives when the scheduler has a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// It is stored, and each slot runs on one of the nodes that share the store.
    #[default]
    Cluster,
    /// It stays in memory, so each node that has it runs every slot.
    Node,
    /// It is stored, and each slot is one run with a copy on every node that is live and has its handler. The
    /// run is a workflow's with one step, called `broadcast`. Without a store there is one copy.
    Broadcast,
}

/// What happens to a stored run that is interrupted by a crash, a lost lease or shutdown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Recovery {
    /// It starts again with the same id, so it runs at least once. After three crashes it fails.
    #[default]
    Rerun,
    /// It ends as cancelled, so it runs at most once.
    Abandon,
}

/// Implements `FromStr` and `Display` from a keyword for each variant. The keywords are part of the
/// stored format.
macro_rules! keywords {
    ($name:ident, $what:literal, $($keyword:literal => $variant:ident),*) => {
        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                parse_keyword($what, text, &[$(($keyword, Self::$variant)),*])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $keyword),* })
            }
        }
    };
}

keywords!(Scope, "scope", "cluster" => Cluster, "node" => Node, "broadcast" => Broadcast);
keywords!(Recovery, "recovery policy", "rerun" => Rerun, "abandon" => Abandon);
keywords!(Overlap, "overlap policy", "skip" => Skip, "queue" => Queue, "allow" => Allow, "replace" => Replace, "queue_all" => QueueAll);
keywords!(Misfire, "misfire policy", "run_once" => RunOnce, "skip" => Skip, "catch_up" => CatchUp);

/// A job's policies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Policy {
    pub overlap: Option<Overlap>,
    pub max_concurrent: Option<u32>,
    pub max_queued: u32,
    pub misfire: Misfire,
    pub misfire_grace: Duration,
    pub max_catch_up: u32,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub backoff: Duration,
    pub max_backoff: Duration,
    pub recovery: Recovery,
    pub priority: i32,
    pub limits: LimitKeys,
    /// The handler that is sent its alerts, or `"-"` for none. Unset, it is the scheduler's.
    pub on_failure: Option<SmolStr>,
    pub expect_success_within: Option<Duration>,
}

/// What to do with an interrupted run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum RecoveryAction {
    Rerun,
    Abandon,
    /// Fail the run, since it may be what crashes its nodes.
    GiveUp,
}

/// Why a run is requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Arrival {
    /// A slot of a recurring trigger, with that trigger's default for overlap.
    Recurring(Overlap),
    OneShot,
    CatchUp,
    Manual,
    Backfill,
}

/// The answer to an [`Arrival`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Admission {
    /// The job is below its concurrency limit, so the run starts.
    Start,
    /// The run joins the job's run queue.
    Wait,
    /// The run joins the queue, and any recurring run that waits there is skipped.
    Supersede,
    /// The same, and the active runs are cancelled.
    Replace,
    Skip,
}

#[doc(hidden)]
impl Policy {
    pub const DEFAULT: Self = Self {
        overlap: None,
        max_concurrent: None,
        max_queued: 100,
        misfire: Misfire::RunOnce,
        misfire_grace: Duration::from_secs(60),
        max_catch_up: 100,
        timeout: None,
        retries: 0,
        backoff: Duration::from_secs(1),
        max_backoff: Duration::from_secs(3600),
        recovery: Recovery::Rerun,
        priority: 0,
        limits: LimitKeys::NONE,
        on_failure: None,
        expect_success_within: None,
    };

    const DEFAULT_CONCURRENCY: u32 = 256;
    const MAX_CATCH_UP: u32 = 10_000;
    const MAX_QUEUED: u32 = 1_000;
    const MAX_CRASHES: u32 = 3;

    pub fn check(&self) -> Result<(), String> {
        self.timeout.map_or(Ok(()), |timeout| check_period("timeout", timeout))?;
        check_span("misfire_grace", self.misfire_grace)?;
        check_span("backoff", self.backoff)?;
        check_span("max_backoff", self.max_backoff)?;
        self.limits.check()?;
        self.expect_success_within
            .map_or(Ok(()), |own| check_period("expect_success_within", own))?;
        if !(1..=Self::MAX_QUEUED).contains(&self.max_queued) {
            return Err(format!("`max_queued` must be from 1 to {}", Self::MAX_QUEUED));
        }
        if !(1..=Self::MAX_CATCH_UP).contains(&self.max_catch_up) {
            return Err(format!("`max_catch_up` must be from 1 to {}", Self::MAX_CATCH_UP));
        }
        match (self.max_concurrent, self.overlap) {
            (Some(0), _) => Err("`max_concurrent` must be at least 1".to_owned()),
            (Some(2..), Some(overlap)) if overlap != Overlap::Allow => {
                Err("`max_concurrent` above 1 needs `overlap` to be \"allow\"; the others run one at a time".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// The overlap policy that the job sets, if any. A `max_concurrent` above 1 implies `Allow`.
    #[inline]
    pub fn chosen_overlap(&self) -> Option<Overlap> {
        self.overlap.or(matches!(self.max_concurrent, Some(2..)).then_some(Overlap::Allow))
    }

    /// The handler that it names for its alerts.
    pub fn alert_handler(&self) -> Option<&SmolStr> {
        self.on_failure.as_ref().filter(|name| !is_disabled(name))
    }

    /// How many runs of the job may be active at once.
    #[inline]
    pub fn capacity(&self) -> usize {
        match self.chosen_overlap() {
            Some(Overlap::Allow) => {
                self.max_concurrent.unwrap_or(Self::DEFAULT_CONCURRENCY) as usize
            }
            _ => 1,
        }
    }

    /// Decides whether a run starts, waits or is skipped, given how many of the job's runs are
    /// active or queued.
    #[inline]
    pub fn admit(&self, arrival: Arrival, ahead: usize) -> Admission {
        match arrival {
            _ if ahead < self.capacity() => Admission::Start,
            Arrival::Recurring(default) => match self.chosen_overlap().unwrap_or(default) {
                Overlap::Queue => Admission::Supersede,
                Overlap::Replace => Admission::Replace,
                Overlap::QueueAll if ahead <= self.max_queued as usize => Admission::Wait,
                Overlap::Skip | Overlap::Allow | Overlap::QueueAll => Admission::Skip,
            },
            Arrival::OneShot | Arrival::CatchUp | Arrival::Manual | Arrival::Backfill => {
                Admission::Wait
            }
        }
    }

    /// Decides what to do with an interrupted run, given how many nodes have crashed while running
    /// it.
    pub fn recover(&self, crashes: u32) -> RecoveryAction {
        match self.recovery {
            Recovery::Abandon => RecoveryAction::Abandon,
            Recovery::Rerun if crashes >= Self::MAX_CRASHES => RecoveryAction::GiveUp,
            Recovery::Rerun => RecoveryAction::Rerun,
        }
    }

    /// The wait before another try once `attempt` (from 1) has failed, or `None` if that was the
    /// last. It doubles each time, and is stretched by up to a quarter so that jobs which failed
    /// together don't retry together.
    pub fn retry_delay(&self, attempt: u32, job: &str, slot: Micros) -> Option<Duration> {
        (attempt <= self.retries).then(|| {
            let doubled = to_micros(self.backoff).saturating_mul(1 << (attempt - 1).min(62));
            let delay = doubled.min(to_micros(self.max_backoff.max(self.backoff)));
            to_duration(delay + jitter(job, slot.wrapping_add(attempt.into()), delay / 4))
        })
    }
}

/// A whole number of milliseconds from zero to `max_delay`. It is the same on every machine and in
/// every release: FNV-1a over the job's id and the slot, then the SplitMix64 finalizer.
pub(crate) fn jitter(job: &str, slot: Micros, max_delay: Micros) -> Micros {
    let bytes = job.bytes().chain(slot.to_le_bytes());
    let mut hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((hash ^ hash >> 31) % (max_delay.unsigned_abs() / 1_000 + 1)) as Micros * 1_000
}
