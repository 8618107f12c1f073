//! How one run went: its attempts, its progress and its log.

use super::scheduler::Scheduler;
use crate::model::description::RunDescription;
use crate::model::error::Error;
use crate::model::log::{LogPage, LogPosition};
use crate::model::run::RunId;

impl Scheduler {
    /// As [`find_run`](Self::find_run), with the run's attempts, its own data and its progress.
    ///
    /// ```
    /// use scheduler_runtime::{Job, JobContext, Scheduler};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), scheduler_runtime::Error> {
    /// let export = |ctx: JobContext| async move {
    ///     ctx.progress(30, 100);
    ///     Err::<(), _>("the disk is full")
    /// };
    /// let scheduler = Scheduler::builder().handler("export", export).start().await?;
    /// let run = scheduler.enqueue(Job::for_handler("export/7", "export")).await?.await;
    ///
    /// let run = scheduler.describe_run(run.info().run_id()).await?.unwrap();
    /// assert_eq!(run.progress().unwrap().done(), 30);
    /// assert_eq!(run.attempts()[0].outcome().unwrap().error(), Some("the disk is full"));
    /// # Ok(()) }
    /// ```
    pub async fn describe_run(&self, run: RunId) -> Result<Option<RunDescription>, Error> {
        match (self.engine.describe_run(run)?, &self.store) {
            (None, Some(store)) => store.describe_run(run).await,
            (found, _) => Ok(found),
        }
    }

    /// Reads a page of a run's log, from any node. To follow it, call again with the page's
    /// [`next_position`](LogPage::next_position). The log is empty unless the process that had the run has the layer
    /// `RunLogs`. With a store, a line takes about a quarter of a second to get there, even after the run's end.
    ///
    /// ```
    /// use scheduler_runtime::{Error, LogPosition, RunId, Scheduler};
    ///
    /// async fn print_log(scheduler: &Scheduler, run: RunId) -> Result<(), Error> {
    ///     let mut page = scheduler.logs(run, LogPosition::default()).await?;
    ///     while !page.lines().is_empty() {
    ///         page.lines().iter().for_each(|line| println!("{} {:?}", line.level(), line.message()));
    ///         page = scheduler.logs(run, page.next_position()).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// With [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if neither the run nor any of its lines is kept.
    pub async fn logs(&self, run: RunId, from: LogPosition) -> Result<LogPage, Error> {
        match (self.engine.logs_of(run, from)?, &self.store) {
            (Some(page), _) => Ok(page),
            (None, Some(store)) => store.logs(run, from).await,
            (None, None) => Err(Error::unknown_run(run)),
        }
    }
}
