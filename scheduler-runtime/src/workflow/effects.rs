//! What a workflow's machine asks of a backend. Steps are given by their positions in the plan.

use scheduler_core::internal::Payload;

use crate::model::node::NodeId;
use crate::model::outcome::CancelReason;
use crate::model::run::{FinishedRun, RunId};

/// What a backend does at once, under the workflow's lock. Some ask for an answer.
pub(crate) enum StepEffect {
    /// Queue a run of the step's handler.
    Queue(usize),
    QueueItem(NewItem),
    /// The step will not run, and this is the end to announce for it.
    Skip(FinishedRun),
    /// The step is a pending run from now on.
    BeginWait(usize),
    EndWait(usize, FinishedRun),
    /// Keep these items as the step's list.
    KeepList(usize, Vec<Payload>),
    /// Answer with [`take_signal`](super::machine::WorkflowMachine::take_signal).
    FindSignal(usize),
    /// Answer with [`begin_broadcast`](super::machine::WorkflowMachine::begin_broadcast).
    FindNodes(usize),
    /// Answer with [`release_items`](super::machine::WorkflowMachine::release_items).
    ReadItems(ItemRequest),
    /// Answer with [`end_fan_out`](super::machine::WorkflowMachine::end_fan_out), given the ends of all its items.
    GatherOutputs(usize),
}

pub(crate) struct NewItem {
    pub step: usize,
    pub index: usize,
    pub count: usize,
    /// A broadcast's copy has its step's data instead.
    pub data: Option<Payload>,
    /// The only node that may run it.
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    pub node: Option<NodeId>,
}

/// Asks for the data of up to `most` items of `step`, from the index `from` on.
#[derive(Clone, Copy)]
pub(crate) struct ItemRequest {
    pub step: usize,
    pub source: ItemSource,
    pub from: usize,
    pub most: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ItemSource {
    /// The list of this step.
    List(usize),
    /// The outputs of this step's items.
    Outputs(usize),
    /// Its own items that fell short in an earlier attempt.
    Failures,
}

/// What a backend does to a step's children. It takes their locks, which come before the workflow's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChildAction {
    /// Ask for a run of the nested job, or take up the one that an earlier attempt started.
    StartJob {
        earlier: Option<RunId>,
    },
    CancelJob(RunId, CancelReason),
    CancelItems(CancelReason),
    /// Fail the copies whose nodes are gone.
    CheckNodes,
}
