//! The runs that format 1 kept as JSON in their jobs' rows.

use scheduler_core::internal::{Arrival, Micros, Payload, Slot, present};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::backend::store::format::Cause;
use crate::backend::store::run::StoredRun;
use crate::backend::store::sql::locking::{JobRow, SEPARATOR};
use crate::backend::store::sql::outcome::StoredOutcome;
use crate::backend::store::sql::queue::{self, ANY_NODE, RunColumns, RunFlags, RunRow};
use crate::backend::store::workflow::format::StoredRunInfo;
use crate::backend::store::workflow::steps::{StepId, registration_of};
use crate::model::node::NodeId;
use crate::model::run::RunId;
use crate::state::job::TriggerKey;
use crate::state::progress::{RunPhase, RunProgress};
use crate::state::run::{self, QueuedRun, RunDetails};

#[derive(Deserialize)]
pub(crate) struct Firing {
    number: u64,
    cause: Cause,
    scheduled: Micros,
    #[serde(default)]
    jitter: Micros,
    trigger: Option<u32>,
    trigger_id: Option<SmolStr>,
    #[serde(default)]
    awaited: bool,
    #[serde(default)]
    defies_pause: bool,
    #[serde(default)]
    retry: bool,
    #[serde(default, deserialize_with = "present")]
    data: Option<Payload>,
}

/// How far a run that has started has got.
#[derive(Deserialize)]
pub(crate) struct Attempt {
    started: Micros,
    /// The attempt that is running, or that comes next.
    attempt: u32,
    /// When its lease runs out or, with no lease, when it may go on.
    until: Micros,
    lease: Option<Lease>,
    last_node: Option<SmolStr>,
    /// How its latest attempt to fail ended.
    setback: Option<StoredOutcome>,
    #[serde(default)]
    crashes: u32,
    #[serde(default)]
    cancelling: bool,
    #[serde(default)]
    orphaned: bool,
    #[serde(default)]
    outdated: bool,
    #[serde(default)]
    workflow: bool,
    /// Its steps are under way. It has no lease, and `until` means nothing.
    #[serde(default)]
    conducting: bool,
}

#[derive(Deserialize)]
struct Lease {
    fence: u64,
    node_id: NodeId,
    node: SmolStr,
    #[serde(default)]
    abandoned: bool,
}

/// What counts of the job that a step ran as.
#[derive(Deserialize)]
struct StepDefinition {
    handler: Option<SmolStr>,
    #[serde(default)]
    held: bool,
    step: Role,
}

#[derive(Deserialize)]
struct Role {
    name: SmolStr,
    of: StoredRunInfo,
}

#[derive(Deserialize)]
struct StepProgress {
    #[serde(default)]
    waiting: Vec<Firing>,
    #[serde(default)]
    going: Vec<(Firing, Attempt)>,
}

impl Firing {
    pub fn queued(self) -> QueuedRun<()> {
        let due = self.scheduled.saturating_add(self.jitter);
        let firing = run::Firing {
            number: self.number,
            slot: Slot { scheduled: self.scheduled, due },
            arrival: self.cause.into(),
            trigger: self.trigger.map(TriggerKey),
            is_awaited: self.awaited,
            defies_pause: self.defies_pause,
            is_retry: self.retry,
        };
        let has_details = self.trigger_id.is_some() || firing.arrival == Arrival::Manual;
        let details = || {
            Box::new(RunDetails {
                trigger_id: self.trigger_id,
                data: self.data,
                ..RunDetails::default()
            })
        };
        QueuedRun { firing, details: has_details.then(details), reply: () }
    }

    pub fn active(self, attempt: Attempt) -> StoredRun {
        let (QueuedRun { firing, details, .. }, until) = (self.queued(), attempt.until);
        // Format 1 counted a crash against every run of the node, so it only makes this one a suspect.
        let mut progress = RunProgress {
            phase: RunPhase::Running,
            attempts: attempt.attempt,
            losses: attempt.crashes,
            crashes: 0,
            has_snoozed: false,
            failure: attempt.setback.map(Into::into),
        };
        if attempt.lease.is_none() && !attempt.conducting {
            progress.give_back(until);
        }
        let mut flags = RunFlags::empty();
        flags.set(RunFlags::ORPHANED, attempt.orphaned);
        flags.set(RunFlags::OUTDATED, attempt.outdated);
        flags.set(RunFlags::WORKFLOW, attempt.workflow);
        flags.set(RunFlags::ABANDONED, attempt.lease.as_ref().is_some_and(|own| own.abandoned));
        let lease = attempt.lease.as_ref();
        StoredRun {
            firing,
            details,
            progress,
            started: Some(attempt.started),
            lease: lease.map(|&Lease { fence, node_id, .. }| queue::Lease {
                fence,
                node_id,
                until,
            }),
            node: attempt.lease.map(|lease| lease.node).or(attempt.last_node),
            flags,
            is_cancelling: attempt.cancelling,
            limits: None,
            has_checkpoint: false,
        }
    }
}

/// The run of the job that a step ran as, whose id was that of its workflow's run and its position. If
/// the row can't be read, the run has no step's name, and the first node to see it fails it.
pub(super) fn step(job: &JobRow, now: Micros) -> Option<RunRow> {
    let (run, step) = job.id.strip_prefix(SEPARATOR)?.split_once('/')?;
    let id = StepId { run: run.parse::<RunId>().ok()?, step: step.parse().ok()? };
    let read = || {
        let StepDefinition { handler, held, step } = serde_json::from_str(job.definition()).ok()?;
        let StepProgress { mut waiting, mut going } = serde_json::from_str(job.progress()).ok()?;
        let run = match going.pop() {
            Some((firing, attempt)) => firing.active(attempt),
            None => {
                let firing = waiting.pop()?.queued().firing;
                StoredRun::new(firing, None, firing.slot.due)
            }
        };
        let holding = held.then(|| registration_of(&step.of.job, &step.name));
        let row = id.row(&step.of.read(id.run), step.name, (handler, holding), run.firing.slot.due);
        let (route, handler) = (row.state.route.clone(), row.state.handler.clone());
        let state = RunColumns { route, handler, wake_at: run.until(), ..run.columns() };
        Some(RunRow { state, ..row })
    };
    Some(read().unwrap_or_else(|| {
        let mut row = id.blank_row(SmolStr::default(), Slot { scheduled: now, due: now });
        row.state.route = ANY_NODE.into();
        row
    }))
}
