//! Taking work from the store: only what this node can run, and only as much as it can start.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{Micros, to_duration};
use smol_str::SmolStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::contention::PATIENCE;
use super::leased_run::Claim;
use super::polling::Ring;
use super::runnable::Runnable;
use super::turns::Turns;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::run::lifecycle::{Expired, Leased, Terms};
use crate::backend::store::run::standalone::StandaloneRun;
use crate::backend::store::sql::fences::{self, FENCES_PER_CLAIM};
use crate::backend::store::sql::locking::{
    Due, JobRow, Selection, TransactionContext, keep_within_budget,
};
use crate::backend::store::sql::queue::{RunKind, RunRow};
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::reading::groups_of;
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::handler::services::Services;
use crate::model::error::Error;

const _: () = assert!(BATCH <= FENCES_PER_CLAIM);

/// How long a claim that waits for the store may keep the jobs in memory from their permits.
const STALLED: Duration = Duration::from_millis(250);

/// A claim of this many rows that leaves more behind gets the help of a second loop.
const BACKLOG: usize = 256;

/// Permits for some runs, on the node and under `max_concurrent_runs`.
struct Permits {
    node: OwnedSemaphorePermit,
    run_permits: Option<OwnedSemaphorePermit>,
}

/// What a claim came to.
#[derive(Default)]
pub(crate) struct Yield {
    pub has_changes: bool,
    /// It left some of the work that was due.
    is_full: bool,
}

/// The rows that a claim has locked, and will use.
struct Rows {
    jobs: Vec<JobRow>,
    runs: Vec<RunRow>,
    /// Enqueued runs that a pause holds.
    paused: Vec<RunRow>,
    context: TransactionContext,
    is_full: bool,
}

/// The loop that claims, and what it remembers from one claim to the next.
pub(crate) struct Claimer<'a> {
    node: &'a StoreNode,
    jobs: Turns,
    runs: Turns,
    /// Jobs and runs without one take turns as the routes do.
    are_jobs_first: bool,
    /// The last claim met paused runs, of which there may be many more.
    is_parking: bool,
    /// How many rows to take at most. It is halved to find a row that the database refuses.
    most: usize,
    /// The rows that the last claim took: how many, and the id of the first.
    taken: Option<(usize, SmolStr)>,
}

impl<'a> Claimer<'a> {
    pub fn new(node: &'a StoreNode) -> Self {
        let (jobs, runs, are_jobs_first, is_parking, taken) = Default::default();
        Self { node, jobs, runs, are_jobs_first, is_parking, most: BATCH, taken }
    }

    /// Claims until shutdown begins.
    pub async fn run(mut self) {
        let (node, alarm) = (self.node, &self.node.polling.claims);
        while let Some(ring) = node.engine.shutdown.unless_begun(node.wait_until(alarm)).await {
            let mut claims = 1;
            while self.claim_due().await {
                claims += 1;
            }
            // The alarm still knows what comes next, unless that is what rang it.
            match ring {
                Ring::Told if claims == 1 && alarm.was_fruitful() => node.polling.poll_soon(),
                _ => node.polling.poll_now(),
            }
        }
    }

    /// Claims beside the first loop while there is a backlog, so that one's work here overlaps the other's
    /// in the database.
    pub async fn assist(mut self) {
        let node = self.node;
        while node.engine.shutdown.unless_begun(node.has_backlog.notified()).await.is_some() {
            while self.claim_due().await {}
            node.polling.poll_now();
        }
    }

