//! Taking work from the store: only what this node can run, and only as much as it can start.

use std::collections::HashSet;
use std::sync::Arc;

use scheduler_core::internal::to_duration;
use smol_str::SmolStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batch::Changes;
use super::job::StoredJob;
use super::leased_run::Claim;
use super::runnable::Runnable;
use super::runs::Terms;
use super::sql::locking::{FENCES_PER_CLAIM, JobRow, Selection};
use super::sql::session::Session;
use super::workflow::plans::Found;
use super::workflow::steps::StepId;
use super::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::handler::services::Services;
use crate::model::error::Error;

const _: () = assert!(BATCH <= FENCES_PER_CLAIM);

/// Permits for some runs, on the node and under `max_concurrent_runs`.
struct Permits {
    node: OwnedSemaphorePermit,
    run_permits: Option<OwnedSemaphorePermit>,
}

/// A transaction that is ready to commit.
struct Claimed<'a> {
    session: Session<'a>,
    changes: Changes,
    claims: Vec<Claim>,
    is_full: bool,
}

/// The loop that claims, and what it remembers from one claim to the next.
pub(super) struct Claimer<'a> {
    node: &'a StoreNode,
    /// Picks the handler that is served first, so that one's backlog can't starve the others.
    turn: usize,
    /// How many rows to take at most. It is halved to find a row that the database refuses.
    most: usize,
    /// The rows that the last claim took: how many, and the id of the first.
    taken: Option<(usize, SmolStr)>,
}

impl<'a> Claimer<'a> {
    pub fn new(node: &'a StoreNode) -> Self {
        Self { node, turn: 0, most: BATCH, taken: None }
    }

    /// Claims until shutdown begins.
    pub async fn run(mut self) {
        let node = self.node;
        while node.engine.shutdown.unless_begun(node.wait_for(&node.polling.claims)).await.is_some()
        {
            loop {
                self.turn += 1;
                if !self.claim().await {
                    break node.polling.poll_now();
                }
            }
        }
    }

    /// Claims one batch, and returns whether more may be due.
    async fn claim(&mut self) -> bool {
        let node = self.node;
        let claiming = async {
            let Some(Some(mut permits)) =
                node.engine.shutdown.unless_begun(self.acquire_permits()).await
            else {
                return Ok(false);
            };
            let (services, asked_at) = (node.engine.services()?, node.now().steady);
            let preparing = self.prepare_claim(permits.node.num_permits(), &services);
            let Some(prepared) = node.engine.shutdown.unless_begun(preparing).await else {
                return Ok(false);
            };
            let Claimed { session, changes, claims, is_full } = prepared?;
            let has_changes = changes.has_changes;
            node.commit(session, changes).await?;
            node.polling.note_claim(has_changes);
            node.batch_size.note_success(to_duration(node.now().steady - asked_at));
            self.most = BATCH.min(self.most * 2);
            if !is_full && node.refused.forget_jobs(asked_at) {
                node.engine.failures.note_success(&Duty::Claims);
            }
            for claim in claims {
                let Some(own) = permits.node.split(1) else { break };
                if let Some(permit) = permits.run_permits.as_mut().and_then(|own| own.split(1)) {
                    claim.run.control.extras().permit = Some(permit);
                }
                let lost_at = node.hold_lease(&claim.run, own, asked_at);
                claim.launch(lost_at, Arc::clone(&services));
            }
            Ok(is_full && has_changes)
        };
        let result: Result<bool, Error> = claiming.await;
        let taken = self.taken.take();
        result.unwrap_or_else(|error| {
            node.note_failure(Duty::Claims, "claim", &error);
            let may_go_on = match taken.filter(|_| error.row_refusal().is_some()) {
                Some((1, job)) => node.refused.pass_over(job, node.now().steady),
                Some((count, _)) => {
                    self.most = count / 2;
                    true
                }
                None => false,
            };
            if !may_go_on {
                node.polling.note_claim(false);
                node.batch_size.note_failure();
            }
            may_go_on
        })
    }

