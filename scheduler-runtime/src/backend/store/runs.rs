//! Leasing a stored job's runs, and applying to its row what [`RunProgress`] decides for them.

use scheduler_core::internal::Payload;
use std::ops::Range;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Now};
use serde_json::Value;

use super::format::StoredLease;
use super::job::StoredJob;
use super::notices::StoreNotice;
use super::sql::nodes::NodeIdentity;
use super::stored_run::StoredRun;
use super::workflow::WorkflowChangeKind;
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::run::RunInfo;
use crate::model::settings::Settings;
use crate::state::effects::Notice;
use crate::state::job::JobRecord;
use crate::state::progress::{AttemptEnd, Clearance, NextStep};
use crate::state::run::RunEnd;

/// What a claim has to give.
pub(super) struct Terms<'a> {
    pub identity: &'a NodeIdentity,
    /// One for each run that the node has a permit for.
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
    pub saved: Option<Payload>,
    /// The branches that a step chose.
    pub chosen: Option<Vec<usize>>,
}

impl StoredJob {
    /// Queues the runs for the slots that are due by `now`.
    pub fn take_slots(&mut self, now: Micros) {
        if self.is_movable() && !self.machine.is_paused() {
            let mut due: Vec<_> = (self.machine.triggers.iter().enumerate())
                .filter_map(|(index, active)| Some((active.cursor.deadline()?.at, index)))
                .filter(|(at, _)| *at <= now)
                .collect();
            due.sort_unstable();
            for (_, index) in due {
                self.machine.fire(index, Now { wall: now, steady: now });
            }
        }
    }

    /// Begins an attempt at each run that can have one, and returns the positions of those that it
    /// has leased, which a workflow's aren't.
    pub fn lease_runs(&mut self, terms: &mut Terms<'_>) -> Vec<usize> {
        let (is_workflow, job, now) = (self.is_workflow(), &mut self.machine, self.now);
        let is_ready = |run: &StoredRun| {
            run.progress.waits_until().is_some_and(|at| at <= now.wall)
                && !job.is_held_back(&run.firing)
        };
        let mut ready: Vec<_> =
            (0..job.running.len()).filter(|at| is_ready(&job.running[*at])).collect();
        let permits = terms.fences.clone().count();
        while ready.len() < permits
            && let Some(run) = job.start_next(now)
        {
            ready.push(job.running.len());
            job.running.push(StoredRun::new(run, now.wall));
        }
        ready.truncate(permits);
        self.has_had_turn = !ready.is_empty();
        ready.retain(|&position| {
            let run = &mut self.machine.running[position];
            run.lease_end = run.until();
            run.progress.begin_attempt();
            if is_workflow || run.is_workflow {
                self.orchestrate(position);
                return false;
            }
            let (node_id, node) = (terms.identity.id, terms.identity.name.clone());
            run.lease = terms.fences.next().map(|fence| StoredLease {
                fence,
                node_id,
                node,
                abandoned: false,
            });
            (run.lease_end, run.is_outdated, run.last_node) = (terms.until, false, None);
            true
        });
        ready
    }

    /// Returns whether the run is asked to stop, or `None` if the lease is lost.
    pub fn renew(&mut self, fence: u64, until: Micros) -> Option<bool> {
        let run = self.machine.running.iter_mut().find(|run| run.fence() == Some(fence))?;
        run.lease_end = until;
        Some(run.is_cancelling)
    }

    /// Recovers the runs whose leases have run out, or gives them until `grace_until` if that is later.
    pub fn recover_runs(&mut self, grace_until: Micros) {
        let now = self.now.wall;
        while let Some(position) = self.position(|run| run.is_leased() && run.lease_end <= now) {
            let run = &mut self.machine.running[position];
            if grace_until > now {
                run.lease_end = grace_until;
            } else if run.lease.as_ref().is_some_and(|lease| lease.abandoned) {
                self.recover(position, CancelReason::Shutdown, now);
            } else {
                run.progress.crashes += 1;
                self.recover(position, CancelReason::LeaseLost, now);
            }
        }
    }

    /// Returns whether the lease was still good.
    pub fn complete(&mut self, fence: u64, completion: Completion) -> bool {
        let Some(position) = self.position(|run| run.fence() == Some(fence)) else { return false };
        let run = &mut self.machine.running[position];
        match completion {
            Completion::Unstarted => {
                run.progress.give_back(self.now.wall);
                self.release_lease(position);
            }
            Completion::Abandoned => run.lease.iter_mut().for_each(|own| own.abandoned = true),
            Completion::Ended(ended) => {
                if (run.progress.attempts, run.progress.crashes) == (1, 0) {
                    run.started = ended.started;
                }
                // The slots that came while it ran find it still active, however late they are seen.
                self.take_slots((ended.ended - 1).min(self.now.wall));
                self.end_attempt(position, *ended);
            }
        }
        true
    }

