//! What a workflow's run leaves for any node to do: give its outcome to its job, stop it at its
//! timeout, and cancel its steps. An errand needs no room, so a step that hangs can't hold it up.

use std::collections::HashSet;
use std::time::Duration;

use scheduler_core::internal::to_micros;
use smol_str::{SmolStr, ToSmolStr};

use super::Move;
use super::advance::StoredFlow;
use super::steps::StepId;
use crate::backend::store::Stored;
use crate::backend::store::batch::Written;
use crate::backend::store::job::StoredJob;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::sql::session::Session;
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::STEP_RUN;
use crate::support::backoff::Backoff;

/// How many errands are taken on at once.
const ERRANDS: usize = 256;

impl Stored {
    pub(in crate::backend::store) async fn keep_doing_errands(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
        loop {
            self.wait_for(&self.errands).await;
            let _busy = self.on_errand.lock().await;
            let is_done = self.do_errands().await.unwrap_or_else(|error| {
                self.note_failure(Duty::Workflows, "workflow", &error);
                false
            });
            if is_done {
                backoff.reset();
                self.engine.failures.note_success(&Duty::Workflows);
                self.watch.look_now();
            } else {
                self.errands.set(self.now().wall + to_micros(backoff.next()));
            }
        }
    }

    /// Returns `false` if one has to wait for a job's row, or the database refuses it.
    pub(in crate::backend::store) async fn do_errands(&self) -> Result<bool, Error> {
        loop {
            let mut session = self.store.read().await?;
            let rows = session.errands(ERRANDS).await?;
            let flows = self.read_flows(&mut session, rows).await?;
            session.commit().await?;
            let count = flows.len();
            let (over, going): (Vec<_>, Vec<_>) = flows.into_iter().partition(StoredFlow::is_over);
            let mut deferred = 0;
            for flow in going {
                deferred += self.defer_if_refused(self.halt(flow).await.map(|()| 0))?;
            }
            let mut batches = Vec::from_iter(over.chunks(ERRANDS));
            while let Some(batch) = batches.pop() {
                match self.hand_over(batch).await {
                    Err(error) if error.row_refusal().is_some() && batch.len() > 1 => {
                        batches.extend(batch.chunks(batch.len().div_ceil(2)));
                    }
                    result => deferred += self.defer_if_refused(result)?,
                }
            }
            if count < ERRANDS || deferred == count {
                return Ok(deferred == 0);
            }
        }
    }

    /// An errand that the database refuses counts as one that has to wait, so that the others go on.
    fn defer_if_refused(&self, deferred: Result<usize, Error>) -> Result<usize, Error> {
        match deferred {
            Err(error) if error.row_refusal().is_some() => {
                self.note_failure(Duty::Workflows, "workflow", &error);
                Ok(1)
            }
            deferred => deferred,
        }
    }

