//! A stored run from its lease to its end. It applies what
//! [`RunProgress`](crate::state::progress::RunProgress) decides, to the runs of jobs and to those that
//! have none alike.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use scheduler_core::internal::Micros;
use tokio::sync::OwnedSemaphorePermit;

use super::suspects::Suspects;
use super::{Results, StoredRun};
use crate::backend::store::sql::nodes::NodeIdentity;
use crate::backend::store::sql::queue::{Lease, RunFlags, limits_json};
use crate::backend::store::transaction::effects::StoreEffects;
use crate::backend::store::transaction::notices::StoreNotice;
use crate::backend::store::workflow::WorkflowChangeKind;
use crate::backend::store::workflow::steps::WorkflowInput;
use crate::model::alert::Alert;
use crate::model::description::AttemptInfo;
use crate::model::history::RunRecord;
use crate::model::node::NodeId;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::StepResults;
use crate::model::run::{RunId, RunInfo};
use crate::model::settings::Settings;
use crate::state::effects::Notice;
use crate::state::progress::{AttemptEnd, Clearance, NextStep, RunPhase, Waits};
use crate::state::run::{Firing, RunEnd};
use crate::state::timing::Timing;

/// What a run belongs to, under its lock: its job or, if it has none, its own row.
pub(crate) trait RunOwner: Send {
    /// The database's time.
    fn now(&self) -> Micros;
    /// The runs that have started. A run without a job is here from the first.
    fn runs(&self) -> &[StoredRun];
    fn parts(&mut self) -> (&mut [StoredRun], &Settings, &mut StoreEffects);
    fn info(&self, position: usize) -> RunInfo;
    /// The id of the run, if the owner is that run's own row.
    fn own_run(&self) -> Option<RunId> {
        None
    }
    /// The value of the metrics' `job` label.
    fn label(&self) -> &str;
    fn timing(&self, _position: usize) -> Timing {
        Timing::default()
    }
    fn workflow_input(&self, position: usize) -> WorkflowInput;
    /// Asks a run to stop, or takes it out of the queue. Returns whether there was one.
    fn request_cancel(&mut self, number: u64) -> bool;
    /// Queues the runs for the slots that are due by `now`.
    fn take_slots(&mut self, _now: Micros) {}
    /// The run's first lease has been given back unused.
    fn note_unstarted(&mut self) {}
    fn take_run(&mut self, position: usize) -> StoredRun;
    fn note_end(&mut self, firing: &Firing, end: RunEnd, record: RunRecord, results: StepResults);
}

/// What a claim has to give.
#[derive(Clone)]
pub(crate) struct Terms<'a> {
    pub identity: &'a NodeIdentity,
    /// One for each run that the node has a permit for.
    pub fences: Range<u64>,
    pub until: Micros,
    pub suspects: &'a Suspects,
}

/// A run that has been leased.
pub(crate) struct Leased {
    pub position: usize,
    /// Keeps other [suspects](super::suspects) away, if it is one.
    pub isolation: Option<OwnedSemaphorePermit>,
}

/// The leases that a transaction may recover.
#[derive(Default)]
pub(crate) struct Expired {
    /// Their rows are locked, so they can't be renewed meanwhile.
    pub fences: HashSet<u64>,
    /// Those whose handlers have [committed](super::completion) their success.
    pub completed: HashMap<u64, Ended>,
    /// Those of their nodes that had no other run.
    pub alone: HashSet<NodeId>,
    /// They are extended to this time instead, if it is still to come.
    pub grace_until: Micros,
}

/// How a node saw a leased run end.
#[derive(Clone)]
pub(crate) enum LeaseEnd {
    /// Its handler was never called.
    Unstarted,
    /// It holds a thread of a node that is shutting down.
    Abandoned,
    Ended(Box<Ended>),
}

#[derive(Clone)]
pub(crate) struct Ended {
    pub outcome: Outcome,
    /// Middleware may have kept the handler from being called.
    pub was_attempted: bool,
    /// The handler itself has ruled out another attempt.
    pub is_last: bool,
    pub waits: Waits,
    pub started: Micros,
    pub ended: Micros,
    pub results: Results,
}