    /// Claims one batch, and returns whether more may be due.
    async fn claim_due(&mut self) -> bool {
        let (node, asked_at) = (self.node, self.node.now());
        node.outbox.caught_up().await;
        let is_from_start = self.jobs.is_at_start();
        let result = self.claim(None, node.batch_size.rows()).await;
        let taken = self.taken.take();
        if !result.as_ref().is_ok_and(|own| own.is_full && own.has_changes) {
            self.jobs.forget_bookmarks();
            self.runs.forget_bookmarks();
        } else if taken.as_ref().is_some_and(|(count, _)| *count >= BACKLOG) {
            node.has_backlog.notify_one();
        }
        let error = match result {
            Ok(Yield { has_changes, is_full }) => {
                node.polling.claims.note_result(has_changes);
                self.most = BATCH.min(self.most * 2);
                if !is_full && is_from_start {
                    node.contention.note_look(asked_at.wall);
                    if node.refused.forget_jobs(asked_at.steady) {
                        node.engine.failures.note_success(&Duty::Claims);
                    }
                }
                return is_full && has_changes;
            }
            Err(error) => error,
        };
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
            node.polling.claims.note_result(false);
            node.batch_size.note_failure();
        }
        may_go_on
    }

    /// Starts up to `most` runs, of whatever is due or else of `job`, whose lock it waits for.
    pub async fn claim(&mut self, job: Option<&SmolStr>, most: usize) -> Result<Yield, Error> {
        let node = self.node;
        let Some(Some(mut permits)) =
            node.engine.shutdown.unless_begun(self.acquire_permits(most)).await
        else {
            return Ok(Yield::default());
        };
        let (services, asked_at) = (node.engine.services()?, node.now().steady);
        let mut claiming = pin!(self.transact(job, permits.node.num_permits(), &services));
        let (claims, result) = tokio::select! {
            biased;
            claimed = &mut claiming => claimed?,
            () = tokio::time::sleep(STALLED), if permits.run_permits.is_some() => {
                permits.run_permits = None;
                claiming.await?
            }
        };
        node.batch_size.note_success(to_duration(node.now().steady - asked_at));
        for mut claim in claims {
            let Some(own) = permits.node.split(1) else { break };
            let lost_at = node.hold_lease(&claim.run, (own, claim.isolation.take()), asked_at);
            let run_permit = permits.run_permits.as_mut().and_then(|own| own.split(1));
            claim.launch(lost_at, run_permit, Arc::clone(&services));
        }
        Ok(result)
    }

    /// Waits for the permits of one run, and takes what else there is. `None` at shutdown.
    async fn acquire_permits(&self, most: usize) -> Option<Permits> {
        let node = self.node;
        async fn take(from: &Arc<Semaphore>, most: usize) -> Option<OwnedSemaphorePermit> {
            let mut taken = Arc::clone(from).acquire_owned().await.ok()?;
            let more = from.available_permits().min(most - 1) as u32;
            if let Ok(more) = Arc::clone(from).try_acquire_many_owned(more) {
                taken.merge(more);
            }
            Some(taken)
        }
        let mut own = take(&node.permits, most).await?;
        let Some(run_permits) = &node.engine.run_permits else {
            return Some(Permits { node: own, run_permits: None });
        };
        let run_permits = take(run_permits, own.num_permits()).await?;
        Some(Permits {
            node: own.split(run_permits.num_permits())?,
            run_permits: Some(run_permits),
        })
    }

    async fn transact(
        &mut self,
        job: Option<&SmolStr>,
        permits: usize,
        services: &Services,
    ) -> Result<(Vec<Claim>, Yield), Error> {
        let (node, limit, mut changes) = (self.node, permits.min(self.most), Changes::default());
        let preparing = async {
            let mut session = match job {
                Some(_) => node.reserved.write_within(PATIENCE).await?,
                None => node.reserved.write().await?,
            };
            let (rows, first) = self.lock_rows(&mut session, job, limit).await?;
            let terms = Terms {
                identity: &node.identity,
                fences: first..first + limit as u64,
                until: rows.context.now + node.lease(),
                suspects: &node.suspects,
            };
            let (claims, is_full) =
                self.lease(&mut session, rows, terms, &mut changes, services).await?;
            node.flush(&mut session, &mut changes).await?;
            Ok::<_, Error>((session, claims, is_full))
        };
        let Some(prepared) = node.engine.shutdown.unless_begun(preparing).await else {
            return Ok(Default::default());
        };
        let ((session, claims, is_full), has_changes) = (prepared?, changes.has_changes);
        node.commit(session, changes).await.map(|()| (claims, Yield { has_changes, is_full }))
    }

    /// Also returns the first fence to give. Most claims do all this in one round trip.
    async fn lock_rows(
        &mut self,
        session: &mut Session<'_>,
        job: Option<&SmolStr>,
        limit: usize,
    ) -> Result<(Rows, u64), Error> {
        let (node, asked_at) = (self.node, self.node.now().steady);
        let except = node.refused.passed_over(asked_at);
        let (job_routes, run_routes) =
            (self.jobs.routes(node, Micros::MIN), self.runs.routes(node, node.polling.runs_from()));
        let due = Due { node: node.identity.id, routes: &job_routes, except: &except, limit };
        let run_limit = if self.is_parking { self.most } else { limit };
        let (jobs, runs) = match job {
            Some(job) => (Selection::Ids(std::slice::from_ref(job)), RunSelection::Ids(&[])),
            None => (
                Selection::Due(due),
                RunSelection::Due(Due { routes: &run_routes, limit: run_limit, ..due }),
            ),
        };
        let (jobs, runs) = (session.lock_jobs(&jobs), session.lock_runs(runs));
        // Fences are drawn under the locks, so that a job's only rise.
        let drawn = session.is_remote().then(|| fences::draw(session));
        let context = session.begin_context();
        let (mut jobs, runs) = (session.get(jobs).await?, session.get(runs).await?);
        let mut context = session.context(context, groups_of(&jobs, &runs)).await?;
        // So that no run seems to start before it was claimed.
        node.note_contact(context.now, asked_at);

        let is_paused = |row: &RunRow, context: &TransactionContext| {
            row.kind == RunKind::Enqueued && context.pauses(row.group.as_ref())
        };
        self.is_parking = runs.iter().any(|row| is_paused(row, &context));
        if self.is_parking {
            session.lock_pauses(&mut context, groups_of(&[], &runs)).await?;
        }
        let is_full = jobs.len() + runs.len() >= limit;
        let (paused, mut runs): (Vec<_>, _) =
            runs.into_iter().partition(|row| is_paused(row, &context));
        self.take_turns(&mut jobs, &mut runs, limit);
        let is_all = keep_within_budget(&mut runs, RunRow::bytes)
            & session.fetch_within_budget(&mut jobs).await?;
        jobs.iter().for_each(|row| self.jobs.mark(&row.route, row.into()));
        runs.iter().for_each(|row| self.runs.mark(&row.state.route, row.into()));
        jobs.sort_by_cached_key(|row| (row.wake_at, row.id.clone()));
        runs.sort_by_cached_key(|row| (row.state.wake_at, row.parent, row.position, row.id.number));
        let ids =
            jobs.iter().map(|row| &row.id).chain(runs.iter().chain(&paused).map(|row| &row.job_id));
        self.taken = ids.clone().next().map(|first| (ids.count(), first.clone()));
        let first = if self.taken.is_some() { fences::first(session, drawn).await? } else { 0 };
        Ok((Rows { jobs, runs, paused, context, is_full: is_full || !is_all }, first))
    }

    /// Keeps `limit` rows in all. The kind that is served last here comes second in the next claim.
    fn take_turns(&mut self, jobs: &mut Vec<JobRow>, runs: &mut Vec<RunRow>, limit: usize) {
        jobs.truncate(if self.are_jobs_first { limit } else { limit.saturating_sub(runs.len()) });
        runs.truncate(limit - jobs.len());
        if jobs.is_empty() != runs.is_empty() {
            self.are_jobs_first = jobs.is_empty();
        }
    }

    /// Also returns whether some of the work that was due is left.
    async fn lease(
        &self,
        session: &mut Session<'_>,
        Rows { jobs, mut runs, paused, context, is_full }: Rows,
        mut terms: Terms<'_>,
        changes: &mut Changes,
        services: &Services,
    ) -> Result<(Vec<Claim>, bool), Error> {
        let (node, mut claims, count) = (self.node, Vec::new(), jobs.len());
        // A pending action is about to end the steps of a run that is cancelled or out of time.
        let workflows = Vec::from_iter(runs.iter().filter_map(|row| row.parent));
        let stopping = session.with_pending_actions(&workflows).await?;
        runs.retain(|row| row.parent.is_none_or(|run| !stopping.contains(&run)));
        session.fetch_data(Vec::from_iter(&mut runs)).await?;
        let leases = Vec::from_iter(runs.iter().chain(&paused).filter_map(|row| row.state.lease));
        let expired = node.expired_among(session, &leases, &context).await?;
        let mut reader = node.run_reader(session, &runs, context.now).await?;
        let rows = runs
            .into_iter()
            .map(|row| (row, false))
            .chain(paused.into_iter().map(|row| (row, true)));
        for (row, is_paused) in rows {
            let mut run = reader.read(row);
            run.is_paused = is_paused;
            claims.extend(run.contain(|run| self.claim_run(run, &expired, &mut terms, services)));
            changes.stage_run(run);
        }

        let depth = Depth { starts: terms.fences.clone().count().max(1), ..Depth::HEAD };
        let jobs = node.read_jobs(session, jobs, Vec::new(), depth, &context).await?;
        let (is_full, mut others) = (is_full || jobs.len() < count, jobs.len());
        for mut job in jobs {
            others -= 1;
            if node.leases.has_report_for(&job) {
                continue;
            }
            // Each of the other jobs gets to start a run.
            let (most, before) =
                (terms.fences.clone().count().saturating_sub(others), terms.clone());
            let mut own = job.contain(|job| self.claim_job(job, most, &mut terms, services));
            if job.needs_whole_queue() {
                (own, terms) = (Vec::new(), before);
                node.read_whole(session, &mut job, depth, &context).await?;
                own.extend(job.contain(|job| self.claim_job(job, most, &mut terms, services)));
            }
            claims.append(&mut own);
            changes.stage(job);
        }
        Ok((claims, is_full))
    }

    fn claim_run(
        &self,
        run: &mut StandaloneRun,
        expired: &Expired,
        terms: &mut Terms<'_>,
        services: &Services,
    ) -> Option<Claim> {
        run.fail_if_unreadable();
        run.as_owner().recover_runs(expired);
        let is_due = |at: Micros| at <= terms.until - self.node.lease();
        run.run.as_ref()?.progress.waits_until().filter(|at| is_due(*at) && !run.is_paused)?;
        let code = Runnable::of_run(self.node, run, services);
        if code.is_none() && !run.is_workflow() {
            return None;
        }
        let leased = run.as_owner().begin_attempt(0, terms)?;
        Claim::new(self.node, run, (&run.row).into(), leased, code?)
    }

    fn claim_job(
        &self,
        job: &mut StoredJob,
        most: usize,
        terms: &mut Terms<'_>,
        services: &Services,
    ) -> Vec<Claim> {
        let code = Runnable::of_job(self.node, job, services);
        if !job.is_movable() || (code.is_none() && !job.is_workflow()) {
            return Vec::new();
        }
        let now = job.now.wall;
        job.as_owner().take_slots(now);
        let leased = job.lease_runs(most, terms).into_iter();
        let claim = |leased: Leased| {
            let run = job.run_ref(leased.position);
            Claim::new(self.node, job, run, leased, code.clone()?)
        };
        leased.filter_map(claim).collect()
    }
}
