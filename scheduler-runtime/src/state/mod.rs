//! The rules for a job and its runs.

pub(crate) mod binding;
pub(crate) mod definition;
pub(crate) mod edit;
pub(crate) mod few;
pub(crate) mod firing;
pub(crate) mod job;
pub(crate) mod notice;
pub(crate) mod prepared;
pub(crate) mod queue;
pub(crate) mod stats;
