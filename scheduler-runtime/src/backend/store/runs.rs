//! A stored job's runs from their start to their end: leases, retries and recovery.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{
    History, Micros, Now, RecoveryAction, to_duration, to_instant, to_micros,
};
use serde_json::Value;

use super::format::{StoredAttempt, StoredFiring, StoredLease};
use super::job::StoredJob;
use super::notices::News;
use super::sql::nodes::NodeIdentity;
use super::workflow::WorkflowChangeKind;
use crate::handler::active_run::Firing;
use crate::handler::job::Settings;
use crate::handler::record::{Flag, RunControl, RunDetails};
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::FinishedRun;
use crate::model::status::{RunState, RunStatus};
use crate::state::job::Locked;
use crate::state::queue::QueuedRun;

pub(super) struct StoredRun {
    pub firing: Firing,
    /// Stands for it in its job's `running`.
    pub record: Arc<RunControl>,
    pub attempt_state: StoredAttempt,
}

/// What a claim has to give.
pub(super) struct Terms<'a> {
    pub identity: &'a NodeIdentity,
    /// One for each run that the node has room for.
    pub fences: Range<u64>,
    pub until: Micros,
}

/// How a node saw a leased run end.
#[derive(Clone)]
pub(super) enum Completion {
    /// Its handler was never called.
    Unstarted,
    /// It holds a thread of a node that is shutting down.
    Abandoned,
    Ended(Box<Ended>),
}

#[derive(Clone)]
pub(super) struct Ended {
    pub outcome: Outcome,
    /// Middleware may have kept the handler from being called.
    pub was_attempted: bool,
    /// The handler itself has ruled out another attempt.
    pub is_last: bool,
    pub started: Micros,
    pub ended: Micros,
    pub output: Option<Arc<Value>>,
    pub saved: Option<Arc<Value>>,
    /// The branches that a step chose.
    pub chosen: Option<Vec<usize>>,
}

impl StoredRun {
    fn new(request: QueuedRun, attempt_state: StoredAttempt, job: &mut Locked<'_>) -> Self {
        let QueuedRun { firing, details } = request;
        let mut record = RunControl::new(firing.number, firing.slot.scheduled);
        record.details = details;
        record.set(Flag::Orphaned, attempt_state.orphaned);
        let record = Arc::new(record);
        job.running.records().push(Arc::clone(&record));
        Self { firing, record, attempt_state }
    }

    pub fn read((run, attempt_state): (StoredFiring, StoredAttempt), job: &mut Locked<'_>) -> Self {
        let (firing, details) = run.read();
        Self::new(QueuedRun { firing, details }, attempt_state, job)
    }

    pub fn form(&self) -> (StoredFiring, StoredAttempt) {
        let attempt_state =
            StoredAttempt { orphaned: self.is_orphaned(), ..self.attempt_state.clone() };
        (StoredFiring::new(&self.firing, self.details()), attempt_state)
    }

    pub fn details(&self) -> Option<&RunDetails> {
        self.record.details.as_deref()
    }

    pub fn is_leased(&self) -> bool {
        self.attempt_state.lease.is_some()
    }

    /// Whether it waits for its next attempt.
    pub fn is_resting(&self) -> bool {
        !self.is_leased() && !self.attempt_state.is_orchestrating
    }

    pub fn fence(&self) -> Option<u64> {
        self.attempt_state.lease.as_ref().map(|lease| lease.fence)
    }

    pub fn is_orphaned(&self) -> bool {
        self.record.is(Flag::Orphaned)
    }
}

impl StoredJob {
    pub fn run_statuses(&self) -> Vec<RunStatus> {
        let status = |run: &StoredRun| {
            let StoredAttempt {
                started,
                attempt,
                until,
                lease,
                last_node,
                failure,
                cancelling,
                ..
            } = run.attempt_state.clone();
            RunStatus {
                info: self.entry.lock().info_of(&run.record),
                state: match () {
                    () if run.is_resting() => RunState::Retrying,
                    () if run.is_leased() && until <= self.now.wall => RunState::NodeLost,
                    () => RunState::Running,
                },
                attempt,
                started_at: Some(to_instant(started)),
                holder: lease.as_ref().map(|lease| lease.node_id),
                node: lease.map(|lease| lease.node).or(last_node),
                failed_attempt: failure.map(Into::into),
                next_attempt_at: run.is_resting().then(|| to_instant(until)),
                is_cancelling: cancelling,
            }
        };
        self.active.iter().map(status).collect()
    }

