//! A stored job's runs from their start to their end: leases, retries and recovery.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{
    Aftermath, History, Micros, Now, to_duration, to_instant, to_micros,
};
use serde_json::Value;

use super::form::{LeaseForm, RunForm, Standing};
use super::job::StoredJob;
use super::news::News;
use super::sql::nodes::Member;
use super::workflow::MoveKind;
use crate::handler::active_run::Firing;
use crate::handler::job::Settings;
use crate::handler::record::{Details, Flag, Record};
use crate::model::history::RunRecord;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::FinishedRun;
use crate::model::status::{RunState, RunStatus};
use crate::state::job::Locked;
use crate::state::queue::Request;

pub(super) struct Going {
    pub firing: Firing,
    /// Stands for it in its job's `running`.
    pub record: Arc<Record>,
    pub standing: Standing,
}

/// What a claim has to give.
pub(super) struct Terms<'a> {
    pub member: &'a Member,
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

impl Going {
    fn new(request: Request, standing: Standing, job: &mut Locked<'_>) -> Self {
        let Request { firing, details } = request;
        let mut record = Record::new(firing.number, firing.slot.scheduled);
        record.details = details;
        record.set(Flag::Orphaned, standing.orphaned);
        let record = Arc::new(record);
        job.running.records().push(Arc::clone(&record));
        Self { firing, record, standing }
    }

    pub fn read((run, standing): (RunForm, Standing), job: &mut Locked<'_>) -> Self {
        let (firing, details) = run.read();
        Self::new(Request { firing, details }, standing, job)
    }

    pub fn form(&self) -> (RunForm, Standing) {
        let standing = Standing { orphaned: self.is_orphaned(), ..self.standing.clone() };
        (RunForm::new(&self.firing, self.details()), standing)
    }

    pub fn details(&self) -> Option<&Details> {
        self.record.details.as_deref()
    }

    pub fn is_leased(&self) -> bool {
        self.standing.lease.is_some()
    }

    /// Whether it waits for its next attempt.
    pub fn is_resting(&self) -> bool {
        !self.is_leased() && !self.standing.conducting
    }

    pub fn fence(&self) -> Option<u64> {
        self.standing.lease.as_ref().map(|lease| lease.fence)
    }

    pub fn is_orphaned(&self) -> bool {
        self.record.is(Flag::Orphaned)
    }
}

