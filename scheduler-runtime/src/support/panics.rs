//! Keeping a panic in a user's destructor away from the scheduler.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Drops a user's values, whose destructors may panic. No lock may be held, as they may block too.
pub(crate) fn drop_contained<T>(values: T) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(values)));
}
