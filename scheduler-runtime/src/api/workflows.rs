//! Looking at a workflow's run, and sending it signals.

use scheduler_core::internal::{Payload, encode_data};
use serde::Serialize;

use super::scheduler::Scheduler;
use crate::model::error::Error;
use crate::model::run::RunId;
use crate::workflow::items::{ItemFilter, ItemPage};
use crate::workflow::signals::Recipient;
use crate::workflow::snapshot::WorkflowRun;

impl Scheduler {
    /// Looks at a [workflow](crate::Job::workflow)'s run, step by step. `None` if it hasn't started, or
    /// is no longer kept: a store keeps runs for its retention, and memory the latest 1,000, as far as
    /// their data, outputs and errors fit in 64 MiB.
    pub async fn workflow_run(&self, run: RunId) -> Result<Option<WorkflowRun>, Error> {
        self.engine.check_not_over()?;
        let view = self.engine.workflow_run(run);
        if let Some(store) = self.store.as_ref().filter(|_| view.is_none()) {
            return store.workflow_run(run).await;
        }
        Ok(view)
    }

    /// Lists a page of the items of a [fan-out](crate::Step::for_each), or the copies of a broadcast, that have
    /// ended. [`StepRun::items`](crate::StepRun::items) counts them all.
    ///
    /// ```
    /// use scheduler_runtime::{Data, ItemFilter, Job, JobContext, Scheduler, Step};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), scheduler_runtime::Error> {
    /// let plan = |ctx: JobContext| async move { ctx.set_output(["1", "two", "3"]) };
    /// let parse = |Data(text): Data<String>| async move { text.parse::<u32>().map(drop) };
    /// let steps = [Step::new("plan", plan), Step::new("parse", parse).for_each("plan")];
    ///
    /// let scheduler = Scheduler::builder().start().await?;
    /// let run = scheduler.enqueue(Job::workflow("import", steps)).await?.await;
    ///
    /// let failed = scheduler.items(run.info().run_id(), "parse", ItemFilter::new().failed_only()).await?;
    /// assert_eq!(failed.items()[0].data().unwrap(), "two");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If [`workflow_run`](Self::workflow_run) wouldn't find the run, it has no such step, that step has no items,
    /// or the filter's limit is out of range.
    pub async fn items(
        &self,
        run: RunId,
        step: impl AsRef<str>,
        filter: ItemFilter,
    ) -> Result<ItemPage, Error> {
        self.engine.check_not_over()?;
        let ends = match (self.engine.items(run, step.as_ref(), filter), &self.store) {
            (Some(ends), _) => ends?,
            (None, Some(store)) => store.items(run, step.as_ref(), filter).await?,
            (None, None) => return Err(Error::no_workflow_run(run)),
        };
        Ok(ItemPage::new(ends, filter))
    }

    /// Sends a workflow's run the signal that one of its [steps](crate::Step::signal) waits for. `value` becomes
    /// that step's output. A signal that comes early is kept, even if the run has yet to start.
    ///
    /// The first signal of a name stands. To send the same value again does nothing, so a caller may repeat itself.
    ///
    /// ```
    /// use scheduler_runtime::{Job, Scheduler, Step};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), scheduler_runtime::Error> {
    /// let scheduler = Scheduler::builder().start().await?;
    /// let run = scheduler.enqueue(Job::workflow("order/7", [Step::signal("paid")])).await?;
    ///
    /// scheduler.signal(run.run_id(), "paid", 1999).await?;
    /// assert!(run.await.outcome().is_success());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// | Kind | If |
    /// |---|---|
    /// | [`NotFound`](crate::ErrorKind::NotFound) | There is no such run, or it has no such step |
    /// | [`Conflict`](crate::ErrorKind::Conflict) | The step has timed out or was passed over, or the run has ended |
    /// | [`AlreadyExists`](crate::ErrorKind::AlreadyExists) | The run has had this signal with another value |
    /// | [`Invalid`](crate::ErrorKind::Invalid) | The value isn't JSON of at most 1 MiB |
    pub fn signal(
        &self,
        run: RunId,
        name: impl AsRef<str> + Send,
        value: impl Serialize,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let value = signal_value(value);
        async move { self.send_signal(Recipient::Run(run), name.as_ref(), value?).await.map(drop) }
    }

    /// As [`signal`](Self::signal), for the run that was [enqueued](Self::enqueue) with this id, or for the current
    /// run of the job that has it. That is the run that is going or, if none is, the next that waits. It returns the
    /// run's id.
    ///
    /// ```
    /// use scheduler_runtime::{Job, Scheduler, Step};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), scheduler_runtime::Error> {
    /// let scheduler = Scheduler::builder().start().await?;
    /// scheduler.enqueue(Job::workflow("order/7", [Step::signal("paid")])).await?;
    ///
    /// // In the payment provider's webhook:
    /// scheduler.signal_job("order/7", "paid", 1999).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As `signal`, and if the id has no run that is going or waiting, or has several that are going.
    pub fn signal_job(
        &self,
        id: impl AsRef<str>,
        name: impl AsRef<str> + Send,
        value: impl Serialize,
    ) -> impl Future<Output = Result<RunId, Error>> + Send {
        let (to, value) = (Recipient::Job(id.as_ref().into()), signal_value(value));
        async move { self.send_signal(to, name.as_ref(), value?).await }
    }

    pub(super) async fn send_signal(
        &self,
        to: Recipient,
        name: &str,
        value: Payload,
    ) -> Result<RunId, Error> {
        self.engine.check_not_over()?;
        match (self.engine.signal(&to, name, &value), &self.store) {
            (Some(result), _) => result,
            (None, Some(store)) => store.signal(to, name, value).await,
            (None, None) => Err(to.not_found()),
        }
    }
}

pub(super) fn signal_value(value: impl Serialize) -> Result<Payload, Error> {
    encode_data(&value).map(Payload::from).map_err(Error::invalid)
}
