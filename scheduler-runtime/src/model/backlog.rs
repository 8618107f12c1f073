//! The work that is due and hasn't begun.
//!
//! The rule is the same in every backend. A run waits from when its next attempt is due until that attempt begins,
//! unless it is paused or behind another run of its job. A job counts once, however many of its runs wait.

use scheduler_core::internal::Micros;

#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    /// No more than [`MAX_RUNS`](Self::MAX_RUNS).
    pub runs: usize,
    pub oldest_wait: Micros,
}

impl Backlog {
    /// Counting stops here, which bounds what a store has to read.
    pub const MAX_RUNS: usize = 100_000;

    /// That of one run, whose next attempt is due at `due`.
    pub fn of_run(due: Option<Micros>, now: Micros) -> Self {
        let wait = due.map(|due| now.saturating_sub(due)).filter(|wait| *wait >= 0);
        Self { runs: wait.is_some().into(), oldest_wait: wait.unwrap_or(0) }
    }

    pub fn add(&mut self, other: Self) {
        self.runs = (self.runs + other.runs).min(Self::MAX_RUNS);
        self.oldest_wait = self.oldest_wait.max(other.oldest_wait);
    }
}