    /// Lines up the slots that are due by `now`.
    pub fn take_slots(&mut self, now: Micros) {
        let mut job = self.entry.lock();
        if self.is_movable() && !job.is_paused() {
            let mut due: Vec<_> = (job.triggers.iter().enumerate())
                .filter_map(|(index, active)| Some((active.cursor.deadline()?.at, index)))
                .filter(|(at, _)| *at <= now)
                .collect();
            due.sort_unstable();
            for (_, index) in due {
                job.take_due(index, Now { wall: now, steady: now });
            }
        }
    }

    /// Sets going the runs that can start or go on, and returns the positions in `going` of those
    /// that it has leased, which a workflow's aren't.
    pub fn lease_runs(&mut self, terms: &mut Terms<'_>) -> Vec<usize> {
        let is_workflow = self.is_workflow();
        let (mut job, now) = (self.entry.lock(), self.now);
        let is_ready = |run: &StoredRun| {
            run.is_resting()
                && run.attempt_state.until <= now.wall
                && !job.is_held_back(&run.firing)
        };
        let mut ready: Vec<_> =
            (0..self.active.len()).filter(|at| is_ready(&self.active[*at])).collect();
        let room = terms.fences.clone().count();
        while ready.len() < room
            && let Some(position) = job.first_startable()
            && let Some(request) = job.extra().queue.remove(position)
        {
            let trigger = job.position(&request.firing);
            job.count_start(trigger, &request.firing, now);
            let attempt_state = StoredAttempt {
                started: now.wall,
                attempt: 1,
                until: now.wall,
                ..StoredAttempt::default()
            };
            ready.push(self.active.len());
            self.active.push(StoredRun::new(request, attempt_state, &mut job));
        }
        drop(job);
        ready.truncate(room);
        self.has_had_turn = !ready.is_empty();
        let (conducted, ready): (Vec<_>, Vec<_>) = ready
            .into_iter()
            .partition(|at| is_workflow || self.active[*at].attempt_state.is_workflow);
        conducted.into_iter().for_each(|position| self.orchestrate(position));
        for (position, fence) in ready.iter().zip(&mut terms.fences) {
            let (node_id, node) = (terms.identity.id, terms.identity.name.clone());
            let attempt_state = &mut self.active[*position].attempt_state;
            attempt_state.lease = Some(StoredLease { fence, node_id, node, abandoned: false });
            (attempt_state.until, attempt_state.outdated, attempt_state.last_node) =
                (terms.until, false, None);
        }
        ready
    }

    /// Returns whether the run is asked to stop, or `None` if the lease is lost.
    pub fn renew(&mut self, fence: u64, until: Micros) -> Option<bool> {
        let run = self.active.iter_mut().find(|run| run.fence() == Some(fence))?;
        run.attempt_state.until = until;
        Some(run.attempt_state.cancelling)
    }

    /// Recovers the runs whose leases have run out, or gives them until `reprieve` if that is later.
    pub fn recover_runs(&mut self, grace_until: Micros) {
        let now = self.now.wall;
        while let Some(position) =
            self.active.iter().position(|run| run.is_leased() && run.attempt_state.until <= now)
        {
            let StoredAttempt { until, lease, crashes, .. } =
                &mut self.active[position].attempt_state;
            if grace_until > now {
                *until = grace_until;
            } else if lease.as_ref().is_some_and(|lease| lease.abandoned) {
                self.cut_off(position, CancelReason::Shutdown, now);
            } else {
                *crashes += 1;
                self.cut_off(position, CancelReason::LeaseLost, now);
            }
        }
    }

