//! What came of retrying many runs.

use super::error::Error;

/// What [`Scheduler::retry_all`](crate::Scheduler::retry_all) has done.
#[derive(Clone, Debug, Default)]
pub struct RetryReport {
    retried: usize,
    refused: usize,
    first_refusal: Option<Error>,
}

impl RetryReport {
    /// Counts one run, unless its error is not about that run, and so ends the call.
    pub(crate) fn count<T>(&mut self, result: Result<T, Error>) -> Result<(), Error> {
        match result {
            Ok(_) => self.retried += 1,
            Err(error) if error.is_general() => return Err(error),
            Err(error) => {
                self.refused += 1;
                self.first_refusal.get_or_insert(error);
            }
        }
        Ok(())
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let (retried, refused) = (self.retried + other.retried, self.refused + other.refused);
        Self { retried, refused, first_refusal: self.first_refusal.or(other.first_refusal) }
    }

    /// How many runs are now queued again.
    pub fn retried(&self) -> usize {
        self.retried
    }

    /// How many matched, but [`retry`](crate::Scheduler::retry) would refuse: because their job is gone, for example,
    /// or has as many runs waiting as it may. Another call tries those again.
    pub fn refused(&self) -> usize {
        self.refused
    }

    /// Why the first of those was refused.
    pub fn first_refusal(&self) -> Option<&Error> {
        self.first_refusal.as_ref()
    }
}
