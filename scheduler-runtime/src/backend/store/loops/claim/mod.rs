//! Taking work from the store: only what this node can run, and only as much as it can start.

mod transaction;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::to_duration;
use smol_str::SmolStr;
use tokio::sync::OwnedSemaphorePermit;

use super::lanes::LaneMemory;
use super::polling::Ring;
use super::sharing;
use super::turns::Turns;
use crate::backend::store::sql::fences::FENCES_PER_CLAIM;
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::environment::limiter::Permit;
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
}
