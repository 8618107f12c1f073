//! Plumbing that knows nothing of jobs.

pub(crate) mod backoff;
#[cfg(any(feature = "_store", feature = "redis"))]
pub(crate) mod connecting;
pub(crate) mod panics;
#[cfg(feature = "postgres")]
pub(crate) mod postgres_url;
