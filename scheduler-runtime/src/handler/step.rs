//! Defining a workflow.

use scheduler_core::internal::Payload;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use scheduler_core::internal::{Graph, MAX_DATA_BYTES, MAX_STEPS, Policy, encode_data};
use serde::Serialize;
use smol_str::{SmolStr, ToSmolStr};

use super::defaults::Keys;
use super::extract::StateMap;
use super::function::{Callable, Handler, erase};
use super::job::{HandlerRef, Job};
use super::services::{Services, missing_state};
use crate::model::step_info::{StepInfo, Steps};

/// One step of a [workflow](Job::workflow): a handler, and the steps that it waits for.
///
/// Setters never fail. A mistake is reported when the job is added or the scheduler starts.
#[derive(Clone)]
#[must_use = "a step does nothing until it is part of a workflow"]
pub struct Step {
    pub(crate) info: StepInfo,
    /// Absent if its handler is a named one.
    pub(crate) code: Option<Arc<dyn Callable>>,
    /// The policies that it sets itself, which its handler's defaults leave alone.
    pub(crate) given: Keys,
    unfit_data: Option<String>,
}

impl Job {
    /// A job that is a graph of steps, 1,000 at most. Each starts once all that it waits for have
    /// ended, and the job's run lasts until the last has.
    ///
    /// ```
    /// use scheduler_runtime::{Error, Job, JobContext, Step, Trigger};
    ///
    /// async fn extract(ctx: JobContext) {
    ///     ctx.set_output([3, 4]);
    /// }
    ///
    /// async fn sum(ctx: JobContext) -> Result<(), Error> {
    ///     let rows: Vec<u32> = ctx.output_of("extract").await?;
    ///     Ok(ctx.set_output(rows.iter().sum::<u32>()))
    /// }
    /// # async fn archive() {}
    /// # async fn load() {}
    ///
    /// let steps = [
    ///     Step::new("extract", extract).retries(3),
    ///     Step::new("sum", sum).after(["extract"]),
    ///     Step::new("archive", archive).after(["extract"]).allow_failure(),
    ///     Step::new("load", load).after(["sum", "archive"]),
    /// ];
    /// let job = Job::workflow("nightly", steps).trigger(Trigger::cron("0 2 * * *".parse()?));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn workflow(id: impl AsRef<str>, steps: impl IntoIterator<Item = Step>) -> Self {
        let steps: Arc<[Step]> = steps.into_iter().take(MAX_STEPS + 1).collect();
        let infos = Step::infos(&steps);
        Self::with_handler(id.as_ref(), HandlerRef::Steps(steps))
            .with(|settings| settings.steps = Some(infos))
    }
}

impl Step {
    /// A step with a handler of its own. Its name is unique in its workflow, and 255 bytes at most.
    pub fn new<Args: 'static>(name: impl AsRef<str>, handler: impl Handler<Args>) -> Self {
        Self::with(name.as_ref(), None, Some(erase(handler)))
    }

    /// A step whose handler was named by `#[job]` or
    /// [`SchedulerBuilder::handler`](crate::SchedulerBuilder::handler). Unless it sets its own, it
    /// takes its timeout, retries, backoff, limits and priority from the handler's [`#[job]`](macro@crate::job).
    pub fn for_handler(name: impl AsRef<str>, handler: impl AsRef<str>) -> Self {
        Self::with(name.as_ref(), Some(SmolStr::new(handler)), None)
    }

    fn with(name: &str, handler: Option<SmolStr>, code: Option<Arc<dyn Callable>>) -> Self {
        let (name, after, policy) = (name.into(), Vec::new(), Policy::DEFAULT);
        let info = StepInfo { name, handler, after, may_fail: false, policy, data: None };
        Self { info, code, given: Keys::empty(), unfit_data: None }
    }

    pub(crate) fn infos(steps: &[Self]) -> Steps {
        Arc::new(steps.iter().map(|step| step.info.clone()).collect())
    }

    /// `None` if it names a handler that this node lacks.
    pub(crate) fn handler(&self, services: &Services) -> Option<Arc<dyn Callable>> {
        let Some(name) = &self.info.handler else { return self.code.clone() };
        Some(services.handlers.get(name)?.for_job())
    }

    /// Makes it wait for these steps, besides any that it waits for already.
    pub fn after(mut self, steps: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.info.after.extend(steps.into_iter().map(SmolStr::new));
        self
    }

    /// Lets the workflow go on, and succeed, if this step fails.
    pub fn allow_failure(mut self) -> Self {
        self.info.may_fail = true;
        self
    }

    /// Sets JSON that is merged over the workflow's data for this step. All of a workflow's steps
    /// together may have 1 MiB.
    pub fn data(mut self, data: impl Serialize) -> Self {
        let data = encode_data(&data).map(Payload::from);
        (self.info.data, self.unfit_data) = (data.clone().ok(), data.err());
        self
    }

    /// As [`Job::timeout`], for each attempt of this step.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.info.policy.timeout = Some(timeout);
        self.given |= Keys::TIMEOUT;
        self
    }

    /// As [`Job::retries`], for this step.
    pub fn retries(mut self, retries: u32) -> Self {
        self.info.policy.retries = retries;
        self.given |= Keys::RETRIES;
        self
    }

    /// As [`Job::backoff`], for this step.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.info.policy.backoff = first;
        self.given |= Keys::BACKOFF;
        self
    }

    /// As [`Job::max_backoff`], for this step.
    pub fn max_backoff(mut self, longest: Duration) -> Self {
        self.info.policy.max_backoff = longest;
        self.given |= Keys::MAX_BACKOFF;
        self
    }

    /// As [`Job::limit`], for this step. It is under its workflow's limits too.
    pub fn limit(mut self, limit: impl AsRef<str>) -> Self {
        self.info.policy.limits.add(limit.as_ref(), None);
        self
    }

    /// As [`Job::limit_by`], for this step. The key replaces any that its workflow gives that limit.
    pub fn limit_by(mut self, limit: impl AsRef<str>, key: impl fmt::Display) -> Self {
        self.info.policy.limits.add(limit.as_ref(), Some(&key.to_smolstr()));
        self
    }

    /// As [`Job::priority`], for this step. At 0, the default, it has its workflow's.
    pub fn priority(mut self, priority: i32) -> Self {
        self.info.policy.priority = priority;
        self.given |= Keys::PRIORITY;
        self
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StepInfo { name, after, .. } = &self.info;
        f.debug_struct("Step").field("name", name).field("after", after).finish_non_exhaustive()
    }
}

/// Adds a sentence to `faults` for each, but leaves open whether named handlers exist.
pub(crate) fn check_steps(
    steps: &[Step],
    state: &StateMap,
    faults: &mut Vec<String>,
) -> Option<Graph> {
    let graph = StepInfo::graph_of(steps.iter().map(|step| &step.info));
    for Step { info, code, unfit_data, .. } in steps {
        let missing = code.iter().flat_map(|code| code.missing_state(state)).map(missing_state);
        let own = unfit_data.clone().into_iter().chain(info.policy.check().err()).chain(missing);
        faults.extend(own.map(|why| info.fault(why)));
    }
    let mut bytes = 0;
    let mut data = steps.iter().filter_map(|step| step.info.data.as_ref());
    if data.any(|data| {
        bytes += data.to_string().len();
        bytes > MAX_DATA_BYTES
    }) {
        faults.push("the steps' data together is larger than the limit of 1 MiB of JSON".into());
    }
    graph.map_err(|own| faults.extend(own)).ok()
}
