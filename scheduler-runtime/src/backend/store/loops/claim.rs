//! Taking work from the store: only what this node can run, and only as much as it can start.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{Micros, to_duration};
use smol_str::SmolStr;
use tokio::sync::OwnedSemaphorePermit;

use super::contention::PATIENCE;
use super::lanes::{LaneClaim, LaneMemory, Picked};
use super::leased_run::Claim;
use super::leasing::{Leasing, Rows, take_paused};
use super::polling::Ring;
use super::sharing;
use super::turns::Turns;
use crate::backend::store::sql::fences::{self, FENCES_PER_CLAIM};
use crate::backend::store::sql::locking::{
    Bookmark, Due, JobRow, Selection, TransactionContext, keep_within_budget,
};
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::transaction::reading::groups_of;
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::environment::limiter::Permit;
use crate::handler::services::Services;
use crate::model::error::Error;
use crate::state::lane::Lane;

const _: () = assert!(BATCH <= FENCES_PER_CLAIM);

/// How long a claim that waits for the store may keep the jobs in memory from their permits.
const STALLED: Duration = Duration::from_millis(250);

/// A claim of this many rows that leaves more behind gets the help of a second loop.
const BACKLOG: usize = 256;

/// Permits for some runs, on the node and under `max_concurrent_runs`.
struct Permits {
    node: OwnedSemaphorePermit,
    run_permits: Option<Permit>,
}

/// What a claim came to.
#[derive(Default)]
pub(crate) struct Yield {
    pub has_changes: bool,
    /// It left some of the work that was due.
    is_full: bool,
    /// It left some to the other nodes for a moment.
    has_shared: bool,
}

/// The rows that were due outside the lanes, which a claim has locked.
struct DueRows {
    rows: Rows,
    /// The jobs whose runs wait in lanes. Taking their slots needs no permit.
    firing: Vec<JobRow>,
    context: TransactionContext,
    fences: Option<Pending<i64>>,
    is_full: bool,
}

/// The loop that claims, and what it remembers from one claim to the next.
pub(crate) struct Claimer<'a> {
    node: &'a StoreNode,
    jobs: Turns,
    runs: Turns,
    /// Jobs and runs without one take turns as the routes do.
    are_jobs_first: bool,
    /// So do the lanes of priority 0 and the runs that need no lane.
    are_lanes_first: bool,
    /// The last claim kept permits for the runs that it put in lanes.
    has_reserved: bool,
    /// The last claim met paused runs, of which there may be many more.
    is_parking: bool,
    lanes: LaneMemory,
    /// How many rows to take at most. It is halved to find a row that the database refuses.
    most: usize,
    /// The rows that the last claim took: how many, and the id of the first.
    taken: Option<(usize, SmolStr)>,
    /// Only one claim at a time can take from lanes, so a second loop would be of no help with those.
    taken_outside_lanes: usize,
}

