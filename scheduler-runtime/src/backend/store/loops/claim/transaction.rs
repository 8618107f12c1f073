//! One claim's transaction: it locks what is due, divides the permits between that and the lanes, and commits.

use std::cmp::Reverse;
use std::collections::HashSet;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::{Claimer, Yield};
use crate::backend::store::loops::contention::PATIENCE;
use crate::backend::store::loops::lanes::{LaneClaim, Picked};
use crate::backend::store::loops::leased_run::Claim;
use crate::backend::store::loops::leasing::{Leasing, Rows, take_paused};
use crate::backend::store::sql::fences::{self};
use crate::backend::store::sql::locking::{
    Bookmark, Due, JobRow, Selection, TransactionContext, keep_within_budget,
};
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::transaction::reading::groups_of;
use crate::handler::services::Services;
use crate::model::error::Error;

/// The rows that were due outside the lanes, which a claim has locked.
struct DueRows {
    rows: Rows,
    /// The jobs whose runs wait in lanes. Taking their slots needs no permit.
    firing: Vec<JobRow>,
    context: TransactionContext,
    fences: Option<Pending<i64>>,
    is_full: bool,
}

impl Claimer<'_> {
    pub(super) async fn transact(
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
            (self.jobs.job_routes(node), self.runs.routes(node, node.polling.runs_from()));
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
