//! What the API, the sources and the start of a scheduler ask of a store.

pub(crate) mod declare;
pub(crate) mod describe;
pub(crate) mod enqueue;
pub(crate) mod group_commit;
pub(crate) mod handlers;
pub(crate) mod job_queries;
pub(crate) mod limits;
pub(crate) mod manage;
pub(crate) mod put;
pub(crate) mod registrations;
pub(crate) mod retry;
pub(crate) mod run_queries;
#[cfg(feature = "metrics")]
pub(crate) mod sample;
pub(crate) mod sources;