    /// Returns whether the lease was still good.
    pub fn complete(&mut self, fence: u64, completion: Completion) -> bool {
        let Some(position) = self.active.iter().position(|run| run.fence() == Some(fence)) else {
            return false;
        };
        let attempt_state = &mut self.active[position].attempt_state;
        match completion {
            Completion::Unstarted => self.rest(position, self.now.wall),
            Completion::Abandoned => {
                attempt_state.lease.iter_mut().for_each(|own| own.abandoned = true)
            }
            Completion::Ended(ended) => {
                if (attempt_state.attempt, attempt_state.crashes) == (1, 0) {
                    attempt_state.started = ended.started;
                }
                // The slots that came while it ran find it still going, however late they are seen.
                self.take_slots((ended.ended - 1).min(self.now.wall));
                self.end_attempt(position, *ended);
            }
        }
        true
    }

    /// Ends an attempt at a workflow's run, and returns whether there was one.
    pub fn end_orchestration(&mut self, number: u64, outcome: Outcome, ended: Micros) -> bool {
        let is_meant =
            |run: &StoredRun| run.firing.number == number && run.attempt_state.is_orchestrating;
        let Some(position) = self.active.iter().position(is_meant) else { return false };
        self.take_slots(ended - 1);
        self.active[position].attempt_state.is_orchestrating = false;
        let (started, output, saved, chosen) =
            (self.active[position].attempt_state.started, None, None, None);
        let attempt = Ended {
            outcome,
            was_attempted: true,
            is_last: false,
            started,
            ended,
            output,
            saved,
            chosen,
        };
        self.end_attempt(position, attempt);
        true
    }

    fn end_attempt(&mut self, position: usize, attempt: Ended) {
        let Ended { outcome, was_attempted, is_last, ended, output, saved, chosen, .. } = attempt;
        self.chosen = chosen;
        if let Outcome::Cancelled(reason @ (CancelReason::Shutdown | CancelReason::LeaseLost)) =
            outcome
        {
            return self.cut_off(position, reason, ended);
        }
        let (run, mut job) = (&self.active[position], self.entry.lock());
        let StoredAttempt { attempt, cancelling, outdated, .. } = run.attempt_state;
        if outcome.is_success() && saved.is_some() && !outdated && !run.is_orphaned() {
            job.extra().saved = saved;
        }
        let delay = Settings::or_default(&job.settings).retry_delay(
            attempt,
            self.id(),
            run.firing.slot.scheduled,
        );
        let delay = delay.filter(|_| was_attempted && !is_last);
        drop(job);
        match delay.filter(|_| outcome.is_worth_retrying() && !cancelling && !run.is_orphaned()) {
            Some(delay) => {
                self.tell_of_retry(position, &outcome, delay);
                let attempt_state = &mut self.active[position].attempt_state;
                (attempt_state.attempt, attempt_state.failure) =
                    (attempt.saturating_add(1), Some((&outcome).into()));
                self.rest(position, ended + to_micros(delay));
            }
            None => {
                let run = &mut self.active[position];
                run.attempt_state.attempt -= u32::from(!was_attempted);
                // A run that has made an attempt isn't skipped, whatever middleware says of the next.
                let outcome = match (outcome, run.attempt_state.failure.clone()) {
                    (Outcome::Skipped(_), Some(failure)) => failure.into(),
                    (outcome, _) => outcome,
                };
                if outcome.error().is_some() && run.is_leased() {
                    let info = self.entry.lock().info_of(&run.record);
                    self.news.push(News::Failed(info, outcome.clone()));
                }
                self.end_run(position, outcome, output, ended);
            }
        }
    }

    /// A run that is cut off has had no failed attempt.
    fn cut_off(&mut self, position: usize, reason: CancelReason, at: Micros) {
        let run = &self.active[position];
        let StoredAttempt { crashes, cancelling, .. } = run.attempt_state;
        let aftermath = self.entry.lock().policy().recover(crashes);
        let outcome = match aftermath {
            _ if cancelling => Outcome::Cancelled(CancelReason::Requested),
            _ if run.is_orphaned() => Outcome::Cancelled(reason),
            RecoveryAction::Abandon => Outcome::Cancelled(reason),
            RecoveryAction::GiveUp => {
                let why = format!("given up after {crashes} nodes were lost while running it");
                let (run, outcome) = (self.entry.lock().info_of(&run.record), Outcome::failed(why));
                self.news.push(News::GivenUp(run, outcome.clone()));
                outcome
            }
            RecoveryAction::Rerun => {
                self.tell_of_retry(position, &Outcome::Cancelled(reason), Duration::ZERO);
                return self.rest(position, self.now.wall);
            }
        };
        self.end_run(position, outcome, None, at);
    }

