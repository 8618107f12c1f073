//! A snapshot of a limit.

use scheduler_core::Limit;
use scheduler_core::internal::closest;

/// A limit as it stood when it was looked up. Its counts are over all of its keys and all nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitInfo {
    pub(crate) limit: Limit,
    pub(crate) running: usize,
    pub(crate) waiting: usize,
}

impl LimitInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        self.limit.name()
    }

    /// The limit with the numbers that are in force.
    pub fn limit(&self) -> &Limit {
        &self.limit
    }

    /// How many runs have one of its permits.
    pub fn running(&self) -> usize {
        self.running
    }

    /// How many of the runs under it are due, and wait for room under this limit or another. Of the
    /// runs that are queued in one job, only the first counts.
    pub fn waiting(&self) -> usize {
        self.waiting
    }
}

pub(crate) fn unknown_limit<'a>(name: &str, known: impl IntoIterator<Item = &'a Limit>) -> String {
    match closest(name, known.into_iter().map(Limit::name)) {
        Some(near) => format!("there is no limit {name:?}; did you mean {near:?}?"),
        None => format!("there is no limit {name:?}; declare it with the builder's `.limit(…)`"),
    }
}
