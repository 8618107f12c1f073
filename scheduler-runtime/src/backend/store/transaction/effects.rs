//! How the rules' effects are collected for a stored job or run, until its transaction commits.

use scheduler_core::Zone;
use scheduler_core::internal::{Deadline, Micros, Now};
use smol_str::SmolStr;

use super::notices::StoreNotice;
use crate::backend::store::run::StoredRun;
use crate::backend::store::sql::history::{Recording, RunExit};
use crate::backend::store::workflow::{WorkflowChange, WorkflowChangeKind};
use crate::model::alert::Alert;
use crate::model::history::RunRecord;
use crate::model::run::{FinishedRun, RunId};
use crate::state::effects::{Effects, HandlerIdentity, Notice, Queued, Record, Storage};
use crate::state::job::JobRecord;
use crate::state::run::Firing;

pub(crate) struct InStore;

/// All that a row says of a job's handler. A closure has no name.
pub(crate) struct HandlerName(pub Option<SmolStr>);

/// What reading a row needs to know of the scheduler that reads it.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub zone: Zone,
    pub is_heard: bool,
    /// It runs nothing, and may be of an older release than the nodes. So it sets no row aside.
    pub is_client: bool,
}

/// An alert, with the `on_failure` of its job.
pub(crate) type RaisedAlert = (Option<SmolStr>, Alert);

pub(crate) struct StoreEffects {
    pub id: SmolStr,
    pub key: u64,
    pub zone: Zone,
    /// Someone on this node listens to events.
    pub is_heard: bool,
    pub notices: Vec<StoreNotice>,
    pub workflow_changes: Vec<WorkflowChange>,
    pub alerts: Vec<RaisedAlert>,
}

/// A row's `wake_at` takes the place of timers, and a caller hears of a run's end from the history.
impl Storage for InStore {
    type Handler = HandlerName;
    type Timer = ();
    type Runs = Vec<StoredRun>;
    type Reply = ();
    type Local = ();
    type LocalExtra = ();
}

impl HandlerIdentity for HandlerName {
    fn handler_name(&self) -> Option<&SmolStr> {
        self.0.as_ref()
    }

    fn is_same_function(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn has_same_middleware(&self, _: &Self) -> bool {
        true
    }

    fn has_middleware(&self) -> bool {
        false
    }
}

impl StoreEffects {
    pub fn new(reader: Reader, id: SmolStr, key: u64) -> Self {
        let Reader { zone, is_heard, .. } = reader;
        let (notices, workflow_changes, alerts) = Default::default();
        Self { id, key, zone, is_heard, notices, workflow_changes, alerts }
    }

    pub fn change_workflow(&mut self, number: u64, at: Micros, kind: WorkflowChangeKind) {
        self.workflow_changes.push(WorkflowChange {
            run: RunId { job: self.key, number },
            at,
            kind,
        });
    }

    /// For a job's run. Whether it has a row is filled in when the job is written.
    pub fn record_end(&mut self, job: &Record<Self>, firing: &Firing, record: RunRecord) {
        let record = record.of(job.handler_name(), job.group());
        if let Some((run, _)) = record.info().nested_in() {
            let kind = WorkflowChangeKind::JobEnded(Box::new(record.run.clone()));
            self.workflow_changes.push(WorkflowChange { run, at: record.ended_at, kind });
        }
        let recording =
            if firing.is_requested() { Recording::Announced } else { Recording::IfWanted };
        let exit = RunExit { record, has_row: false, retry: 0, recording };
        self.notices.push(StoreNotice::Ended(Box::new(exit)));
    }
}

/// Every run is queued first, and starts when a node claims its job.
impl Effects for StoreEffects {
    type Storage = InStore;
    type Guard = Box<JobRecord<InStore>>;
    type Permit = std::convert::Infallible;

    fn job_id(&self) -> &SmolStr {
        &self.id
    }

    fn job_key(&self) -> u64 {
        self.key
    }

    fn default_zone(&self) -> Zone {
        self.zone
    }

    fn add_timer(&mut self, _: &Record<Self>, _: Option<Deadline>) {}

    fn move_timer(&mut self, _: &Record<Self>, (): (), _: Deadline) {}

    fn remove_timer(&mut self, _: &Record<Self>, (): ()) {}

    fn try_start(&mut self, _: &Record<Self>) -> Option<Self::Permit> {
        None
    }

    fn dispatch(&mut self, _: &mut Record<Self>) {}

    fn end_unstarted(&mut self, job: &Record<Self>, run: Queued<Self>, end: FinishedRun, now: Now) {
        if run.firing.is_retry {
            let close = WorkflowChangeKind::Close(end.outcome.clone());
            self.change_workflow(run.firing.number, now.wall, close);
        }
        self.record_end(job, &run.firing, RunRecord::new(end, now.wall, None));
    }

    fn notify(&mut self, _: &Record<Self>, notice: Notice) {
        if self.is_heard || !matches!(notice, Notice::Changed(_)) {
            self.notices.push(StoreNotice::Common(notice));
        }
    }
}
