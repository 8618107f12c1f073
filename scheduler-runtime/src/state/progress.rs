//! A run from its start to its end: attempts, retries, cancellation and recovery.
//!
//! What always holds:
//!
//! 1. A run makes at most one attempt more than its policy has retries. An attempt that a crash or a
//!    shutdown cuts off, that snoozes, or that never reaches its handler, doesn't count.
//! 2. No attempt begins once the run is cancelled or its job is removed.
//! 3. A run that has had a failed attempt never ends as skipped.

use std::time::Duration;

use scheduler_core::internal::{Micros, RecoveryAction, to_instant, to_micros};

use super::run::Firing;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::RunInfo;
use crate::model::settings::Settings;
use crate::model::status::{RunState, RunStatus};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RunProgress {
    pub phase: RunPhase,
    /// The attempts that have begun, with the one that is running.
    pub attempts: u32,
    /// How many nodes have been lost while running it, since an attempt of it last ended.
    pub losses: u32,
    /// How many nodes were lost while running it, with no other run to suspect.
    pub crashes: u32,
    /// How its latest attempt to fail ended.
    pub failure: Option<Outcome>,
    /// An attempt has snoozed, and none has failed since.
    pub has_snoozed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RunPhase {
    #[default]
    Running,
    /// Its next attempt is due at this time.
    Retrying { until: Micros },
}

/// What has happened around a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conditions {
    pub cancel: Option<CancelReason>,
    /// Its job was removed.
    pub is_orphaned: bool,
    /// Its job is paused.
    pub is_paused: bool,
}

/// Whether an attempt that is due may begin.
#[derive(Debug, PartialEq)]
pub(crate) enum Clearance {
    Begin,
    /// Not until the job is resumed.
    Hold,
    End(Outcome),
}

pub(crate) struct AttemptEnd {
    pub outcome: Outcome,
    /// The handler itself has ruled out another attempt.
    pub is_last: bool,
    pub waits: Waits,
    pub at: Micros,
}

/// The waits that a handler has asked for during an attempt.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waits {
    /// In place of the backoff, should a retry follow.
    pub retry_after: Option<Duration>,
    pub snooze: Option<Duration>,
}

impl Waits {
    /// A snooze counts only if the handler then returns.
    pub fn snooze_after(self, outcome: &Outcome) -> Option<Duration> {
        self.snooze.filter(|_| matches!(outcome, Outcome::Succeeded | Outcome::Failed(_)))
    }
}

/// What follows an attempt.
#[derive(Debug, PartialEq)]
pub(crate) enum NextStep {
    /// The run now waits. `attempt` is the one that has ended.
    Retry {
        attempt: u32,
        outcome: Outcome,
        delay: Duration,
    },
    /// The run now waits, and will make the same attempt again.
    Snooze(Duration),
    End(Outcome),
}

impl RunProgress {
    /// The number of the attempt that is running, or else of the next.
    pub fn attempt(&self) -> u32 {
        self.attempts.saturating_add(self.waits_until().is_some().into())
    }

    pub fn waits_until(&self) -> Option<Micros> {
        if let RunPhase::Retrying { until } = self.phase { Some(until) } else { None }
    }

    /// Decides whether the run may still call its handler, after any wait.
    pub fn clearance(&self, firing: &Firing, conditions: Conditions) -> Clearance {
        let Conditions { cancel, is_orphaned, is_paused } = conditions;
        let is_first = self.failure.is_none() && !self.has_snoozed;
        Clearance::End(match cancel {
            Some(CancelReason::Shutdown) if is_first => Outcome::Skipped(SkipReason::Shutdown),
            Some(reason) => Outcome::Cancelled(reason),
            None if is_orphaned => self.skip(SkipReason::Removed),
            None if is_paused && firing.is_dropped_by_pause(is_first) => {
                Outcome::Skipped(SkipReason::Paused)
            }
            None if is_paused && !firing.defies_pause => return Clearance::Hold,
            None => return Clearance::Begin,
        })
    }

