//! Finding runs in memory.
//!
//! A run's end is kept under the lock that guards it while it is pending. So each lookup tries the
//! pending runs first, and can't miss one that ends meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;

use scheduler_core::internal::{Now, Payload};
use tokio::sync::oneshot;

use super::engine::Engine;
use super::entry::{Entry, Locked};
use super::listing::{TURN, in_turns};
use crate::model::description::RunDescription;
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::log::{LogPage, LogPosition};
use crate::model::pending::{PendingRunFilter, Run};
use crate::model::run::{FinishedRun, RunHandle, RunId};
use crate::model::status::RunStatus;
use crate::state::effects::ActiveRuns;
use crate::state::run::RunDetails;

impl Locked<'_> {
    /// Its active and queued runs, as far as `select` picks their numbers.
    fn pending(&self, now: Now, select: impl Fn(u64) -> bool) -> Vec<RunStatus> {
        let mut statuses = self.active_statuses(now);
        statuses.retain(|status| select(status.info.id.number));
        let queued = self.queued_runs().filter(|run| select(run.firing.number));
        statuses
            .extend(queued.map(|run| self.queued_status(&run.firing, run.details.as_deref(), now)));
        statuses.iter_mut().for_each(|status| status.find_limit(|| self.full_key()));
        statuses
    }

    pub fn status_of(&self, run: RunId, now: Now) -> Option<RunStatus> {
        self.pending(now, |number| number == run.number).pop()
    }
}

impl Engine {
    pub fn find_run(&self, run: RunId) -> Result<Option<Run>, Error> {
        let now = self.clock.sync();
        let of_job = self.job_of(run)?.and_then(|entry| entry.lock().status_of(run, now));
        let pending =
            of_job.or_else(|| Some(self.standalone.0.lock().get(run)?.status(&self.limiter, now)));
        Ok(pending.map(Run::Pending).or_else(|| self.find_ended(run).map(Run::Ended)))
    }

    /// `None` if the run isn't in memory.
    pub async fn wait_for(&self, run: RunId) -> Result<Option<FinishedRun>, Error> {
        let of_job = self.job_of(run)?.and_then(|entry| {
            let mut job = entry.lock();
            let info = job.status_of(run, self.clock.read())?.info;
            let (reply, result) = oneshot::channel();
            job.extra().local.waiters.push(run.number, reply);
            Some(RunHandle::new(info, result))
        });
        match of_job.or_else(|| Some(self.standalone.0.lock().get_mut(run)?.handle())) {
            Some(handle) => Ok(Some(handle.await)),
            None => Ok(self.find_ended(run).map(|record| record.run)),
        }
    }

    fn find_ended(&self, run: RunId) -> Option<RunRecord> {
        let kept =
            self.ended.find(run).map(|(end, _)| end).or_else(|| self.workflows.find_step(run));
        kept.or_else(|| self.history.find(run))
    }

    pub fn describe_run(&self, id: RunId) -> Result<Option<RunDescription>, Error> {
        let Some(run) = self.find_run(id)? else { return Ok(None) };
        let (earlier, progress) =
            self.logs.get(id).map(|log| log.attempts_and_progress()).unwrap_or_default();
        let (ends, data) = match &run {
            Run::Ended(end) => {
                (vec![end.clone()], self.ended.find(id).and_then(|(_, input)| input?.data()))
            }
            Run::Pending(_) => (Vec::new(), self.data_of_pending(id)?),
        };
        Ok(Some(RunDescription::new(run, (earlier, &ends), data, progress)))
    }

    fn data_of_pending(&self, run: RunId) -> Result<Option<Payload>, Error> {
        let Some(entry) = self.job_of(run)? else {
            return Ok(self.standalone.0.lock().get(run).and_then(|own| own.work.own_data()));
        };
        let mut job = entry.lock();
        let active = job.running.find(run.number).cloned();
        let queued =
            || job.queued_runs().find(|own| own.firing.number == run.number)?.details.as_deref();
        Ok(RunDetails::requested_data(
            active.as_ref().map_or_else(queued, |own| own.details.as_deref()),
        ))
    }

    /// `None` if the run isn't in memory.
    pub fn logs_of(&self, run: RunId, from: LogPosition) -> Result<Option<LogPage>, Error> {
        let found = self.find_run(run)?;
        let Some(log) = self.logs.get(run) else {
            return Ok(found.map(|_| LogPage::new([], from)));
        };
        if !matches!(found, Some(Run::Pending(_))) {
            self.logs.note_growth(log.end_attempt());
        }
        Ok(Some(log.page(from)))
    }

    /// The first `limit` runs that `filter` matches, and possibly more, in no order.
    pub async fn pending_runs(
        &self,
        filter: &PendingRunFilter,
        limit: usize,
    ) -> Result<Vec<RunStatus>, Error> {
        let mut runs = self.pending_runs_of_jobs(filter, limit).await?;
        runs.extend(self.pending_standalone_runs(filter, limit).await);
        Ok(runs)
    }

    async fn pending_runs_of_jobs(
        &self,
        filter: &PendingRunFilter,
        limit: usize,
    ) -> Result<Vec<RunStatus>, Error> {
        let entries = match &filter.job {
            Some(id) => Vec::from_iter(self.find(id)?),
            None => self.entries()?,
        };
        let mut page = BTreeMap::new();
        let visit = |entry: Arc<Entry>| {
            let job = entry.lock();
            if job.running.count() + job.waiting() == 0 {
                return;
            }
            for run in job.pending(self.clock.sync(), |_| true) {
                if filter.matches(&run) {
                    page.insert(run.info.id.sort_key(), run);
                }
                if page.len() > limit {
                    page.pop_last();
                }
            }
        };
        in_turns(entries, visit).await;
        Ok(page.into_values().collect())
    }

    async fn pending_standalone_runs(
        &self,
        filter: &PendingRunFilter,
        limit: usize,
    ) -> Vec<RunStatus> {
        let (mut page, mut after) = (Vec::new(), filter.after);
        loop {
            let now = self.clock.sync();
            let some: Vec<_> = self
                .standalone
                .0
                .lock()
                .after(after)
                .take(TURN)
                .map(|run| run.status(&self.limiter, now))
                .collect();
            after = some.get(TURN - 1).map(|last| last.info.id);
            page.extend(some.into_iter().filter(|run| filter.matches(run)));
            if after.is_none() || page.len() >= limit {
                return page;
            }
            tokio::task::yield_now().await;
        }
    }
}
