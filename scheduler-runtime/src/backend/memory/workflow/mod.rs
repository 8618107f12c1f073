//! Keeps workflows' runs in memory, and carries out what [their rules](crate::workflow) decide.
//!
//! Locks are taken in the order: the workflow's job, or for an enqueued one the registry; the list of
//! [`runs`]; one run; and then the queue of standalone runs or the [`signals`].

mod calls;
mod nested;
mod orchestration;
pub(crate) mod orchestrator;
mod progress;
pub(crate) mod runs;
mod signals;
