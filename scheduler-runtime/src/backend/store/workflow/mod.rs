//! Keeps workflows' runs in a store, and carries out what [their rules](crate::workflow) decide.
//!
//! The workflow's run stays in the queue, with no lease, and has a row among the workflows' runs for how
//! far it has got. A [step or an item](steps) that is released becomes a run without a job, and is claimed, leased
//! and recovered as any is. A step that only waits has a row in the queue too, which no claim sees. What always holds:
//!
//! 1. A change to a run that concerns a workflow leaves a [`WorkflowChange`], which the same transaction
//!    [applies](advance). So ending a step and releasing the next commit together.
//! 2. The rows of workflows' runs are locked after all rows of jobs and of the queue, and in order. A wait's row is
//!    the exception: it is changed only under its workflow's lock.
//! 3. So a workflow can't reach back to its own run, its steps or its [children], to start, end or cancel them. It
//!    leaves a [pending action](pending_actions) or has a wait [woken](waking), which any node can do. No step is
//!    claimed while a pending action is due.

pub(crate) mod advance;
mod children;
mod effects;
pub(crate) mod format;
pub(crate) mod manage;
mod nested;
pub(crate) mod pending_actions;
pub(crate) mod plans;
pub(crate) mod retry;
pub(crate) mod signals;
pub(crate) mod steps;
mod waking;

use scheduler_core::internal::Micros;

use self::steps::StepId;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::StepResults;
use crate::model::run::{FinishedRun, RunId};

/// What a change to a run means for a workflow's run.
pub(crate) struct WorkflowChange {
    pub run: RunId,
    pub at: Micros,
    pub kind: WorkflowChangeKind,
}

pub(crate) enum WorkflowChangeKind {
    /// An attempt begins. The plan is used only if the run has none yet.
    Open {
        plan: Option<Box<format::StoredWorkflowPlan>>,
        deadline: Option<Micros>,
    },
    /// A step has ended, or its item with this index. In place of a record, it may say why the row can't be used.
    StepEnded {
        step: usize,
        item: Option<usize>,
        record: Result<Box<RunRecord>, String>,
        results: StepResults,
    },
    /// A run that one of its steps has nested has ended.
    JobEnded(Box<FinishedRun>),
    CancelWait(usize),
    /// This step's children have been seen to, and are to be looked at again then.
    PutOff(usize, Micros),
    /// This step's children have no rows.
    ChildrenGone(usize),
    Cancel,
    /// The job's run has ended, after its last attempt.
    Close(Outcome),
}

impl WorkflowChange {
    /// Fails a step or an item whose row can't be used.
    pub fn lost(id: StepId, item: Option<usize>, at: Micros, why: &str) -> Self {
        let (record, results) =
            (Err(format!("the step can't be run: {why}")), StepResults::default());
        id.change(at, WorkflowChangeKind::StepEnded { step: id.step, item, record, results })
    }
}
