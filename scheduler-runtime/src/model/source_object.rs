//! What passes between an application's data and the scheduler.

use scheduler_core::internal::Payload;
use std::fmt::Display;
use std::time::Duration;

use chrono::{DateTime, Utc};
use scheduler_core::internal::encode_data;
use scheduler_core::{Trigger, Zone};
use serde::Serialize;
use smol_str::{SmolStr, ToSmolStr};

use super::outcome::Outcome;

/// Begins the name of a source's handler.
pub(crate) const HANDLER_PREFIX: &str = "source:";

/// No read of a source outlasts this, and a store remembers a deletion for at least as long.
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

const MAX_NAME_BYTES: usize = 1024;

/// One schedule in the application's data.
///
/// Setters never fail. An object that isn't valid is [reported](crate::Event::SourceFailed), and
/// its job stays as it was.
///
/// ```
/// use scheduler_runtime::{Mode, SourceObject};
///
/// let report = SourceObject::new(42, 7, Mode::Cron("0 9 * * MON".into()))
///     .name("Weekly report")
///     .zone("Europe/Berlin")
///     .data(["sales", "stock"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SourceObject {
    pub(crate) id: SmolStr,
    pub(crate) version: i64,
    pub(crate) is_deleted: bool,
    name: Option<SmolStr>,
    mode: Mode,
    zone: Option<SmolStr>,
    pub(crate) data: Option<Result<Payload, String>>,
}

/// When a [`SourceObject`] is due.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Mode {
    /// Whenever the clock matches this cron expression.
    Cron(String),
    /// At once, and then at this [fixed rate](Trigger::fixed_rate).
    Period(Duration),
    /// Once, at this instant, or at once if that has passed. It is then
    /// [marked handled](crate::JobSource::mark_handled).
    Plan(DateTime<Utc>),
    /// By any trigger. A [`Trigger::at`] or [`Trigger::after`] is a plan too.
    Trigger(Trigger),
    /// The application can't make a schedule of it, for this reason. Leaving such an object out of
    /// a listing would remove its job; this keeps the last good schedule.
    Invalid(String),
}

/// The object that a job follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(crate) job_id: SmolStr,
    pub(crate) name: Option<SmolStr>,
    pub(crate) version: i64,
}

/// A plan whose run has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HandledPlan {
    pub(crate) job_id: SmolStr,
    pub(crate) number: u64,
    pub(crate) version: i64,
    pub(crate) scheduled_at: DateTime<Utc>,
    pub(crate) outcome: Outcome,
}

/// A source's name has no slash, so no two sources can make the same job id.
pub(crate) fn job_id(source: &str, object: &str) -> SmolStr {
    SmolStr::from_iter([source, "/", object])
}

/// Undoes [`job_id`].
pub(crate) fn split(job_id: &str) -> (&str, &str) {
    job_id.split_once('/').unwrap_or_default()
}

impl SourceObject {
    /// `version` must rise with each edit: a counter, or the time of the edit in microseconds.
    pub fn new(id: impl Display, version: i64, mode: Mode) -> Self {
        let id = id.to_smolstr();
        Self { id, version, is_deleted: false, name: None, mode, zone: None, data: None }
    }

    /// Gives it a name for people, of 1 KiB at most, which need not be unique.
    pub fn name(self, name: impl AsRef<str>) -> Self {
        Self { name: Some(SmolStr::new(name)), ..self }
    }

    /// Sets whether it is deleted, which removes its job as leaving it out does.
    pub fn deleted(self, is_deleted: bool) -> Self {
        Self { is_deleted, ..self }
    }

    /// Sets the IANA zone of its cron expression or trigger. Unset or blank, it is the scheduler's.
    pub fn zone(self, zone: impl AsRef<str>) -> Self {
        let zone = Some(zone.as_ref().trim()).filter(|zone| !zone.is_empty());
        Self { zone: zone.map(SmolStr::new), ..self }
    }

    /// Sets the JSON, 1 MiB at most, that the handler reads as [`Data`](crate::Data).
    pub fn data(self, data: impl Serialize) -> Self {
        Self { data: Some(encode_data(&data).map(Payload::from)), ..self }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn origin(&self, job_id: SmolStr) -> Result<Origin, String> {
        if self.name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
            return Err(format!("its name is longer than the limit of {MAX_NAME_BYTES} bytes"));
        }
        Ok(Origin { job_id, name: self.name.clone(), version: self.version })
    }

    pub(crate) fn trigger(&self) -> Result<Trigger, String> {
        let trigger = match &self.mode {
            Mode::Cron(text) => Trigger::cron(text.parse().map_err(|error| format!("{error}"))?),
            Mode::Trigger(trigger) => trigger.clone(),
            // A zone means nothing to these two, and a change of it must not restart them.
            Mode::Period(period) => return Ok(Trigger::fixed_rate(*period)),
            Mode::Plan(instant) => return Ok(Trigger::at(*instant)),
            Mode::Invalid(why) => return Err(why.clone()),
        };
        let zone = self.zone.as_deref().map(str::parse::<Zone>).transpose();
        Ok(zone.map_err(|error| error.to_string())?.into_iter().fold(trigger, Trigger::zone))
    }
}

impl Origin {
    /// The source's name.
    pub fn source(&self) -> &str {
        split(&self.job_id).0
    }

    /// The object's id.
    pub fn id(&self) -> &str {
        split(&self.job_id).1
    }

    /// The object's name, or its id if it has none.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.id())
    }

    /// The version that the job was made from.
    pub fn version(&self) -> i64 {
        self.version
    }
}

impl HandledPlan {
    /// The object's id.
    pub fn id(&self) -> &str {
        split(&self.job_id).1
    }

    /// The latest version of the object that the scheduler has seen.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// The instant that it was planned for, to the microsecond.
    pub fn scheduled_at(&self) -> DateTime<Utc> {
        self.scheduled_at
    }

    /// How its run ended, after any retries.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }
}
