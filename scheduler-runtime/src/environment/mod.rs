//! What all runs of one scheduler share, wherever their jobs are kept.

pub(crate) mod clock;
pub(crate) mod failures;
#[cfg(feature = "metrics")]
pub(crate) mod metrics;
pub(crate) mod shutdown;
pub(crate) mod start_barrier;
