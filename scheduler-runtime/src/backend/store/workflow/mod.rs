//! Keeps workflows' runs in a store, and carries out what [their rules](crate::workflow) decide.
//!
//! The workflow's run stays in the queue, with no lease, and has a row among the workflows' runs for how
//! far it has got. A [step](steps) that is released becomes a run without a job, and is claimed, leased
//! and recovered as any is. What always holds:
//!
//! 1. A change to a run that concerns a workflow leaves a [`WorkflowChange`], which the same transaction
//!    [applies](advance). So ending a step and releasing the next commit together.
//! 2. The rows of workflows' runs are locked after all rows of jobs and of the queue, and in order.
//! 3. So a workflow can't reach back to its own run, or to its steps, to end or to cancel them. It leaves a
//!    [pending action](pending_actions), which any node can do. No step is claimed while one is due.

pub(crate) mod advance;
pub(crate) mod format;
pub(crate) mod manage;
pub(crate) mod pending_actions;
pub(crate) mod plans;
pub(crate) mod retry;
pub(crate) mod steps;

use scheduler_core::internal::Micros;

use self::steps::StepId;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::run::RunId;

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
    /// In place of a record, it may say why the step's row can't be used.
    StepEnded {
        step: usize,
        record: Result<Box<RunRecord>, String>,
        chosen: Option<Vec<usize>>,
    },
    Cancel,
    /// The job's run has ended, after its last attempt.
    Close(Outcome),
}

impl WorkflowChange {
    /// Fails a step whose row can't be used.
    pub fn lost(StepId { run, step }: StepId, at: Micros, why: &str) -> Self {
        let record = Err(format!("the step can't be run: {why}"));
        Self { run, at, kind: WorkflowChangeKind::StepEnded { step, record, chosen: None } }
    }
}
