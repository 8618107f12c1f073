//! The rules for workflows, for memory and stores alike. Like [`state`](crate::state), they use no Tokio,
//! clock or SQL.
//!
//! A [`WorkflowMachine`](machine::WorkflowMachine) decides which steps run and how the run ends, and a
//! [`snapshot`] shows it. A backend only keeps the machine, queues a run for each step that it releases,
//! and tells it how each of those ends.

pub(crate) mod machine;
pub(crate) mod snapshot;
