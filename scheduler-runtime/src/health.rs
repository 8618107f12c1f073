use std::time::Duration;

use crate::error::Error;

/// How a scheduler stands, for a readiness probe or an alert.
#[derive(Clone, Debug)]
pub struct Health {
    pub(crate) store_error: Option<Error>,
    pub(crate) lag: Duration,
    pub(crate) unreadable_jobs: usize,
}

impl Health {
    pub(crate) const SOUND: Self =
        Self { store_error: None, lag: Duration::ZERO, unreadable_jobs: 0 };

    /// Whether the store answered. With no store there is nothing to reach, and it is `true`.
    pub fn is_reachable(&self) -> bool {
        self.store_error.is_none()
    }

    /// Why the store didn't answer.
    pub fn store_error(&self) -> Option<&Error> {
        self.store_error.as_ref()
    }

    /// How long the most overdue work has waited for a node or for room. A run that waits for
    /// another of its own job isn't overdue. A store that didn't answer adds nothing to it.
    pub fn lag(&self) -> Duration {
        self.lag
    }

    /// How many stored jobs are [set aside](crate::JobState::Unreadable).
    pub fn unreadable_jobs(&self) -> usize {
        self.unreadable_jobs
    }
}
