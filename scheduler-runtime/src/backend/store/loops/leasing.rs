//! Leasing the runs in the rows that a claim has locked.

use std::collections::HashMap;

use scheduler_core::Overlap;
use scheduler_core::internal::{Micros, to_micros};

use super::leased_run::Claim;
use super::runnable::Runnable;
use super::sharing::{SHORT, Share};
use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::run::lifecycle::{Expired, Leased, RunOwner, Terms};
use crate::backend::store::run::standalone::StandaloneRun;
use crate::backend::store::sql::locking::{JobRow, TransactionContext};
use crate::backend::store::sql::queue::{RunKind, RunRow};
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::reading::groups_of;
use crate::handler::services::Services;
use crate::model::error::Error;

/// Some rows that a claim has locked, and will use.
#[derive(Default)]
pub(super) struct Rows {
    pub jobs: Vec<JobRow>,
    pub runs: Vec<RunRow>,
    /// Enqueued runs that a pause holds.
    pub paused: Vec<RunRow>,
    /// Present if they come from lanes, whose limits have room for them.
    pub from_lanes: Option<FromLanes>,
}

pub(super) struct FromLanes {
    /// How many runs each job may start, by its key.
    pub starts: HashMap<u64, usize>,
    /// A rate spaces their starts already, so they aren't delayed for the sake of sharing.
    pub is_paced: bool,
}

/// What one claim has leased so far.
pub(super) struct Leasing<'a> {
    pub node: &'a StoreNode,
    pub services: &'a Services,
    pub changes: Changes,
    pub claims: Vec<Claim>,
    pub share: Option<Share>,
    /// It has left some of the work that was due.
    pub is_full: bool,
}

/// Takes out the enqueued runs that a pause holds, and keeps that pause from being lifted meanwhile.
pub(super) async fn take_paused(
    session: &mut Session<'_>,
    runs: &mut Vec<RunRow>,
    context: &mut TransactionContext,
) -> Result<Vec<RunRow>, Error> {
    let is_paused = |row: &RunRow, context: &TransactionContext| {
        row.kind == RunKind::Enqueued && context.pauses(row.group.as_ref())
    };
    if !runs.iter().any(|row| is_paused(row, context)) {
        return Ok(Vec::new());
    }
    session.lock_pauses(context, groups_of(&[], runs)).await?;
    Ok(runs.extract_if(.., |row| is_paused(row, context)).collect())
}

