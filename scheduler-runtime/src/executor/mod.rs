//! Running a handler, with its timeout and retries.

pub(crate) mod attempts;
#[cfg(feature = "logs")]
pub(crate) mod log_layer;
pub(crate) mod run_future;
