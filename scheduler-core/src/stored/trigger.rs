use crate::payload::Payload;
use std::any::TypeId;
use std::error::Error;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use super::{is_default, present};
use crate::anchor::Anchored;
use crate::calendar::{Calendar, Exclusions};
use crate::cron::Cron;
use crate::days::Days;
use crate::schedule::{Advance, Schedule, TriggerContext};
use crate::time::Micros;
use crate::trigger::{Interval, Kind, Options, Trigger, TriggerParts};
use crate::window::Window;
use crate::zone::Zone;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub struct StoredTrigger {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Box<str>>,
    schedule: StoredSchedule,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<(NaiveTime, NaiveTime)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    days: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_runs: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    jitter: Micros,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calendars: Vec<StoredCalendar>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Payload>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSchedule {
    Cron(Cron),
    FixedRate(StoredInterval),
    /// The anchor isn't a key of `FixedRate`, because a release without anchors would ignore that
    /// key and fire at the wrong times. Such a release can't read this variant, and sets the job
    /// aside.
    AnchoredRate(StoredAnchoredRate),
    FixedDelay(StoredInterval),
    At(Micros),
    After(Micros),
    Custom(StoredCustom),
    /// A job drops its disabled triggers, so no row holds one.
    #[serde(skip_deserializing)]
    Disabled,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct StoredInterval {
    period: Micros,
    #[serde(default, skip_serializing_if = "is_default")]
    initial_delay: Micros,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct StoredAnchoredRate {
    #[serde(flatten)]
    interval: StoredInterval,
    anchor: Micros,
}

/// The stored part of a custom schedule. It is also the placeholder for that schedule on a node
/// that lacks the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StoredCustom {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    follows_runs: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredCalendar {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dates: Vec<NaiveDate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    yearly: Vec<(u32, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    days: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hours: Vec<(NaiveTime, NaiveTime)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cron: Vec<Cron>,
}

/// What a store needs to know of a trigger.
#[doc(hidden)]
pub trait Storable: Sized {
    /// Writes the default zone into a trigger that depends on one, so that every node reads it alike.
    fn pinned_to(self, default: Zone) -> Self;
    fn uses_local_zone(&self) -> bool;
    /// Whether it has a custom schedule, which is code and can't be stored.
    fn is_custom(&self) -> bool;
    /// Whether it was read on a node that lacks its schedule. Its cursor must not be moved.
    fn lacks_schedule(&self) -> bool;
}

impl Storable for Trigger {
    fn pinned_to(self, default: Zone) -> Self {
        let lacks_zone = match (&self.kind, self.options.as_deref()) {
            (Kind::Cron(cron), _) => cron.zone().is_none(),
            (Kind::Anchored(rate), options) if rate.keeps_local_time() => {
                options.is_none_or(|options| options.zone.is_none())
            }
            (_, Some(Options { zone: None, window, days, calendars, .. })) => {
                window.is_some() || days.is_some() || !calendars.is_empty()
            }
            _ => false,
        };
        if lacks_zone { self.zone(default) } else { self }
    }

    fn uses_local_zone(&self) -> bool {
        let is_local = |cron: &Cron| cron.zone() == Some(Zone::LOCAL);
        if self.is_disabled() {
            return false;
        }
        matches!(&self.kind, Kind::Cron(cron) if is_local(cron))
            || self.options.as_ref().is_some_and(|options| {
                options.zone == Some(Zone::LOCAL)
                    || options
                        .calendars
                        .iter()
                        .flat_map(|calendar| &calendar.0.patterns)
                        .any(is_local)
            })
    }

    fn is_custom(&self) -> bool {
        matches!(self.kind, Kind::Custom(_))
    }

    fn lacks_schedule(&self) -> bool {
        matches!(&self.kind, Kind::Custom(custom) if custom.type_id == TypeId::of::<StoredCustom>())
    }
}

impl From<&Trigger> for StoredTrigger {
    fn from(trigger: &Trigger) -> Self {
        let interval =
            |&Interval { period, initial_delay }| StoredInterval { period, initial_delay };
        let schedule = match &trigger.kind {
            Kind::Cron(cron) => StoredSchedule::Cron(cron.clone()),
            Kind::Rate(rate) => StoredSchedule::FixedRate(interval(rate)),
            Kind::Anchored(rate) => StoredSchedule::AnchoredRate(StoredAnchoredRate {
                interval: interval(&rate.interval),
                anchor: rate.anchor,
            }),
            Kind::Disabled => StoredSchedule::Disabled,
            Kind::Delay(delay) => StoredSchedule::FixedDelay(interval(delay)),
            Kind::At(instant) => StoredSchedule::At(*instant),
            Kind::After(delay) => StoredSchedule::After(*delay),
            Kind::Custom(custom) => StoredSchedule::Custom(StoredCustom {
                description: custom.description.clone(),
                follows_runs: trigger.follows_runs(),
            }),
        };
        let Options {
            id, zone, window, days, start, end, max_runs, jitter, calendars, data, ..
        } = trigger.options.as_deref().cloned().unwrap_or_default();
        Self {
            id,
            schedule,
            zone,
            window: window.map(Window::ends),
            days: days.map(|days| days.to_string()),
            start,
            end,
            max_runs,
            jitter,
            calendars: calendars.iter().map(StoredCalendar::from).collect(),
            data,
        }
    }
}

#[doc(hidden)]
impl StoredTrigger {
    /// Validates the stored trigger and converts it. A custom schedule is looked up in `declared`,
    /// the job's triggers as this node declares them.
    pub fn read(self, declared: &[Trigger]) -> Result<Trigger, Box<dyn Error>> {
        let interval =
            |StoredInterval { period, initial_delay }| Interval { period, initial_delay };
        let kind = match self.schedule {
            StoredSchedule::Cron(cron) => Kind::Cron(cron),
            StoredSchedule::FixedRate(rate) => Kind::Rate(interval(rate)),
            StoredSchedule::AnchoredRate(StoredAnchoredRate { interval: rate, anchor }) => {
                Kind::Anchored(Box::new(Anchored { interval: interval(rate), anchor }))
            }
            StoredSchedule::Disabled => Kind::Disabled,
            StoredSchedule::FixedDelay(delay) => Kind::Delay(interval(delay)),
            StoredSchedule::At(instant) => Kind::At(instant),
            StoredSchedule::After(delay) => Kind::After(delay),
            StoredSchedule::Custom(stored) => {
                let is_match = |trigger: &&Trigger| {
                    trigger.given_id() == self.id.as_deref()
                        && matches!(Self::from(*trigger).schedule, StoredSchedule::Custom(custom) if custom == stored)
                };
                declared.iter().find(is_match).cloned().unwrap_or_else(|| Trigger::new(stored)).kind
            }
        };
        let options = Options {
            id: self.id,
            zone: self.zone,
            window: self.window.map(|(opens, closes)| Window::new(opens, closes)),
            days: self.days.map(|days| days.parse()).transpose()?,
            start: self.start,
            end: self.end,
            max_runs: self.max_runs,
            jitter: self.jitter,
            calendars: self
                .calendars
                .into_iter()
                .map(StoredCalendar::read)
                .collect::<Result<_, _>>()?,
            data: self.data,
            mistake: None,
        };
        let trigger = Trigger { kind, options: (!is_default(&options)).then(|| Box::new(options)) };
        trigger.check()?;
        Ok(trigger)
    }
}

impl From<&Calendar> for StoredCalendar {
    fn from(calendar: &Calendar) -> Self {
        let Exclusions { dates, yearly, days, hours, patterns } = &*calendar.0;
        Self {
            dates: dates.iter().copied().collect(),
            yearly: yearly.iter().copied().collect(),
            days: (*days != Days::NONE).then(|| days.to_string()),
            hours: hours.iter().copied().map(Window::ends).collect(),
            cron: patterns.clone(),
        }
    }
}

impl StoredCalendar {
    fn read(self) -> Result<Calendar, Box<dyn Error>> {
        Ok(Calendar(Arc::new(Exclusions {
            dates: self.dates.into_iter().collect(),
            yearly: self.yearly.into_iter().collect(),
            days: self.days.map_or(Ok(Days::NONE), |days| days.parse())?,
            hours: self.hours.into_iter().map(|(from, to)| Window::new(from, to)).collect(),
            patterns: self.cron.into_iter().map(Cron::into_exclusion).collect(),
        })))
    }
}

impl Schedule for StoredCustom {
    fn next(&self, _: &TriggerContext) -> Option<DateTime<Utc>> {
        None
    }

    fn advance(&self) -> Advance {
        if self.follows_runs { Advance::AfterRun } else { Advance::WhenDue }
    }

    fn describe(&self) -> Option<String> {
        self.description.clone()
    }
}