impl Leasing<'_> {
    /// Leases one run for each of the `fences` at most. A run that needs a lane starts only from there.
    pub async fn lease(
        &mut self,
        session: &mut Session<'_>,
        Rows { jobs, mut runs, paused, from_lanes }: Rows,
        context: &TransactionContext,
        fences: std::ops::Range<u64>,
    ) -> Result<(), Error> {
        let node = self.node;
        let until = context.now + node.lease();
        let mut terms = Terms { identity: &node.identity, fences, until, suspects: &node.suspects };
        let is_shared =
            self.share.is_some() && !from_lanes.as_ref().is_some_and(|own| own.is_paced);
        // A pending action is about to end the steps of a run that is cancelled or out of time.
        let mut workflows = Vec::from_iter(runs.iter().filter_map(|row| row.parent));
        workflows.dedup();
        let stopping = session.with_pending_actions(&workflows).await?;
        runs.retain(|row| row.parent.is_none_or(|run| !stopping.contains(&run)));
        session.fetch_data(Vec::from_iter(&mut runs)).await?;
        let leases = Vec::from_iter(runs.iter().chain(&paused).filter_map(RunRow::lease));
        let expired = node.expired_among(session, &leases, context).await?;
        let mut reader = node.run_reader(session, &runs, context.now).await?;
        let rows = runs
            .into_iter()
            .map(|row| (row, false))
            .chain(paused.into_iter().map(|row| (row, true)));
        for (row, is_paused) in rows {
            let mut run = reader.read(row);
            run.is_paused = is_paused;
            let may_start = from_lanes.is_some() || run.lane().is_none();
            if is_shared
                && !is_paused
                && !run.is_workflow()
                && !run.is_for_one_node()
                && !self.admits(&run, run.row.state.wake_at)
            {
                continue;
            }
            let claim = run.contain(|run| self.claim_run(run, may_start, &expired, &mut terms));
            self.claims.extend(claim);
            self.changes.stage_run(run);
        }

        let (count, depth) =
            (jobs.len(), Depth { starts: terms.fences.clone().count().max(1), ..Depth::HEAD });
        let jobs = node.read_jobs(session, jobs, Vec::new(), depth, context).await?;
        self.is_full |= jobs.len() < count;
        let mut others = jobs.len();
        for mut job in jobs {
            others -= 1;
            if node.leases.has_report_for(&job) {
                continue;
            }
            let mut most = match &from_lanes {
                Some(lanes) => lanes.starts.get(&job.key()).copied().unwrap_or(0),
                None if job.lane().is_some() => 0,
                // Each of the other jobs gets to start a run.
                None => terms.fences.clone().count().saturating_sub(others),
            };
            if is_shared && most > 0 && may_be_long(&job) {
                let due =
                    job.row.as_ref().and_then(|row| row.wake_at).filter(|_| from_lanes.is_none());
                let wanted = most.min(job.machine.waiting().max(1));
                most = (0..wanted).take_while(|_| self.admits(&job, due)).count();
                if most == 0 {
                    continue;
                }
            }
            let before = terms.clone();
            let mut own = job.contain(|job| self.claim_job(job, most, &mut terms));
            if job.needs_whole_queue() {
                (own, terms) = (Vec::new(), before);
                node.read_whole(session, &mut job, depth, context).await?;
                own.extend(job.contain(|job| self.claim_job(job, most, &mut terms)));
            }
            self.claims.append(&mut own);
            self.changes.stage(job);
        }
        Ok(())
    }

    /// Whether the node takes a run now, and doesn't leave it to its peers for a moment.
    fn admits(&mut self, owner: &dyn RunOwner, due: Option<Micros>) -> bool {
        let free = self.node.sharing.short_runs(self.node.route_of(owner.label()));
        self.share.as_mut().is_none_or(|share| share.admits(due.unwrap_or(Micros::MIN), free))
    }

    fn claim_run(
        &self,
        run: &mut StandaloneRun,
        may_start: bool,
        expired: &Expired,
        terms: &mut Terms<'_>,
    ) -> Option<Claim> {
        run.fail_if_unreadable();
        run.as_owner().recover_runs(expired);
        let due = run.run.as_ref()?.progress.waits_until()?;
        if due > run.now() || run.is_paused || !may_start {
            return None;
        }
        let code = Runnable::of_run(self.node, run, self.services);
        if code.is_none() && !run.is_workflow() {
            return None;
        }
        let leased = run.as_owner().begin_attempt(0, terms)?;
        Claim::new(self.node, run, (&run.row).into(), leased, code?)
    }

    fn claim_job(&self, job: &mut StoredJob, most: usize, terms: &mut Terms<'_>) -> Vec<Claim> {
        let code = Runnable::of_job(self.node, job, self.services);
        if !job.is_movable() || (code.is_none() && !job.is_workflow()) {
            return Vec::new();
        }
        let now = job.now.wall;
        job.as_owner().take_slots(now);
        if job.machine.policy().overlap == Some(Overlap::Replace) {
            job.as_owner().stop_cancelled_runs();
        }
        let leased = job.lease_runs(most, terms).into_iter();
        let claim = |leased: Leased| {
            let run = job.run_ref(leased.position);
            Claim::new(self.node, job, run, leased, code.clone()?)
        };
        leased.filter_map(claim).collect()
    }
}

/// A workflow's own run takes no time on a node.
fn may_be_long(job: &StoredJob) -> bool {
    let last_run = job.machine.job_stats().last_run;
    !job.is_workflow() && last_run.is_none_or(|(_, duration)| to_micros(duration) >= SHORT)
}
