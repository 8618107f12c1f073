//! Queuing the runs in memory that have ended again, under their own ids.

use std::collections::HashMap;
use std::sync::Arc;

use super::ended::Input;
use super::engine::Engine;
use super::listing::in_turns;
use crate::model::error::{Error, ErrorKind};
use crate::model::history::RunRecord;
use crate::model::pending::Run;
use crate::model::retry_report::RetryReport;
use crate::model::run::{RunHandle, RunId};
use crate::model::run_filter::RunFilter;

impl Engine {
    /// `None` if the run isn't in memory.
    pub fn retry(self: &Arc<Self>, run: RunId) -> Option<Result<RunHandle, Error>> {
        self.retry_workflow(run).or_else(|| {
            Some(self.find_run(run).transpose()?.and_then(|found| {
                Error::check_has_no_parent(found.info())?;
                match found {
                    Run::Pending(_) => Err(Error::retry_refused(run, None)),
                    Run::Ended(end) => self.retry_after(&end),
                }
            }))
        })
    }

    /// The last ends of the runs that `filter` matches and that haven't been queued again, oldest first.
    pub async fn retryable(&self, filter: &RunFilter) -> Result<Vec<RunRecord>, Error> {
        let in_history = self.history.latest(&RunFilter::new(), usize::MAX).into_iter().rev();
        let last: HashMap<_, _> =
            in_history.chain(self.ended.all()).map(|end| (end.info().id, end)).collect();
        let mut ends = Vec::new();
        let visit = |end: RunRecord| {
            if filter.matches(&end)
                && end.info().parent.is_none()
                && !self.is_pending(end.info().id)
            {
                ends.push(end);
            }
        };
        in_turns(last.into_values().collect(), visit).await;
        ends.sort_by_key(RunRecord::key);
        self.check_not_over().map(|()| ends)
    }

    pub async fn retry_all(self: &Arc<Self>, filter: &RunFilter) -> Result<RetryReport, Error> {
        let mut report = RetryReport::default();
        for end in self.retryable(filter).await? {
            report.count(
                self.retry_workflow(end.info().id).unwrap_or_else(|| self.retry_after(&end)),
            )?;
            tokio::task::coop::consume_budget().await;
        }
        Ok(report)
    }

    fn is_pending(&self, run: RunId) -> bool {
        match self.job_of(run) {
            Ok(Some(entry)) => entry.lock().status_of(run, self.clock.read()).is_some(),
            _ => self.standalone.0.lock().get(run).is_some(),
        }
    }

    /// Retries a run that isn't a workflow's which is kept.
    fn retry_after(self: &Arc<Self>, end: &RunRecord) -> Result<RunHandle, Error> {
        let (info, run) = (end.info(), end.info().id);
        Error::check_retry(run, Some(end.outcome()))?;
        let input = self.ended.find(run).and_then(|(_, input)| input);
        // Under the lock that the run's ends take, as another retry may have come and gone since.
        let admit = || {
            let last = self.ended.find(run).map(|(last, _)| last);
            Error::check_retry(run, Some(last.as_ref().unwrap_or(end).outcome()))?;
            let log = self.logs.get_or_make(run);
            self.logs.note_growth(log.note_retry(last.as_ref().unwrap_or(end)));
            Ok(())
        };
        let data = match input {
            _ if end.is_workflow() => return Err(Error::no_workflow_run(run)),
            Some(Input::Enqueued(work)) => {
                return self.enqueue_retry(&*self.open_registry()?, info, &work, admit);
            }
            Some(Input::Requested(data)) => data,
            None if info.trigger_id.is_some() => None,
            None => {
                let message = format!(
                    "run {run} can't be retried, as its closure or its data is no longer kept"
                );
                return Err(Error::new(ErrorKind::NotFound, message));
            }
        };
        self.with_job(&info.job_id, |job, now| {
            if job.status_of(run, now).is_some() {
                return Err(Error::retry_refused(run, None));
            }
            let first = job.extra.as_ref().and_then(|own| own.local.first_unsuccessful.get());
            if first.is_none_or(|first| run.number < first) {
                return Err(Error::job_of_run_removed(run));
            }
            let data = job.data_for_retry(info, data)?;
            admit()?;
            self.request_run(|reply| job.request_retry(info, data, Some(reply), now))
        })
    }
}
