//! A job's statistics, kept in a few words unless something has gone wrong.

use scheduler_core::internal::{History, Micros, to_duration, to_instant, to_micros};

use super::effects::Storage;
use super::job::JobRecord;
use super::run::RunEnd;
use crate::model::info::{FailureCounts, JobStats};
use crate::model::outcome::Outcome;

#[derive(Default)]
pub(crate) struct Stats {
    succeeded: u64,
    last_started: Micros,
    last_duration: Micros,
    total_duration: Micros,
    max_duration: Micros,
}

#[derive(Default)]
pub(crate) struct FailureStats {
    failures: FailureCounts,
    /// The outcome of the last run, unless it succeeded.
    last_outcome: Option<Outcome>,
}

impl<S: Storage> JobRecord<S> {
    pub(crate) fn failures(&mut self) -> &mut FailureCounts {
        &mut self.extra().failure_stats.failures
    }

    #[inline]
    pub(crate) fn count(&mut self, end: &RunEnd) {
        let RunEnd { ref outcome, ref failure, attempts, started, duration, .. } = *end;
        if !outcome.is_success() || attempts > 1 || self.extra.is_some() {
            self.count_failures(outcome, failure.as_ref(), attempts);
        }
        if !matches!(outcome, Outcome::Skipped(_)) {
            let stats = &mut self.stats;
            stats.succeeded += u64::from(outcome.is_success());
            (stats.last_started, stats.last_duration) = (started, duration);
            stats.total_duration = stats.total_duration.saturating_add(duration);
            stats.max_duration = stats.max_duration.max(duration);
        }
    }

    fn count_failures(
        &mut self,
        outcome: &Outcome,
        failed_attempt: Option<&Outcome>,
        attempts: u32,
    ) {
        let last_success = self.history().filter(|_| self.last_unsuccessful().is_none());
        let FailureStats { failures, last_outcome } = &mut self.extra().failure_stats;
        failures.retries += u64::from(attempts.saturating_sub(1));
        match outcome {
            Outcome::Succeeded => {
                (*last_outcome, failures.earlier_success) = (None, None);
                return failures.is_failing = false;
            }
            Outcome::Skipped(_) => return failures.skipped += 1,
            Outcome::Failed(_) => failures.failed += 1,
            Outcome::Panicked(_) => failures.panicked += 1,
            Outcome::TimedOut => failures.timed_out += 1,
            Outcome::Cancelled(_) => failures.cancelled += 1,
        }
        *last_outcome = Some(outcome.clone());
        if let Some(success) = last_success {
            failures.earlier_success = Some(to_instant(success.completed));
        }
        if let Some(error) = outcome.error().map(|_| outcome).or(failed_attempt) {
            (failures.last_error, failures.is_failing) = (Some(error.clone()), true);
        }
    }

    pub(crate) fn forget_runs(&mut self) {
        self.stats = Stats::default();
        if let Some(extra) = &mut self.extra {
            extra.failure_stats = FailureStats::default();
        }
    }

    /// Undoes [`job_stats`](Self::job_stats).
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    pub(crate) fn restore_stats(&mut self, stats: JobStats) {
        let (last_started, last_duration) = stats.last_run.unwrap_or_default();
        self.stats = Stats {
            succeeded: stats.succeeded,
            last_started: last_started.timestamp_micros(),
            last_duration: to_micros(last_duration),
            total_duration: to_micros(stats.total_duration),
            max_duration: to_micros(stats.max_duration),
        };
        self.extra().failure_stats =
            FailureStats { failures: stats.failures, last_outcome: stats.last_outcome };
    }

    #[inline]
    pub(crate) fn history(&self) -> Option<History> {
        let Stats { succeeded, last_started, last_duration, .. } = self.stats;
        let has_run = succeeded > 0 || self.last_unsuccessful().is_some();
        has_run
            .then_some(History { started: last_started, completed: last_started + last_duration })
    }

    #[inline]
    fn last_unsuccessful(&self) -> Option<&Outcome> {
        self.extra.as_ref()?.failure_stats.last_outcome.as_ref()
    }

    pub fn is_failing(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.failure_stats.failures.is_failing)
    }

    pub(crate) fn job_stats(&self) -> JobStats {
        let (stats, last) = (&self.stats, self.history());
        JobStats {
            succeeded: stats.succeeded,
            failures: self
                .extra
                .as_ref()
                .map(|extra| extra.failure_stats.failures.clone())
                .unwrap_or_default(),
            last_outcome: last
                .map(|_| self.last_unsuccessful().cloned().unwrap_or(Outcome::Succeeded)),
            last_run: last.map(|last| (to_instant(last.started), to_duration(stats.last_duration))),
            total_duration: to_duration(stats.total_duration),
            max_duration: to_duration(stats.max_duration),
        }
    }
}