impl dyn RunOwner + '_ {
    /// Begins an attempt that is due. A workflow's takes no lease, and a suspect's may be put off.
    pub fn begin_attempt(&mut self, position: usize, terms: &mut Terms<'_>) -> Option<Leased> {
        let now = self.now();
        let (runs, settings, _) = self.parts();
        let run = &mut runs[position];
        run.started.get_or_insert(now);
        if settings.is_workflow() || run.is_workflow() {
            run.progress.begin_attempt();
            self.orchestrate(position);
            return None;
        }
        let isolation = (terms.suspects.admit(run.progress.losses, now))
            .map_err(|until| run.progress.phase = RunPhase::Retrying { until })
            .ok()?;
        let (fence, node_id) = (terms.fences.next()?, terms.identity.id);
        run.progress.begin_attempt();
        run.lease = Some(Lease { fence, node_id, until: terms.until });
        run.node = Some(terms.identity.name.clone());
        run.flags -= RunFlags::OUTDATED;
        run.limits = limits_json(settings.limits());
        Some(Leased { position, isolation })
    }

    pub fn recover_runs(&mut self, expired: &Expired) {
        let now = self.now();
        let is_expired = |run: &StoredRun| {
            run.lease.is_some_and(|own| own.until <= now && expired.fences.contains(&own.fence))
        };
        while let Some(position) = self.position(is_expired) {
            let run = &mut self.parts().0[position];
            if let Some((&fence, ended)) =
                run.fence().and_then(|own| expired.completed.get_key_value(&own))
            {
                self.complete(fence, LeaseEnd::Ended(Box::new(ended.clone())));
            } else if expired.grace_until > now {
                run.lease.iter_mut().for_each(|lease| lease.until = expired.grace_until);
            } else if run.flags.contains(RunFlags::ABANDONED) {
                self.recover(position, CancelReason::Shutdown, now);
            } else {
                let was_alone = run.lease.is_some_and(|own| expired.alone.contains(&own.node_id));
                Suspects::note_loss(&mut run.progress, was_alone);
                self.recover(position, CancelReason::LeaseLost, now);
            }
        }
    }

    /// Returns whether the lease was still good.
    pub fn complete(&mut self, fence: u64, end: LeaseEnd) -> bool {
        let Some(position) = self.position(|run| run.fence() == Some(fence)) else { return false };
        let now = self.now();
        let run = &mut self.parts().0[position];
        match end {
            LeaseEnd::Unstarted => {
                let is_first = run.is_first_lease();
                run.progress.give_back(now);
                if is_first {
                    self.note_unstarted();
                }
                self.release_lease(position);
            }
            LeaseEnd::Abandoned => run.flags |= RunFlags::ABANDONED,
            LeaseEnd::Ended(ended) => {
                let is_lost = ended.outcome == Outcome::Cancelled(CancelReason::LeaseLost);
                if !is_lost || run.is_first_lease() {
                    run.note_survival(ended.started);
                }
                // The slots that came while it ran find it still active, however late they are seen.
                self.take_slots((ended.ended - 1).min(now));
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
        let (started, (waits, results)) = (ended, Default::default());
        let attempt =
            Ended { outcome, was_attempted: true, is_last: false, waits, started, ended, results };
        self.end_attempt(position, attempt);
        true
    }

    /// Ends the runs that wait for an attempt, if they are cancelled or their job is removed.
    pub fn end_unwanted_runs(&mut self) {
        let outcome = |(position, run): (usize, &StoredRun)| match run
            .is_waiting()
            .then(|| run.progress.clearance(&run.firing, run.conditions()))?
        {
            Clearance::End(outcome) => Some((position, outcome)),
            Clearance::Begin | Clearance::Hold => None,
        };
        while let Some((position, outcome)) = self.runs().iter().enumerate().find_map(outcome) {
            self.end_run(position, outcome, Results::default(), self.now());
        }
    }

    /// Cancels a run, active or queued, and returns whether there was one. One whose lease has run out
    /// ends here, as there may be no node left to recover it.
    pub fn cancel(&mut self, number: u64, expired: &Expired) -> bool {
        let is_found = self.request_cancel(number);
        self.stop_cancelled_runs();
        self.recover_runs(expired);
        is_found
    }

    /// Acts on the requests to cancel that no node with a lease will see.
    pub fn stop_cancelled_runs(&mut self) {
        let (now, (runs, _, effects)) = (self.now(), self.parts());
        for run in runs.iter().filter(|run| run.is_cancelling && run.is_orchestrating()) {
            effects.change_workflow(run.firing.number, now, WorkflowChangeKind::Cancel);
        }
        self.end_unwanted_runs();
    }

    fn position(&self, select: impl Fn(&StoredRun) -> bool) -> Option<usize> {
        self.runs().iter().position(select)
    }

    fn end_attempt(&mut self, position: usize, attempt: Ended) {
        let Ended { outcome, was_attempted, is_last, waits, ended, results, .. } = attempt;
        if let Outcome::Cancelled(reason @ (CancelReason::Shutdown | CancelReason::LeaseLost)) =
            outcome
        {
            return self.recover(position, reason, ended);
        }
        let (runs, settings, effects) = self.parts();
        let run = &mut runs[position];
        run.progress.attempts = run.progress.attempts.saturating_sub((!was_attempted).into());
        let end = AttemptEnd { outcome, is_last: is_last || !was_attempted, waits, at: ended };
        let conditions = run.conditions();
        let next = run.progress.end_attempt(end, conditions, settings, (&effects.id, &run.firing));
        self.proceed(position, next, results, ended, StoreNotice::Failed);
    }

    fn recover(&mut self, position: usize, reason: CancelReason, at: Micros) {
        let now = self.now();
        let (runs, settings, _) = self.parts();
        let run = &mut runs[position];
        let next = run.progress.recover(reason, run.conditions(), settings, now);
        self.proceed(position, next, Results::default(), at, StoreNotice::GivenUp);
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
        match next {
            NextStep::Retry { attempt, outcome, delay } => {
                let (run, node) = (self.info(position), self.runs()[position].node.clone());
                let ended = AttemptInfo::ended(attempt, node, outcome.clone(), at);
                let notices = &mut self.parts().2.notices;
                notices.push(StoreNotice::AttemptEnded(run.id, ended));
                notices.push(StoreNotice::Common(Notice::Retrying {
                    run,
                    attempt,
                    outcome,
                    delay,
                }));
                self.release_lease(position);
            }
            NextStep::Snooze(delay) => {
                let notice = Notice::Snoozed { run: self.info(position), delay };
                self.parts().2.notices.push(StoreNotice::Common(notice));
                self.release_lease(position);
            }
            NextStep::End(outcome) => {
                if outcome.error().is_some() && self.runs()[position].lease.is_some() {
                    let failed = failed(self.info(position), outcome.clone());
                    self.parts().2.notices.push(failed);
                }
                self.end_run(position, outcome, results, at);
            }
        }
    }

    fn release_lease(&mut self, position: usize) {
        let run = &mut self.parts().0[position];
        (run.lease, run.flags) = (None, run.flags - RunFlags::ABANDONED);
        self.end_unwanted_runs();
    }

    pub fn end_run(&mut self, position: usize, outcome: Outcome, mut results: Results, at: Micros) {
        let (info, run) = (self.info(position), self.take_run(position));
        let (firing, is_workflow, of_step) =
            (run.firing, run.is_workflow(), std::mem::take(&mut results.step));
        let (end, record) = run.end(info, outcome, results, at);
        if is_workflow {
            let close = WorkflowChangeKind::Close(end.outcome.clone());
            self.parts().2.change_workflow(firing.number, record.ended_at, close);
        }
        if let Some(alert) = Alert::of_failure(&record.run, record.ended_at) {
            let (_, settings, effects) = self.parts();
            effects.alerts.push((settings.policy.on_failure.clone(), alert));
        }
        self.note_end(&firing, end, record, of_step);
    }
}
