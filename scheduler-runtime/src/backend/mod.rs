//! Where jobs are kept, and what sets their runs going.

pub(crate) mod engine;
pub(crate) mod id_queue;
pub(crate) mod memory;
pub(crate) mod source_inbox;
#[cfg(feature = "_store")]
pub(crate) mod store;