impl StoredJob {
    pub fn run_statuses(&self) -> Vec<RunStatus> {
        let status = |run: &Going| {
            let Standing { started, attempt, until, lease, last_node, setback, cancelling, .. } =
                run.standing.clone();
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
                failed_attempt: setback.map(Into::into),
                next_attempt_at: run.is_resting().then(|| to_instant(until)),
                is_cancelling: cancelling,
            }
        };
        self.going.iter().map(status).collect()
    }

    /// Lines up the slots that are due by `now`.
    pub fn take_slots(&mut self, now: Micros) {
        let mut job = self.entry.lock();
        if self.is_movable() && !job.is_paused() {
            let mut due: Vec<_> = (job.triggers.iter().enumerate())
                .filter_map(|(index, armed)| Some((armed.cursor.deadline()?.at, index)))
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
        let is_ready = |run: &Going| {
            run.is_resting() && run.standing.until <= now.wall && !job.holds_back(&run.firing)
        };
        let mut ready: Vec<_> =
            (0..self.going.len()).filter(|at| is_ready(&self.going[*at])).collect();
        let room = terms.fences.clone().count();
        while ready.len() < room
            && let Some(position) = job.first_startable()
            && let Some(request) = job.extra().line.remove(position)
        {
            let trigger = job.position(&request.firing);
            job.count_start(trigger, &request.firing, now);
            let standing =
                Standing { started: now.wall, attempt: 1, until: now.wall, ..Standing::default() };
            ready.push(self.going.len());
            self.going.push(Going::new(request, standing, &mut job));
        }
        drop(job);
        ready.truncate(room);
        self.has_had_turn = !ready.is_empty();
        let (conducted, ready): (Vec<_>, Vec<_>) =
            ready.into_iter().partition(|at| is_workflow || self.going[*at].standing.is_workflow);
        conducted.into_iter().for_each(|position| self.conduct(position));
        for (position, fence) in ready.iter().zip(&mut terms.fences) {
            let (node_id, node) = (terms.member.id, terms.member.name.clone());
            let standing = &mut self.going[*position].standing;
            standing.lease = Some(LeaseForm { fence, node_id, node, abandoned: false });
            (standing.until, standing.outdated, standing.last_node) = (terms.until, false, None);
        }
        ready
    }

    /// Returns whether the run is asked to stop, or `None` if the lease is lost.
    pub fn renew(&mut self, fence: u64, until: Micros) -> Option<bool> {
        let run = self.going.iter_mut().find(|run| run.fence() == Some(fence))?;
        run.standing.until = until;
        Some(run.standing.cancelling)
    }

    /// Recovers the runs whose leases have run out, or gives them until `reprieve` if that is later.
    pub fn recover_runs(&mut self, reprieve: Micros) {
        let now = self.now.wall;
        while let Some(position) =
            self.going.iter().position(|run| run.is_leased() && run.standing.until <= now)
        {
            let Standing { until, lease, crashes, .. } = &mut self.going[position].standing;
            if reprieve > now {
                *until = reprieve;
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
        let Some(position) = self.going.iter().position(|run| run.fence() == Some(fence)) else {
            return false;
        };
        let standing = &mut self.going[position].standing;
        match completion {
            Completion::Unstarted => self.rest(position, self.now.wall),
            Completion::Abandoned => standing.lease.iter_mut().for_each(|own| own.abandoned = true),
            Completion::Ended(ended) => {
                if (standing.attempt, standing.crashes) == (1, 0) {
                    standing.started = ended.started;
                }
                // The slots that came while it ran find it still going, however late they are seen.
                self.take_slots((ended.ended - 1).min(self.now.wall));
                self.end_attempt(position, *ended);
            }
        }
        true
    }

    /// Ends an attempt at a workflow's run, and returns whether there was one.
    pub fn end_conducting(&mut self, number: u64, outcome: Outcome, ended: Micros) -> bool {
        let is_meant = |run: &Going| run.firing.number == number && run.standing.conducting;
        let Some(position) = self.going.iter().position(is_meant) else { return false };
        self.take_slots(ended - 1);
        self.going[position].standing.conducting = false;
        let (started, output, saved, chosen) =
            (self.going[position].standing.started, None, None, None);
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
        let (run, mut job) = (&self.going[position], self.entry.lock());
        let Standing { attempt, cancelling, outdated, .. } = run.standing;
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
                let standing = &mut self.going[position].standing;
                (standing.attempt, standing.setback) =
                    (attempt.saturating_add(1), Some((&outcome).into()));
                self.rest(position, ended + to_micros(delay));
            }
            None => {
                let run = &mut self.going[position];
                run.standing.attempt -= u32::from(!was_attempted);
                // A run that has made an attempt isn't skipped, whatever middleware says of the next.
                let outcome = match (outcome, run.standing.setback.clone()) {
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
        let run = &self.going[position];
        let Standing { crashes, cancelling, .. } = run.standing;
        let aftermath = self.entry.lock().policy().recover(crashes);
        let outcome = match aftermath {
            _ if cancelling => Outcome::Cancelled(CancelReason::Requested),
            _ if run.is_orphaned() => Outcome::Cancelled(reason),
            Aftermath::Abandon => Outcome::Cancelled(reason),
            Aftermath::GiveUp => {
                let why = format!("given up after {crashes} nodes were lost while running it");
                let (run, outcome) = (self.entry.lock().info_of(&run.record), Outcome::failed(why));
                self.news.push(News::GivenUp(run, outcome.clone()));
                outcome
            }
            Aftermath::Rerun => {
                self.tell_of_retry(position, &Outcome::Cancelled(reason), Duration::ZERO);
                return self.rest(position, self.now.wall);
            }
        };
        self.end_run(position, outcome, None, at);
    }

    fn tell_of_retry(&mut self, position: usize, outcome: &Outcome, delay: Duration) {
        self.gather_news();
        let run = &self.going[position];
        let info = self.entry.lock().info_of(&run.record);
        let (attempt, outcome) = (run.standing.attempt, outcome.clone());
        self.news.push(News::Retrying { run: info, attempt, outcome, delay });
    }

    /// Takes a run's lease, and has it wait for the next.
    fn rest(&mut self, position: usize, until: Micros) {
        let standing = &mut self.going[position].standing;
        standing.last_node = standing.lease.take().map(|lease| lease.node);
        standing.until = until;
        self.end_unwanted_runs();
    }

    /// Ends the runs that wait for another attempt, if they are cancelled or their job is removed.
    pub fn end_unwanted_runs(&mut self) {
        let is_unwanted =
            |run: &Going| run.is_resting() && (run.standing.cancelling || run.is_orphaned());
        while let Some(position) = self.going.iter().position(is_unwanted) {
            let standing = &mut self.going[position].standing;
            let outcome = match standing.setback.clone() {
                _ if standing.cancelling => Outcome::Cancelled(CancelReason::Requested),
                Some(setback) => setback.into(),
                None => Outcome::Skipped(SkipReason::Removed),
            };
            standing.attempt = standing.attempt.saturating_sub(1);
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
        let run = self.going.remove(position);
        let (is_orphaned, Going { firing, record, standing }) = (run.is_orphaned(), run);
        let (started, duration) = (standing.started, (ended - standing.started).max(0));
        let (attempts, failed) = (standing.attempt, standing.setback.map(Outcome::from));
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
            is_workflow: standing.is_workflow,
        }
        .after(failed.as_ref());
        drop(job);
        self.gather_news();
        let lease = standing.lease.map(|lease| (lease.node_id, lease.node, lease.fence));
        if standing.is_workflow {
            self.make_move(firing.number, started + duration, MoveKind::Close(run.outcome.clone()));
        }
        self.tell_of_end(RunRecord::new(run, started + duration, lease));
    }

    /// Cancels a run, going or waiting, and returns whether there was one.
    pub fn cancel(&mut self, number: u64) -> bool {
        let Some(run) = self.going.iter_mut().find(|run| run.firing.number == number) else {
            return self.entry.lock().cancel(number, self.now);
        };
        run.standing.cancelling = true;
        if run.standing.conducting {
            self.make_move(number, self.now.wall, MoveKind::Cancel);
        }
        self.end_unwanted_runs();
        true
    }
}
