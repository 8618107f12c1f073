//! When a job that is expected to succeed now and then is overdue.
//!
//! It is overdue from its deadline until its next success, and is alerted for once in that time. A pause suspends
//! both. After a resume the time counts afresh, unless the job was overdue already.

use scheduler_core::internal::{Micros, Now, to_micros};
use serde::{Deserialize, Serialize};

use super::effects::{ActiveRuns, Effects, Notice, Storage};
use super::job::{JobMachine, JobRecord};
use crate::model::alert::Alert;

/// In a store it is JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Expectation {
    /// The job's last success, or else when one began to be expected.
    since: Micros,
    #[serde(default)]
    pub has_alerted: bool,
}

impl<S: Storage> JobRecord<S> {
    #[inline]
    pub fn expectation(&self) -> Option<Expectation> {
        self.extra.as_ref()?.expectation
    }

    /// From when the job is overdue.
    pub fn success_due_at(&self) -> Option<Micros> {
        let (since, within) = (self.expectation()?.since, self.policy().expect_success_within?);
        (!self.is_paused()).then(|| since.saturating_add(to_micros(within)))
    }

    /// When a backend has to [check](JobMachine::check_overdue) the job.
    pub fn alert_at(&self) -> Option<Micros> {
        self.success_due_at().filter(|_| self.expectation().is_some_and(|own| !own.has_alerted))
    }
}

impl<E: Effects> JobMachine<E> {
    /// Follows a change to the job's definition.
    #[inline]
    pub(super) fn expect_success(&mut self, now: Now) {
        if self.policy().expect_success_within.is_some() || self.expectation().is_some() {
            let kept = self.expectation().filter(|_| self.policy().expect_success_within.is_some());
            // A longer time may have ended its being overdue, and it can then become so again.
            let is_overdue = self.success_due_at().is_none_or(|at| at <= now.wall);
            let kept =
                kept.map(|own| Expectation { has_alerted: own.has_alerted && is_overdue, ..own });
            self.set_expectation(kept.unwrap_or(Expectation::new(now.wall)));
        }
    }

    /// A job that has finished with a success is expected to have no other.
    #[inline]
    pub(super) fn note_success(&mut self, at: Micros) {
        if self.expectation().is_some() {
            self.set_expectation(Expectation::new(at));
            if self.is_finished() {
                self.extra().expectation = None;
            }
        }
    }

    pub(super) fn note_resume(&mut self, now: Now) {
        if self.expectation().is_some_and(|own| !own.has_alerted) {
            self.set_expectation(Expectation::new(now.wall));
        }
    }

    /// Returns the alert to raise, if the job has just become overdue.
    pub fn check_overdue(&mut self, now: Now) -> Option<Alert> {
        let (expectation, within) = (self.expectation()?, self.policy().expect_success_within?);
        let has_come = self.alert_at()? <= now.wall;
        self.set_expectation(Expectation { has_alerted: has_come, ..expectation });
        has_come.then(|| {
            let active = self.running.statuses(self.job_ref(), now).first().map(|run| run.info.id);
            let alert = Alert::of_overdue(self.id(), within, active, now.wall);
            self.notify(Notice::Overdue(alert.reason().into()));
            alert
        })
    }

    #[cold]
    fn set_expectation(&mut self, expectation: Expectation) {
        self.extra().expectation = self.policy().expect_success_within.map(|_| expectation);
        self.effects.watch_for_success(&mut self.record);
    }
}

impl Expectation {
    fn new(since: Micros) -> Self {
        Self { since, has_alerted: false }
    }
}
