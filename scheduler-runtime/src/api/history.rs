//! Listing and counting the runs that have ended.

use super::scheduler::Scheduler;
use crate::model::error::Error;
use crate::model::history::RunPage;
use crate::model::run_filter::{Counted, RunFilter};

impl Scheduler {
    /// Lists a page of the runs that have ended, skipped ones too: those in the store's history, and
    /// those that are [kept in memory](Self::keep_history).
    ///
    /// # Errors
    ///
    /// If the filter has a state, or its limit is out of range.
    pub async fn runs(&self, filter: RunFilter) -> Result<RunPage, Error> {
        filter.check_is_for_ended()?;
        let runs = self.engine.history.latest(&filter, filter.page_size()? + 1);
        if let Some(store) = &self.store {
            return Ok(RunPage::of([runs, store.runs(&filter).await?].concat(), filter));
        }
        Ok(RunPage::of(runs, filter))
    }

    /// Counts what [`runs`](Self::runs) would list, on all pages. A run that was retried counts once for each end.
    ///
    /// # Errors
    ///
    /// If the filter has a state.
    pub async fn count_runs(&self, filter: RunFilter) -> Result<usize, Error> {
        filter.check_is_for_ended()?;
        let count = self.engine.history.count(&filter);
        let Some(store) = &self.store else { return Ok(count) };
        Ok(count + store.count_runs(filter, Counted::All).await?)
    }

    /// From now on, keeps a history of the jobs that no store has: the latest 100 runs of each, and
    /// 10,000 in all, without any output of more than 4 KiB.
    pub fn keep_history(&self) {
        self.engine.history.keep();
    }
}
