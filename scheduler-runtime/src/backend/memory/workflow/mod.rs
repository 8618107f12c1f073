//! Keeps workflows' runs in memory, and carries out what [their rules](crate::workflow) decide.
//!
//! Locks are taken in the order: the workflow's job, or for an enqueued one the registry; the list of
//! [`runs`]; one run; the queue of standalone runs.

pub(crate) mod orchestrator;
pub(crate) mod runs;
