//! The rules for workflows, for memory and stores alike.

pub(crate) mod snapshot;
