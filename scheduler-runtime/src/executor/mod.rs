//! Running a handler, with its timeout and retries.

pub(crate) mod attempts;
pub(crate) mod run_future;
