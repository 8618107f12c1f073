//! Runs that have no job: enqueued runs, and the steps and items of workflows.
//!
//! Until it starts, such a run is only an entry in the [`queue`]. From then on the executor treats
//! it as it does a job's run.
//!
//! What always holds:
//!
//! 1. A run is in the queue from its call to its end. Its end is kept under the same lock that takes
//!    it out, so a lookup that tries the queue first can't miss it.
//! 2. A run starts only under the queue's lock, which is where pause and shutdown are checked.
//! 3. An end is announced, and a handler dropped, only once that lock is released.
//! 4. A step belongs to a run that has started, so no pause or removal applies to it.

pub(crate) mod dispatch;
pub(crate) mod end;
pub(crate) mod manage;
pub(crate) mod queue;
pub(crate) mod run;
mod waits;
