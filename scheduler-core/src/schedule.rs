use chrono::{DateTime, Utc};

/// A rule for when a job is due, for the cases that the built-in triggers don't cover.
///
/// Closures that take a [`TriggerContext`] are schedules too. Pass one to
/// [`Trigger::new`](crate::Trigger::new).
///
/// ```
/// use chrono::{DateTime, TimeDelta, Utc};
/// # use scheduler_core::{Schedule, TriggerContext};
///
/// /// Rests for as long as the last run took, and a second more.
/// struct HalfDuty;
///
/// impl Schedule for HalfDuty {
///     fn next(&self, context: &TriggerContext) -> Option<DateTime<Utc>> {
///         let Some((started, ended)) = context.last_started_at().zip(context.last_ended_at()) else {
///             return Some(context.now());
///         };
///         Some(ended + (ended - started) + TimeDelta::seconds(1))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a schedule",
    note = "implement `Schedule`, or pass a closure from `&TriggerContext` to `Option<DateTime<Utc>>`"
)]
pub trait Schedule: Send + Sync + 'static {
    /// The next instant at which the job is due, or `None` to end the trigger.
    ///
    /// An answer that isn't after [`TriggerContext::last_scheduled_at`], or a panic, ends the trigger
    /// with an error event. The answer should be quick and depend on `context` alone: the schedule
    /// is asked more than once for a firing when that firing is late or excluded.
    fn next(&self, context: &TriggerContext) -> Option<DateTime<Utc>>;

    /// When the schedule is asked for the instant that follows a slot.
    fn advance(&self) -> Advance {
        Advance::AfterRun
    }

    /// A short description that includes the schedule's parameters. Two schedules of one type
    /// with the same description count as identical when a job is replaced.
    fn describe(&self) -> Option<String> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<F> Schedule for F
where
    F: Fn(&TriggerContext) -> Option<DateTime<Utc>> + Send + Sync + 'static,
{
    fn next(&self, context: &TriggerContext) -> Option<DateTime<Utc>> {
        self(context)
    }
}

/// When a [`Schedule`] is asked for its next instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advance {
    /// When the slot's run ends or is skipped, as for a fixed delay.
    AfterRun,
    /// As soon as the slot is due, as for cron, so that runs can overlap.
    WhenDue,
}

/// What a [`Schedule`] knows when it is asked for its next instant.
///
/// A slot that was skipped counts as a run that started and ended at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TriggerContext {
    pub(crate) now: DateTime<Utc>,
    pub(crate) last_scheduled_at: Option<DateTime<Utc>>,
    pub(crate) last_started_at: Option<DateTime<Utc>>,
    pub(crate) last_ended_at: Option<DateTime<Utc>>,
}

impl TriggerContext {
    /// The context of a trigger that hasn't fired yet, for testing a schedule.
    pub fn new(now: DateTime<Utc>) -> Self {
        Self { now, last_scheduled_at: None, last_started_at: None, last_ended_at: None }
    }

    /// The same context after one run.
    #[must_use]
    pub fn with_last_run(
        self,
        scheduled: DateTime<Utc>,
        started: DateTime<Utc>,
        ended: DateTime<Utc>,
    ) -> Self {
        Self {
            last_scheduled_at: Some(scheduled),
            last_started_at: Some(started),
            last_ended_at: Some(ended),
            ..self
        }
    }

    /// The current time.
    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    /// The trigger's last slot.
    pub fn last_scheduled_at(&self) -> Option<DateTime<Utc>> {
        self.last_scheduled_at
    }

    /// When the last run to have ended really started.
    pub fn last_started_at(&self) -> Option<DateTime<Utc>> {
        self.last_started_at
    }

    /// When that run ended.
    pub fn last_ended_at(&self) -> Option<DateTime<Utc>> {
        self.last_ended_at
    }
}
