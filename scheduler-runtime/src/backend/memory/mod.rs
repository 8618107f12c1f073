//! Jobs in this process's memory.

pub(crate) mod driver;
pub(crate) mod history;
pub(crate) mod manage;
pub(crate) mod orchestrator;
pub(crate) mod registry;
pub(crate) mod sources;
pub(crate) mod timer_queue;
pub(crate) mod worker;
pub(crate) mod workflow_runs;
