//! The rules for a job and its runs, for memory and stores alike.
//!
//! The rules use no Tokio, lock, clock or SQL. The time is an argument, and whatever they need done
//! goes out through [`Effects`](effects::Effects).
//!
//! [`JobMachine`](job::JobMachine) takes a run from its trigger's slot to its start, and counts its
//! end. [`RunProgress`](progress::RunProgress) decides what happens in between: attempts, retries,
//! cancellation and recovery.

pub(crate) mod backfill;
pub(crate) mod binding;
pub(crate) mod definition;
pub(crate) mod edit;
pub(crate) mod effects;
pub(crate) mod enqueued;
pub(crate) mod expectation;
pub(crate) mod few;
pub(crate) mod firing;
pub(crate) mod job;
pub(crate) mod lane;
pub(crate) mod prepared;
pub(crate) mod progress;
pub(crate) mod queue;
pub(crate) mod run;
pub(crate) mod stats;
#[cfg(test)]
mod tests;
pub(crate) mod timing;
pub(crate) mod waitlist;