impl<'a> Claimer<'a> {
    pub fn new(node: &'a StoreNode) -> Self {
        let (jobs, runs, are_jobs_first, are_lanes_first, has_reserved) = Default::default();
        let (is_parking, lanes, taken) = Default::default();
        Self {
            node,
            jobs,
            runs,
            are_jobs_first,
            are_lanes_first,
            has_reserved,
            is_parking,
            lanes,
            most: BATCH,
            taken,
            taken_outside_lanes: 0,
        }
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
        let (taken, took) = (self.taken.take(), node.now().steady - asked_at.steady);
        if !result.as_ref().is_ok_and(|own| own.is_full && own.has_changes && !own.has_shared) {
            self.jobs.forget_bookmarks();
            self.runs.forget_bookmarks();
        } else if self.taken_outside_lanes >= BACKLOG {
            node.has_backlog.notify_one();
        }
        let error = match result {
            Ok(Yield { has_changes, is_full, has_shared }) => {
                node.polling.claims.note_result(has_changes);
                self.most = BATCH.min(self.most * 2);
                if !is_full && !has_shared && is_from_start {
                    node.contention.note_look(asked_at.wall);
                    if node.refused.forget_jobs(asked_at.steady) {
                        node.engine.failures.note_success(&Duty::Claims);
                    }
                }
                if has_shared {
                    tokio::time::sleep(sharing::pause_after(took)).await;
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
            let run_permit = permits.run_permits.as_mut().and_then(Permit::split);
            claim.launch(lost_at, run_permit, Arc::clone(&services));
        }
        Ok(result)
    }

    /// Waits for the permits of one run, and takes what else there is. `None` at shutdown.
    async fn acquire_permits(&self, most: usize) -> Option<Permits> {
        let node = self.node;
        let mut own = Arc::clone(&node.permits).acquire_owned().await.ok()?;
        let more = node.permits.available_permits().min(most - 1) as u32;
        if let Ok(more) = Arc::clone(&node.permits).try_acquire_many_owned(more) {
            own.merge(more);
        }
        let limiter = &node.engine.limiter;
        if limiter.max_concurrent_runs.is_none() {
            return Some(Permits { node: own, run_permits: None });
        }
        let run_permits = limiter.acquire(Lane::default(), own.num_permits()).await;
        Some(Permits { node: own.split(run_permits.runs())?, run_permits: Some(run_permits) })
    }

    async fn transact(
        &mut self,
        job: Option<&SmolStr>,
        permits: usize,
        services: &Services,
    ) -> Result<(Vec<Claim>, Yield), Error> {
        let (node, limit, mut memory) =
            (self.node, permits.min(self.most), std::mem::take(&mut self.lanes));
        let (changes, claims) = Default::default();
        let mut leasing = Leasing { node, services, changes, claims, share: None, is_full: false };
        let preparing = async {
            let mut session = match job {
                Some(_) => node.reserved.write_within(PATIENCE).await?,
                None => node.reserved.write().await?,
            };
            let asked = (job.is_none() && node.uses_lanes()).then(|| memory.ask(&mut session));
            let mut due = self.lock_due(&mut session, job, limit, asked.is_some()).await?;
            leasing.share = node.sharing.begin(|| node.leases.count(), due.context.now);
            let (mut lanes, mut left) = (None, limit);
            if let Some(asked) = asked {
                let claim =
                    LaneClaim::new(node, &mut memory, &mut session, asked, due.context.now).await?;
                left = self
                    .lease_lanes(&mut session, lanes.insert(claim), &mut due, limit, &mut leasing)
                    .await?;
            }
            self.lease_due(&mut session, due, left, &mut leasing).await?;
            node.flush(&mut session, &mut leasing.changes).await?;
            let lanes = lanes.map(|mut lanes| (lanes.write(&mut session), lanes));
            Ok::<_, Error>((session, lanes))
        };
        let Some(prepared) = node.engine.shutdown.unless_begun(preparing).await else {
            return Ok(Default::default());
        };
        let (mut session, lanes) = prepared?;
        let Leasing { mut changes, mut claims, share, mut is_full, .. } = leasing;
        let retry_at = share.as_ref().and_then(|share| share.retry_at);
        // The rows that it has left were hidden from the other nodes by its locks.
        if retry_at.is_some() && !claims.is_empty() {
            changes.tell_others(Urgency::Claim);
        }
        changes.finish(&mut session).await?;
        let outcome = match lanes {
            Some((entries, lanes)) => Some(lanes.finish(session.get(entries).await?)),
            None => None,
        };
        drop(session);
        let mut has_changes = changes.has_changes;
        node.follow_up(changes);
        if let Some(outcome) = outcome {
            (has_changes, is_full) =
                (has_changes || outcome.has_changes, is_full || outcome.has_more);
            memory
                .next_look(&outcome, has_changes, node.now().wall)
                .inspect(|at| node.polling.set_alarm(*at));
            claims.sort_by_key(|claim| Reverse(claim.priority()));
        }
        self.lanes = memory;
        share.inspect(|share| node.sharing.end(share, is_full));
        retry_at.inspect(|at| node.polling.set_alarm(*at));
        Ok((claims, Yield { has_changes, is_full, has_shared: retry_at.is_some() }))
    }

    /// Most claims do all this in one round trip.
    async fn lock_due(
        &mut self,
        session: &mut Session<'_>,
        job: Option<&SmolStr>,
        limit: usize,
        uses_lanes: bool,
    ) -> Result<DueRows, Error> {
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
        let routes = job_routes.iter().filter(|_| uses_lanes);
        let routes =
            Vec::from_iter(routes.map(|(route, _)| (route.clone(), Bookmark::at(Micros::MIN))));
        let firing = session.lock_jobs(&Selection::DueForLanes(Due {
            routes: &routes,
            limit: self.most,
            ..due
        }));
        let (jobs, runs) = (session.lock_jobs(&jobs), session.lock_runs(runs));
        // Fences are drawn under the locks, so that a job's only rise.
        let fences = session.is_remote().then(|| fences::draw(session));
        let context = session.begin_context();
        let (firing, mut jobs, mut runs) =
            (session.get(firing).await?, session.get(jobs).await?, session.get(runs).await?);
        let mut context =
            session.context(context, &groups_of(&jobs, &runs) | &groups_of(&firing, &[])).await?;
        // So that no run seems to start before it was claimed.
        node.note_contact(context.now, asked_at);

        let is_full = jobs.len() + runs.len() >= limit || firing.len() >= self.most;
        let paused = take_paused(session, &mut runs, &mut context).await?;
        self.is_parking = !paused.is_empty();
        leave_out(&mut jobs, &firing);
        Ok(DueRows {
            rows: Rows { jobs, runs, paused, from_lanes: None },
            firing,
            context,
            fences,
            is_full,
        })
    }

    /// Leases up to `limit` runs from the lanes, but for the permits that the `due` rows come first for. Returns
    /// how many permits those may have.
    async fn lease_lanes(
        &mut self,
        session: &mut Session<'_>,
        lanes: &mut LaneClaim<'_>,
        due: &mut DueRows,
        limit: usize,
        leasing: &mut Leasing<'_>,
    ) -> Result<usize, Error> {
        // The runs that are about to join lanes may outrank all others, and the next claim will see them.
        self.has_reserved = !self.has_reserved && !due.firing.is_empty();
        let mut left = limit.saturating_sub(if self.has_reserved { due.firing.len() } else { 0 });
        leasing.is_full |= self.has_reserved;
        while let Some(priority) = lanes.priority() {
            let is_ahead = priority > 0 || (priority == 0 && self.are_lanes_first);
            let most = left.saturating_sub(if is_ahead {
                0
            } else {
                due.rows.jobs.len() + due.rows.runs.len()
            });
            if most == 0 || lanes.is_spent() {
                self.are_lanes_first |= priority == 0 && left > 0;
                return Ok(if is_ahead { 0 } else { left });
            }
            let Some(Picked { rows, context, first_fence, priority }) =
                lanes.pick(session, most).await?
            else {
                continue;
            };
            self.are_lanes_first &= priority != 0;
            leave_out(&mut due.rows.jobs, &rows.jobs);
            leave_out(&mut due.firing, &rows.jobs);
            self.note_taken(&rows);
            let earlier = leasing.claims.len();
            leasing.lease(session, rows, &context, first_fence..first_fence + most as u64).await?;
            lanes.count(&mut leasing.claims[earlier..]);
            left -= leasing.claims.len() - earlier;
            // Its lanes may have more than was read, and then the next claim needs the permits.
            if lanes.was_cut_short() && leasing.claims.len() > earlier {
                return Ok(if priority > 0 { 0 } else { left });
            }
        }
        Ok(left)
    }

    async fn lease_due(
        &mut self,
        session: &mut Session<'_>,
        DueRows { mut rows, mut firing, context, fences, is_full }: DueRows,
        limit: usize,
        leasing: &mut Leasing<'_>,
    ) -> Result<(), Error> {
        let Rows { jobs, runs, .. } = &mut rows;
        let is_all =
            (jobs.len() + runs.len() <= limit) & session.fetch_within_budget(&mut firing).await?;
        self.take_turns(jobs, runs, limit);
        let is_all = is_all
            & keep_within_budget(runs, RunRow::bytes)
            & session.fetch_within_budget(jobs).await?;
        leasing.is_full |= is_full || !is_all;
        jobs.iter().for_each(|row| self.jobs.mark(&row.route, row.into()));
        runs.iter().for_each(|row| self.runs.mark(&row.state.route, row.into()));
        for jobs in [jobs, &mut firing] {
            jobs.sort_by_cached_key(|row| (row.wake_at, row.id.clone()));
        }
        runs.sort_by_cached_key(|row| (row.state.wake_at, row.parent, row.position, row.id.number));
        self.taken_outside_lanes =
            rows.jobs.len() + rows.runs.len() + rows.paused.len() + firing.len();
        if self.note_taken(&rows) {
            let first = fences::first(session, fences).await?;
            leasing.lease(session, rows, &context, first..first + limit as u64).await?;
        }
        let firing = Rows { jobs: firing, ..Rows::default() };
        if self.note_taken(&firing) {
            leasing.lease(session, firing, &context, 0..0).await?;
        }
        Ok(())
    }

    /// Returns whether there are any rows.
    fn note_taken(&mut self, Rows { jobs, runs, paused, .. }: &Rows) -> bool {
        let mut ids =
            jobs.iter().map(|row| &row.id).chain(runs.iter().chain(paused).map(|row| &row.job_id));
        let count = jobs.len() + runs.len() + paused.len();
        ids.next()
            .inspect(|&first| self.taken.get_or_insert((0, first.clone())).0 += count)
            .is_some()
    }

    /// Keeps `limit` rows in all. The kind that is served last here comes second in the next claim.
    fn take_turns(&mut self, jobs: &mut Vec<JobRow>, runs: &mut Vec<RunRow>, limit: usize) {
        jobs.truncate(if self.are_jobs_first { limit } else { limit.saturating_sub(runs.len()) });
        runs.truncate(limit - jobs.len());
        if jobs.is_empty() != runs.is_empty() {
            self.are_jobs_first = jobs.is_empty();
        }
    }
}

/// A transaction may read and write each job only once.
fn leave_out(jobs: &mut Vec<JobRow>, others: &[JobRow]) {
    if !others.is_empty() {
        let keys = HashSet::<_>::from_iter(others.iter().map(|row| row.key));
        jobs.retain(|row| !keys.contains(&row.key));
    }
}