    /// Cancels the active steps of a run that is stopped, or whose time is up.
    async fn halt(&self, seen: StoredFlow) -> Result<(), Error> {
        let (run, steps) = (seen.row.run, seen.active_steps());
        let ids: Vec<_> = steps.iter().map(|&step| StepId { run, step }.to_smolstr()).collect();
        let (mut session, mut written) = (self.store.write().await?, Written::default());
        let mut batch = self.lock(&mut session, Selection::Ids(&ids)).await?;
        let (mut flows, now) = (self.lock_flows(&mut session, [run]).await?, batch.bearings.now);
        // Another node may have done it, and the run may even have been retried since.
        flows.retain(|flow| flow.row.errand_at.is_some_and(|at| at <= now) && !flow.is_over());
        let Some(flow) = flows.first_mut() else { return session.commit().await };
        // Unless it is stopped already, the errand is its timeout.
        self.stop_flow(flow, CancelReason::Timeout, now, &mut written);
        let found = batch.jobs.iter().filter_map(|job| StepId::parse(job.id()));
        let found: HashSet<_> = found.map(|id| id.step).collect();
        let (seen, unseen): (Vec<_>, Vec<_>) =
            flow.active_steps().into_iter().partition(|step| steps.binary_search(step).is_ok());
        for job in &mut batch.jobs {
            job.contain(|job| self.cancel_run(job, STEP_RUN));
        }
        // A step's node may be gone, with none left that could claim the step and so recover it.
        if unseen.is_empty() {
            let leases = batch.jobs.iter().flat_map(|job| &job.going).map(|run| run.standing.until);
            flow.row.errand_at = leases.min().map(|end| end.max(now + self.lease() / 20));
        }
        // A step whose row someone has deleted would otherwise be active for ever.
        for step in seen.into_iter().filter(|step| !found.contains(step)) {
            written.moves.push(Move::lost(StepId { run, step }, now, "its row is gone"));
        }
        self.write_flows(&mut session, flows, &mut written).await?;
        written.is_urgent = true;
        self.write(&mut session, batch.jobs, &mut written).await?;
        self.commit(session, written).await?;
        self.check_on(&ids);
        Ok(())
    }

    /// Gives their outcomes to the jobs of runs that are over, and returns how many have to wait.
    /// It waits for no job's row, since the application may hold one for as long as it likes.
    async fn hand_over(&self, seen: &[StoredFlow]) -> Result<usize, Error> {
        let mut ids: Vec<SmolStr> = seen.iter().map(|flow| flow.row.job_id.clone()).collect();
        ids.sort();
        ids.dedup();
        let (mut session, mut written) = (self.store.write().await?, Written::default());
        let mut batch = self.lock(&mut session, Selection::FreeIds(&ids)).await?;
        ids.retain(|id| batch.jobs.iter().all(|job| job.id() != id));
        let locked = if ids.is_empty() { [].into() } else { session.existing_jobs(&ids).await? };
        let (deferred, free): (Vec<_>, Vec<_>) =
            seen.iter().partition(|flow| locked.contains(&flow.row.job_id));

        let mut flows = self
            .lock_flows(&mut session, Vec::from_iter(free.iter().map(|own| own.row.run)))
            .await?;
        flows.retain(StoredFlow::is_over);
        for flow in &mut flows {
            let Some(ended) = flow.row.errand_at.take() else { continue };
            let job = batch.jobs.iter_mut().find(|job| job.key == flow.row.run.job);
            // A row that is mended will still have the run, and wait for its end.
            if job.as_ref().is_some_and(|job| job.fault.is_some()) {
                flow.row.errand_at = Some(batch.bearings.now + self.lease());
                continue;
            }
            let (outcome, run) = (self.outcome_of(&mut session, flow).await?, flow.row.run);
            let ended = ended.min(batch.bearings.now);
            flow.row.is_open = false;
            let take = |job: &mut StoredJob| job.end_conducting(run.number, outcome.clone(), ended);
            // Its job's row may have been set aside, and then removed.
            if !job.is_some_and(|job| job.contain(take)) {
                flow.row.end = Some((outcome, ended));
            }
        }
        self.write_flows(&mut session, flows, &mut written).await?;
        self.write(&mut session, batch.jobs, &mut written).await?;
        self.commit_for_caller(session, written).await.map(|()| deferred.len())
    }

    async fn outcome_of(
        &self,
        session: &mut Session<'_>,
        flow: &StoredFlow,
    ) -> Result<Outcome, Error> {
        let (plan, course) = match &flow.body {
            Ok((stored, course)) => (&stored.plan, course),
            Err(why) => return Ok(Outcome::failed_for_good(why.clone())),
        };
        let first = course.failures(&plan.graph).next();
        let failure = match first {
            Some(step) => session.step_ends(plan, &[step]).await?.pop(),
            None => None,
        };
        Ok(plan.outcome(course, flow.row.stop, failure.as_ref().map(|(_, end)| end.run.outcome())))
    }
}
