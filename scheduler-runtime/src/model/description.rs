//! All that is kept of one run, but for its log.

use chrono::{DateTime, Utc};
use scheduler_core::internal::{Micros, Payload, to_instant};
use serde_json::Value;
use smol_str::SmolStr;

use super::history::RunRecord;
use super::outcome::Outcome;
use super::pending::Run;
use super::status::RunState;

/// How many of a run's attempts are shown.
pub(crate) const MOST_ATTEMPTS: usize = 100;

/// A run with its attempts, its data and its progress, as [`Scheduler::describe_run`](crate::Scheduler::describe_run)
/// found it.
#[derive(Clone, Debug)]
pub struct RunDescription {
    run: Run,
    attempts: Vec<AttemptInfo>,
    data: Option<Payload>,
    progress: Option<Progress>,
}

/// One attempt of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptInfo {
    number: u32,
    node: Option<SmolStr>,
    pub(crate) end: Option<(Outcome, Micros)>,
}

/// What a handler has last passed to [`JobContext::progress`](crate::JobContext::progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub(crate) done: u64,
    pub(crate) total: u64,
    pub(crate) attempt: u32,
}

impl RunDescription {
    /// `earlier` has the attempts that another has followed, and `ends` each end that the run has had.
    pub(crate) fn new(
        run: Run,
        (earlier, ends): (Vec<AttemptInfo>, &[RunRecord]),
        data: Option<Payload>,
        progress: Option<Progress>,
    ) -> Self {
        let mut attempts = earlier;
        ends.iter().for_each(|end| AttemptInfo::add_last(&mut attempts, end));
        if let Run::Pending(status) = &run
            && matches!(status.state, RunState::Running | RunState::NodeLost)
        {
            attempts.push(AttemptInfo {
                number: status.attempt,
                node: status.node.clone(),
                end: None,
            });
        }
        attempts.drain(..attempts.len().saturating_sub(MOST_ATTEMPTS));
        Self { run, attempts, data, progress }
    }

    /// The run itself: what it waits for, or how it ended and its output.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Its latest 100 attempts, oldest first. One that was cut off by the loss of its node is made again under its
    /// number, and a [retry](crate::Scheduler::retry) counts from 1 again.
    pub fn attempts(&self) -> &[AttemptInfo] {
        &self.attempts
    }

    /// The data that it was enqueued or [asked for](crate::Scheduler::run_now_with) with. That of its job is not part
    /// of it. Memory lets go of it once the run has succeeded.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_deref()
    }

    /// How far it has got, or had when it ended, if its handler has said.
    pub fn progress(&self) -> Option<Progress> {
        self.progress
    }
}

impl AttemptInfo {
    pub(crate) fn ended(number: u32, node: Option<SmolStr>, outcome: Outcome, at: Micros) -> Self {
        Self { number, node, end: Some((outcome, at)) }
    }

    /// Adds the attempt that the run ended with, in its place. There is none if the run ended while it waited.
    pub(crate) fn add_last(attempts: &mut Vec<Self>, end: &RunRecord) {
        let Some(started) = end.started_at().map(|at| at.timestamp_micros()) else { return };
        let has_failed = |own: &Self| {
            let failure = own.end.as_ref().filter(|(outcome, _)| outcome.error().is_some());
            own.number == end.attempts()
                && failure.is_some_and(|(_, at)| (started..=end.ended_at).contains(at))
        };
        if end.attempts() > 0 && (end.outcome().is_success() || !attempts.iter().any(has_failed)) {
            let place = attempts
                .partition_point(|own| own.end.as_ref().is_some_and(|(_, at)| *at <= end.ended_at));
            let node = end.node().map(SmolStr::new);
            attempts.insert(
                place,
                Self::ended(end.attempts(), node, end.outcome().clone(), end.ended_at),
            );
        }
    }

    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// With a store, the name of the node that made it.
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.end.as_ref().map(|(outcome, _)| outcome)
    }

    /// When it ended, if it has.
    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        self.end.as_ref().map(|(_, at)| to_instant(*at))
    }
}

impl Progress {
    /// How much is done. It is never more than the total, unless that is 0.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// How much there is to do, or 0 if the handler doesn't know.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The attempt that reported it, which may be an earlier one than the run is at.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}