    /// Waits for the permits of one run, and takes what else there is. `None` at shutdown.
    async fn acquire_permits(&self) -> Option<Permits> {
        let node = self.node;
        async fn take(from: &Arc<Semaphore>, most: usize) -> Option<OwnedSemaphorePermit> {
            let mut taken = Arc::clone(from).acquire_owned().await.ok()?;
            let more = from.available_permits().min(most - 1) as u32;
            if let Ok(more) = Arc::clone(from).try_acquire_many_owned(more) {
                taken.merge(more);
            }
            Some(taken)
        }
        node.outbox.caught_up().await;
        let mut own = take(&node.permits, node.batch_size.rows()).await?;
        let Some(run_permits) = &node.engine.run_permits else {
            return Some(Permits { node: own, run_permits: None });
        };
        let run_permits = take(run_permits, own.num_permits()).await?;
        Some(Permits {
            node: own.split(run_permits.num_permits())?,
            run_permits: Some(run_permits),
        })
    }

    async fn prepare_claim(
        &mut self,
        most: usize,
        services: &Services,
    ) -> Result<Claimed<'a>, Error> {
        let node = self.node;
        let mut routes = node.identity.routes.clone();
        routes.rotate_left(self.turn % node.identity.routes.len());
        routes.retain(|route| !node.engine.sources.is_held_back(route));
        let mut session = node.store.write().await?;
        let (limit, except) = (most.min(self.most), node.refused.passed_over(node.now().steady));
        let due =
            Selection::Due { node: node.identity.id, routes: &routes, except: &except, limit };
        let mut rows = session.lock_jobs(due).await?;
        rows.sort_by(|a, b| (a.wake_at, &a.id).cmp(&(b.wake_at, &b.id)));
        let (mut changes, mut claims) = (Changes::default(), Vec::new());
        let is_full = rows.len() == limit;
        self.taken = rows.first().map(|first| (rows.len(), first.id.clone()));
        let plans = self.admit_steps(&mut session, &mut rows).await?;
        if !rows.is_empty() {
            let first = session.draw_fences().await?;
            let asked_at = node.now().steady;
            let context = session.context(&rows, Default::default()).await?;
            // So that no run seems to start before it was claimed.
            node.note_contact(context.now, asked_at);
            let (fences, until) = (first..first + limit as u64, context.now + node.lease());
            let mut terms = Terms { identity: &node.identity, fences, until };
            for mut job in
                node.each_job(rows, &context).filter(|job| !node.leases.has_report_for(job))
            {
                claims.extend(job.contain(|job| self.claim_job(job, &mut terms, &plans, services)));
                changes.stage(job);
            }
            node.flush(&mut session, &mut changes).await?;
        }
        Ok(Claimed { session, changes, claims, is_full })
    }

    /// Takes out of `rows` the steps whose runs are cancelled or out of time, which a pending action is
    /// about to end, and returns the plans of the others.
    async fn admit_steps(
        &self,
        session: &mut Session<'_>,
        rows: &mut Vec<JobRow>,
    ) -> Result<Found, Error> {
        let node = self.node;
        let run_of = |row: &JobRow| Some(StepId::parse(&row.id)?.run);
        let runs: HashSet<_> = rows.iter().filter_map(run_of).collect();
        let stopping = session.with_pending_actions(&Vec::from_iter(runs.iter().copied())).await?;
        rows.retain(|row| run_of(row).is_none_or(|run| !stopping.contains(&run)));
        node.plans.find(session, &runs - &stopping).await
    }

    fn claim_job(
        &self,
        job: &mut StoredJob,
        terms: &mut Terms<'_>,
        plans: &Found,
        services: &Services,
    ) -> Vec<Claim> {
        let node = self.node;
        job.recover_runs(node.grace_until());
        let code = Runnable::find(node, job, plans, services);
        if !job.is_movable() || (code.is_none() && !job.is_workflow()) {
            return Vec::new();
        }
        job.take_slots(job.now.wall);
        let leased = job.lease_runs(terms).into_iter();
        leased.filter_map(|run| Claim::new(node, job, run, code.as_ref()?)).collect()
    }
}