    /// Ends an attempt at a workflow's run, and returns whether there was one.
    pub fn end_orchestration(&mut self, number: u64, outcome: Outcome, ended: Micros) -> bool {
        let is_meant = |run: &StoredRun| run.firing.number == number && run.is_orchestrating();
        let Some(position) = self.position(is_meant) else { return false };
        self.take_slots(ended - 1);
        let (started, (output, saved, chosen)) =
            (self.machine.running[position].started, Default::default());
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

    /// Ends the runs that wait for another attempt, if they are cancelled or their job is removed.
    pub fn end_unwanted_runs(&mut self) {
        let outcome = |(position, run): (usize, &StoredRun)| match run
            .is_waiting()
            .then(|| run.progress.clearance(&run.firing, run.conditions()))?
        {
            Clearance::End(outcome) => Some((position, outcome)),
            Clearance::Begin | Clearance::Hold => None,
        };
        while let Some((position, outcome)) =
            self.machine.running.iter().enumerate().find_map(outcome)
        {
            self.end_run(position, outcome, (None, None), self.now.wall);
        }
    }

    /// Cancels a run, active or queued, and returns whether there was one.
    pub fn cancel(&mut self, number: u64) -> bool {
        let is_found = self.machine.cancel(number, self.now);
        if self.position(|run| run.firing.number == number && run.is_orchestrating()).is_some() {
            self.machine.effects.change_workflow(number, self.now.wall, WorkflowChangeKind::Cancel);
        }
        self.end_unwanted_runs();
        is_found
    }

    fn position(&self, select: impl Fn(&StoredRun) -> bool) -> Option<usize> {
        self.machine.running.iter().position(select)
    }

    fn end_attempt(&mut self, position: usize, attempt: Ended) {
        let Ended { outcome, was_attempted, is_last, ended, output, saved, chosen, .. } = attempt;
        self.machine.effects.chosen = chosen;
        if let Outcome::Cancelled(reason @ (CancelReason::Shutdown | CancelReason::LeaseLost)) =
            outcome
        {
            return self.recover(position, reason, ended);
        }
        let (JobRecord { running, settings, .. }, id) =
            (&mut *self.machine.record, &self.machine.effects.id);
        let (run, settings) = (&mut running[position], Settings::or_default(settings));
        run.progress.attempts -= u32::from(!was_attempted);
        let (end, conditions) = (
            AttemptEnd { outcome, is_last: is_last || !was_attempted, at: ended },
            run.conditions(),
        );
        let next = run.progress.end_attempt(end, conditions, settings, (id, &run.firing));
        self.proceed(position, next, (output, saved), ended, StoreNotice::Failed);
    }

    fn recover(&mut self, position: usize, reason: CancelReason, at: Micros) {
        let JobRecord { running, settings, .. } = &mut *self.machine;
        let (run, settings) = (&mut running[position], Settings::or_default(settings));
        let next = run.progress.recover(reason, run.conditions(), settings, self.now.wall);
        self.proceed(position, next, (None, None), at, StoreNotice::GivenUp);
    }

    /// `failed` makes the notice for a leased run that ends with an error.
    fn proceed(
        &mut self,
        position: usize,
        next: NextStep,
        results: Results,
        at: Micros,
        failed: fn(RunInfo, Outcome) -> StoreNotice,
    ) {
        let job = &mut self.machine;
        match next {
            NextStep::Retry { attempt, outcome, delay } => {
                let run = job.running[position].info(job.job_ref());
                job.notify(Notice::Retrying { run, attempt, outcome, delay });
                self.release_lease(position);
            }
            NextStep::End(outcome) => {
                let run = &job.running[position];
                if outcome.error().is_some() && run.is_leased() {
                    let failed = failed(run.info(job.job_ref()), outcome.clone());
                    job.effects.notices.push(failed);
                }
                self.end_run(position, outcome, results, at);
            }
        }
    }

    fn release_lease(&mut self, position: usize) {
        let run = &mut self.machine.running[position];
        run.last_node = run.lease.take().map(|lease| lease.node);
        self.end_unwanted_runs();
    }

    fn end_run(&mut self, position: usize, outcome: Outcome, (output, saved): Results, at: Micros) {
        let job = &mut self.machine;
        let run = job.running.remove(position);
        let info = run.info(job.job_ref());
        let mut end = RunEnd {
            outcome,
            failure: run.progress.failure,
            attempts: run.progress.attempts,
            started: run.started,
            duration: (at - run.started).max(0),
            saved: saved.filter(|_| !run.is_outdated),
            is_orphaned: run.is_orphaned,
        };
        let ended_at = end.started + end.duration;
        job.end_run(&run.firing, &mut end, ended_at, self.now);
        let finished = end.finished(info, &run.firing, output, run.is_workflow);
        if run.is_workflow {
            let close = WorkflowChangeKind::Close(end.outcome);
            job.effects.change_workflow(run.firing.number, ended_at, close);
        }
        let lease = run.lease.map(|lease| (lease.node_id, lease.node, lease.fence));
        job.effects.record_end(RunRecord::new(finished, ended_at, lease), self.now.wall);
    }
}

/// An attempt's output, and the data that it saved.
type Results = (Option<Arc<Value>>, Option<Payload>);
