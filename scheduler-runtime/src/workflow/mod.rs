//! The rules for workflows, for memory and stores alike. Like [`state`](crate::state), they use no Tokio,
//! clock or SQL.
//!
//! A [`WorkflowMachine`](machine::WorkflowMachine) decides which steps run and how the run ends, and a
//! [`snapshot`] shows it. A backend only keeps the machine, carries out its [`effects`], and tells it how each
//! child run ends.
//!
//! A step that runs its handler once is a run like any other. Every other step is a [wait](waits): for a
//! time, a [signal](signals), its [items](fan_out) or a [nested] job's run. The machine decides when a wait
//! ends, so a wait needs no handler, lease or permit.

pub(crate) mod effects;
pub(crate) mod fan_out;
pub(crate) mod items;
pub(crate) mod machine;
pub(crate) mod nested;
pub(crate) mod signals;
pub(crate) mod snapshot;
pub(crate) mod waits;