    fn tell_of_retry(&mut self, position: usize, outcome: &Outcome, delay: Duration) {
        self.gather_news();
        let run = &self.active[position];
        let info = self.entry.lock().info_of(&run.record);
        let (attempt, outcome) = (run.attempt_state.attempt, outcome.clone());
        self.news.push(News::Retrying { run: info, attempt, outcome, delay });
    }

    /// Takes a run's lease, and has it wait for the next.
    fn rest(&mut self, position: usize, until: Micros) {
        let attempt_state = &mut self.active[position].attempt_state;
        attempt_state.last_node = attempt_state.lease.take().map(|lease| lease.node);
        attempt_state.until = until;
        self.end_unwanted_runs();
    }

    /// Ends the runs that wait for another attempt, if they are cancelled or their job is removed.
    pub fn end_unwanted_runs(&mut self) {
        let is_unwanted = |run: &StoredRun| {
            run.is_resting() && (run.attempt_state.cancelling || run.is_orphaned())
        };
        while let Some(position) = self.active.iter().position(is_unwanted) {
            let attempt_state = &mut self.active[position].attempt_state;
            let outcome = match attempt_state.failure.clone() {
                _ if attempt_state.cancelling => Outcome::Cancelled(CancelReason::Requested),
                Some(failure) => failure.into(),
                None => Outcome::Skipped(SkipReason::Removed),
            };
            attempt_state.attempt = attempt_state.attempt.saturating_sub(1);
            self.end_run(position, outcome, None, self.now.wall);
        }
    }

    fn end_run(
        &mut self,
        position: usize,
        outcome: Outcome,
        output: Option<Arc<Value>>,
        ended: Micros,
    ) {
        let run = self.active.remove(position);
        let (is_orphaned, StoredRun { firing, record, attempt_state }) = (run.is_orphaned(), run);
        let (started, duration) = (attempt_state.started, (ended - attempt_state.started).max(0));
        let (attempts, failed) = (attempt_state.attempt, attempt_state.failure.map(Outcome::from));
        let mut job = self.entry.lock();
        job.running.remove(firing.number);
        if !is_orphaned {
            job.count(&outcome, failed.as_ref(), attempts, started, duration);
        }
        job.note_end(&firing, &outcome, self.now);
        job.follow_run(&firing, Some(History { started, completed: started + duration }), self.now);
        let run = FinishedRun {
            info: job.info_of(&record),
            outcome,
            started_at: Some(to_instant(started)),
            duration: to_duration(duration),
            lateness: to_duration(started - firing.slot.due),
            attempts,
            output,
            earlier_error: None,
            is_workflow: attempt_state.is_workflow,
        }
        .after(failed.as_ref());
        drop(job);
        self.gather_news();
        let lease = attempt_state.lease.map(|lease| (lease.node_id, lease.node, lease.fence));
        if attempt_state.is_workflow {
            self.change_workflow(
                firing.number,
                started + duration,
                WorkflowChangeKind::Close(run.outcome.clone()),
            );
        }
        self.tell_of_end(RunRecord::new(run, started + duration, lease));
    }

    /// Cancels a run, going or waiting, and returns whether there was one.
    pub fn cancel(&mut self, number: u64) -> bool {
        let Some(run) = self.active.iter_mut().find(|run| run.firing.number == number) else {
            return self.entry.lock().cancel(number, self.now);
        };
        run.attempt_state.cancelling = true;
        if run.attempt_state.is_orchestrating {
            self.change_workflow(number, self.now.wall, WorkflowChangeKind::Cancel);
        }
        self.end_unwanted_runs();
        true
    }
}
