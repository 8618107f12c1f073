use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use scheduler_core::{ParseError, TriggerError};

use super::outcome::Outcome;
use super::run::{RunId, RunInfo};

/// Why the scheduler refused a call, couldn't start, or couldn't stop cleanly.
///
/// `Debug` prints the message too, so that an error returned from `main` reads well. When a store
/// fails, the [`source`](std::error::Error::source) is the `sqlx::Error`, if there was one, from
/// which the database's own code can be read.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<Source>>,
}

/// An error is never changed once it is made, so a panic can't leave it half changed.
type Source = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A job, trigger, setting or piece of data isn't valid.
    Invalid,
    /// A job or trigger already has that id, or a run has had that signal with another value.
    AlreadyExists,
    /// There is no such job, trigger, run, step, signal, source or limit.
    NotFound,
    /// Too many manual, retried or backfilled runs of the job are waiting.
    LineFull,
    /// The scheduler is shutting down or has stopped.
    Stopped,
    /// Shutdown had to drop or abandon running work.
    UncleanShutdown,
    /// There is no Tokio runtime, it lacks its timer or I/O driver, or the operating system refused
    /// a signal handler.
    System,
    /// The store can't be reached, refused a statement, or holds what this release can't read.
    /// If the connection broke as a change was being committed, that change may have been made.
    Store,
    /// A call of a [`JobSource`](crate::JobSource) failed, panicked or timed out.
    Source,
    /// The job was changed by someone else before an [edit](crate::Scheduler::edit) of it arrived, or a
    /// [signal](crate::Scheduler::signal) has come too late.
    Conflict,
    /// The run is no longer this node's, so the store has refused what its handler wrote.
    LeaseLost,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn no_job(id: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no job {id:?}"))
    }

    pub(crate) fn faults(faults: Vec<String>) -> Self {
        Self::invalid(faults.join("; "))
    }

    pub(crate) fn follows_source(id: &str) -> Self {
        let source = crate::model::source_object::split(id).0;
        Self::invalid(format!("job {id:?} follows the source {source:?}; change it there"))
    }

    pub(crate) fn job_exists(id: &str) -> Self {
        let message = format!("there is a job {id:?} already; `replace` changes it");
        Self::new(ErrorKind::AlreadyExists, message)
    }

    pub(crate) fn no_run(run: RunId) -> Self {
        Self::new(ErrorKind::NotFound, format!("run {run} is not going or waiting"))
    }

    pub(crate) fn unknown_run(run: RunId) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no run {run}, or it is no longer kept"))
    }

    pub(crate) fn no_workflow_run(run: RunId) -> Self {
        Self::new(
            ErrorKind::NotFound,
            format!("{run} is not a workflow's run, or is no longer kept"),
        )
    }

    pub(crate) fn job_of_run_removed(run: RunId) -> Self {
        let message = format!("run {run} is of a job that was removed; another has its id now");
        Self::new(ErrorKind::NotFound, message)
    }

    /// `outcome` is absent if the run hasn't ended.
    pub(crate) fn check_retry(run: RunId, outcome: Option<&Outcome>) -> Result<(), Self> {
        let may = outcome.is_some_and(|outcome| !outcome.is_success());
        may.then_some(()).ok_or_else(|| Self::retry_refused(run, outcome))
    }

    pub(crate) fn retry_refused(run: RunId, outcome: Option<&Outcome>) -> Self {
        let why = outcome.map_or("hasn't ended", |_| "has succeeded");
        Self::invalid(format!("run {run} can't be retried, as it {why}"))
    }

    pub(crate) fn id_taken_from_retry(run: &RunInfo, other: RunId) -> Self {
        let (run, id) = (run.id, &run.job_id);
        let message =
            format!("run {run} can't be retried until run {other} ends, which has its id {id:?}");
        Self::new(ErrorKind::AlreadyExists, message)
    }

    pub(crate) fn client_only(id: &str) -> Self {
        Self::invalid(format!(
            "job {id:?} could run only here, and an attached scheduler runs nothing"
        ))
    }

    pub(crate) fn source(message: String) -> Self {
        Self::new(ErrorKind::Source, message)
    }

    pub(crate) fn no_driver(driver: &str, setter: &str) -> Self {
        let message = format!(
            "the Tokio runtime has no {driver}; build it with `.{setter}()` or `.enable_all()`"
        );
        Self::new(ErrorKind::System, message)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "the scheduler has been shut down")
    }

    /// Whether it is about the scheduler or its database, so that the next call would meet it too.
    pub(crate) fn is_general(&self) -> bool {
        self.kind == ErrorKind::Stopped || self.kind == ErrorKind::Store
    }

    /// Refuses a run that its workflow would run again, or has.
    pub(crate) fn check_has_no_parent(run: &RunInfo) -> Result<(), Self> {
        let Some(parent) = &run.parent else { return Ok(()) };
        let (what, workflow) =
            (if run.is_step() { "a step" } else { "nested in a step" }, parent.run);
        let message = format!("run {} is {what}; retry its workflow's run, {workflow}", run.id);
        Err(Self::new(ErrorKind::NotFound, message))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<TriggerError> for Error {
    fn from(error: TriggerError) -> Self {
        Self::invalid(format!("the trigger is refused: {error}"))
    }
}

#[cfg(feature = "_store")]
impl Error {
    pub(crate) fn store(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Store, message)
    }

    pub(crate) fn caused_by(self, source: sqlx::Error) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))), ..self }
    }

    pub(crate) fn adding(self, advice: &str) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }
}