    pub fn begin_attempt(&mut self) {
        (self.phase, self.attempts) = (RunPhase::Running, self.attempts.saturating_add(1));
    }

    /// Decides between a snooze, a retry and the run's end.
    pub fn end_attempt(
        &mut self,
        end: AttemptEnd,
        conditions: Conditions,
        settings: &Settings,
        (job, firing): (&str, &Firing),
    ) -> NextStep {
        let (AttemptEnd { outcome, is_last, waits, at }, attempt) = (end, self.attempts);
        if let Some(delay) = waits.snooze_after(&outcome) {
            return self.snooze(delay, conditions, at);
        }
        let is_wanted = conditions.cancel.is_none() && !conditions.is_orphaned;
        let delay = (is_wanted && !is_last && outcome.is_worth_retrying())
            .then(|| settings.retry_delay(attempt, job, firing.slot.scheduled));
        match (delay.flatten().map(|backoff| waits.retry_after.unwrap_or(backoff)), outcome) {
            (Some(delay), outcome) => {
                self.phase = RunPhase::Retrying { until: at.saturating_add(to_micros(delay)) };
                (self.failure, self.has_snoozed) = (Some(outcome.clone()), false);
                NextStep::Retry { attempt, outcome, delay }
            }
            (None, Outcome::Skipped(reason)) => NextStep::End(self.skip(reason)),
            (None, outcome) => NextStep::End(outcome),
        }
    }

    fn snooze(&mut self, delay: Duration, conditions: Conditions, at: Micros) -> NextStep {
        match conditions.cancel {
            Some(reason) => NextStep::End(Outcome::Cancelled(reason)),
            None if conditions.is_orphaned => NextStep::End(self.skip(SkipReason::Removed)),
            None => {
                self.give_back(at.saturating_add(to_micros(delay)));
                self.has_snoozed = true;
                NextStep::Snooze(delay)
            }
        }
    }

    /// Takes back an attempt that doesn't count. It is due again at `at`.
    pub fn give_back(&mut self, at: Micros) {
        (self.phase, self.attempts) =
            (RunPhase::Retrying { until: at }, self.attempts.saturating_sub(1));
    }

    fn skip(&self, reason: SkipReason) -> Outcome {
        self.failure.clone().unwrap_or(Outcome::Skipped(reason))
    }

    /// How far the run has got, as users see it. The backend adds where and since when it runs.
    pub fn status(&self, info: RunInfo, is_cancelling: bool) -> RunStatus {
        let next_attempt_at = self.waits_until().map(to_instant);
        RunStatus {
            state: match next_attempt_at {
                Some(_) if self.has_snoozed => RunState::Snoozed,
                Some(_) => RunState::Retrying,
                None => RunState::Running,
            },
            attempt: self.attempt().max(1),
            failed_attempt: self.failure.clone(),
            next_attempt_at,
            is_cancelling,
            ..RunStatus::waiting(info, 0)
        }
    }
}

#[cfg_attr(not(any(test, feature = "_store")), expect(dead_code, reason = "only leases are lost"))]
impl RunProgress {
    /// Decides what becomes of a run whose attempt lost its lease or was cut off by a shutdown.
    pub fn recover(
        &mut self,
        reason: CancelReason,
        conditions: Conditions,
        settings: &Settings,
        now: Micros,
    ) -> NextStep {
        let (attempt, crashes) = (self.attempts, self.crashes);
        NextStep::End(match settings.policy.recover(crashes) {
            _ if conditions.cancel.is_some() => Outcome::Cancelled(CancelReason::Requested),
            _ if conditions.is_orphaned => Outcome::Cancelled(reason),
            RecoveryAction::Abandon => Outcome::Cancelled(reason),
            RecoveryAction::GiveUp => Outcome::failed(format!(
                "given up after {crashes} nodes were lost while running it"
            )),
            RecoveryAction::Rerun => {
                self.give_back(now);
                let (outcome, delay) = (Outcome::Cancelled(reason), Duration::ZERO);
                return NextStep::Retry { attempt, outcome, delay };
            }
        })
    }
}
