//! Taking work from the store: only what this node can run, and only as much as it can start.

use std::sync::Arc;

use scheduler_core::internal::to_duration;
use smol_str::SmolStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batch::Changes;
use super::job::StoredJob;
use super::leased_run::Claim;
use super::runs::Terms;
use super::sql::locking::{FENCES_PER_CLAIM, Selection};
use super::sql::session::Session;
use super::workflow::plans::Found;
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

/// What the claims remember from one to the next.
struct Claimer {
    /// Picks the handler that is served first, so that one's backlog can't starve the others.
    turn: usize,
    /// How many rows to take at most. It is halved to find a row that the database refuses.
    most: usize,
    /// The rows that the last claim took: how many, and the id of the first.
    taken: Option<(usize, SmolStr)>,
}

impl StoreNode {
    pub(super) async fn claim_until_shutdown(&self) {
        let mut claimer = Claimer { turn: 0, most: BATCH, taken: None };
        while self.engine.shutdown.unless_begun(self.wait_for(&self.polling.claims)).await.is_some()
        {
            loop {
                claimer.turn += 1;
                if !self.claim(&mut claimer).await {
                    break self.polling.poll_now();
                }
            }
        }
    }

    /// Claims one batch, and returns whether more may be due.
    async fn claim(&self, claimer: &mut Claimer) -> bool {
        let claiming = async {
            let Some(Some(mut permits)) =
                self.engine.shutdown.unless_begun(self.acquire_permits()).await
            else {
                return Ok(false);
            };
            let (services, asked_at) = (self.engine.services()?, self.now().steady);
            let preparing = self.prepare_claim(permits.node.num_permits(), claimer, &services);
            let Some(prepared) = self.engine.shutdown.unless_begun(preparing).await else {
                return Ok(false);
            };
            let Claimed { session, changes, claims, is_full } = prepared?;
            let has_changes = changes.has_changes;
            self.commit(session, changes).await?;
            self.polling.note_claim(has_changes);
            self.batch_size.note_success(to_duration(self.now().steady - asked_at));
            claimer.most = BATCH.min(claimer.most * 2);
            if !is_full && self.refused.forget_jobs(asked_at) {
                self.engine.failures.note_success(&Duty::Claims);
            }
            for claim in claims {
                let Some(node) = permits.node.split(1) else { break };
                if let Some(permit) = permits.run_permits.as_mut().and_then(|own| own.split(1)) {
                    claim.run.control.extras().permit = Some(permit);
                }
                let lost_at = self.hold_lease(&claim.run, node, asked_at);
                claim.launch(lost_at, Arc::clone(&services));
            }
            Ok(is_full && has_changes)
        };
        let result: Result<bool, Error> = claiming.await;
        let taken = claimer.taken.take();
        result.unwrap_or_else(|error| {
            self.note_failure(Duty::Claims, "claim", &error);
            let may_go_on = match taken.filter(|_| error.row_refusal().is_some()) {
                Some((1, job)) => self.refused.pass_over(job, self.now().steady),
                Some((count, _)) => {
                    claimer.most = count / 2;
                    true
                }
                None => false,
            };
            if !may_go_on {
                self.polling.note_claim(false);
                self.batch_size.note_failure();
            }
            may_go_on
        })
    }

    /// Waits for the permits of one run, and takes what else there is. `None` at shutdown.
    async fn acquire_permits(&self) -> Option<Permits> {
        async fn take(from: &Arc<Semaphore>, most: usize) -> Option<OwnedSemaphorePermit> {
            let mut taken = Arc::clone(from).acquire_owned().await.ok()?;
            let more = from.available_permits().min(most - 1) as u32;
            if let Ok(more) = Arc::clone(from).try_acquire_many_owned(more) {
                taken.merge(more);
            }
            Some(taken)
        }
        self.outbox.caught_up().await;
        let mut node = take(&self.permits, self.batch_size.rows()).await?;
        let Some(run_permits) = &self.engine.run_permits else {
            return Some(Permits { node, run_permits: None });
        };
        let run_permits = take(run_permits, node.num_permits()).await?;
        Some(Permits {
            node: node.split(run_permits.num_permits())?,
            run_permits: Some(run_permits),
        })
    }

    async fn prepare_claim(
        &self,
        most: usize,
        claimer: &mut Claimer,
        services: &Services,
    ) -> Result<Claimed<'_>, Error> {
        let mut routes = self.identity.routes.clone();
        routes.rotate_left(claimer.turn % self.identity.routes.len());
        routes.retain(|route| !self.engine.sources.is_held_back(route));
        let mut session = self.store.write().await?;
        let (limit, except) = (most.min(claimer.most), self.refused.passed_over(self.now().steady));
        let due =
            Selection::Due { node: self.identity.id, routes: &routes, except: &except, limit };
        let mut rows = session.lock_jobs(due).await?;
        rows.sort_by(|a, b| (a.wake_at, &a.id).cmp(&(b.wake_at, &b.id)));
        let (mut changes, mut claims) = (Changes::default(), Vec::new());
        let is_full = rows.len() == limit;
        claimer.taken = rows.first().map(|first| (rows.len(), first.id.clone()));
        let plans = self.admit_steps(&mut session, &mut rows).await?;
        if !rows.is_empty() {
            let first = session.draw_fences().await?;
            let asked_at = self.now().steady;
            let context = session.context(&rows, Default::default()).await?;
            // So that no run seems to start before it was claimed.
            self.note_contact(context.now, asked_at);
            let (fences, until) = (first..first + limit as u64, context.now + self.lease());
            let mut terms = Terms { identity: &self.identity, fences, until };
            for mut job in
                self.each_job(rows, &context).filter(|job| !self.leases.has_report_for(job))
            {
                claims.extend(job.contain(|job| self.claim_job(job, &mut terms, &plans, services)));
                changes.stage(job);
            }
            self.flush(&mut session, &mut changes).await?;
        }
        Ok(Claimed { session, changes, claims, is_full })
    }

    fn claim_job(
        &self,
        job: &mut StoredJob,
        terms: &mut Terms<'_>,
        plans: &Found,
        services: &Services,
    ) -> Vec<Claim> {
        job.recover_runs(self.grace_until());
        let code = self.code_for(job, plans, services);
        if !job.is_movable() || (code.is_none() && !job.is_workflow()) {
            return Vec::new();
        }
        job.take_slots(job.now.wall);
        let leased = job.lease_runs(terms).into_iter();
        leased.filter_map(|run| Claim::new(self, job, run, code.as_ref()?)).collect()
    }
}
