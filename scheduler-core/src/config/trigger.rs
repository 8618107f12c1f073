use std::error::Error;
use std::time::Duration;

use chrono::SecondsFormat;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::calendar::Calendars;
use super::{Count, DurationConfig, DurationOrDisabled, Text};
use crate::cron::{Cron, Dialect};
use crate::days::Days;
use crate::stored::present;
use crate::text::instant::{Edge, parse_instant};
use crate::text::{DISABLED, is_disabled};
use crate::time::{Micros, to_duration, to_instant};
use crate::trigger::{Interval, Kind, Trigger, TriggerParts};
use crate::window::Window;
use crate::zone::Zone;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a trigger, such as {\"cron\": \"0 9 * * *\"}")]
struct TriggerConfig {
    #[serde(alias = "trigger_id", skip_serializing_if = "Option::is_none")]
    id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dialect: Option<Text<Dialect>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_rate: Option<DurationOrDisabled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_delay: Option<DurationOrDisabled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_delay: Option<DurationOrDisabled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<String>,
    /// The description of a custom schedule. It can't be read back.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Text<Window>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    days: Option<Text<Days>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_runs: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jitter: Option<DurationConfig>,
    #[serde(default, skip_serializing_if = "Calendars::is_empty")]
    calendars: Calendars,
    #[serde(default, skip_serializing)]
    calendar: Calendars,
    #[serde(alias = "trigger_data")]
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

/// With the keys and values of `#[scheduled]`, as in `{"cron": "0 9 * * *", "zone": "Asia/Tokyo"}`.
/// `trigger_id`, `trigger_data` and `calendar` are written as `id`, `data` and `calendars`.
/// A [`Schedule`](crate::Schedule) of your own is written as its description, and can't be read back.
impl Serialize for Trigger {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = self.options.as_deref().cloned().unwrap_or_default();
        let instant = |at: Micros| to_instant(at).to_rfc3339_opts(SecondsFormat::AutoSi, true);
        let duration =
            |micros: Micros| Some(DurationOrDisabled(Some(DurationConfig(to_duration(micros)))));
        let mut config = TriggerConfig {
            id: options.id,
            zone: options.zone,
            window: options.window.map(Text),
            days: options.days.map(Text),
            start: options.start.map(instant),
            end: options.end.map(instant),
            max_runs: options.max_runs.map(Count),
            jitter: (options.jitter > 0).then(|| DurationConfig(to_duration(options.jitter))),
            calendars: Calendars(options.calendars),
            data: options.data.as_deref().cloned(),
            ..TriggerConfig::default()
        };
        let durations = |&Interval { period, initial_delay }| {
            (duration(period), duration(initial_delay).filter(|_| initial_delay > 0))
        };
        match &self.kind {
            Kind::Cron(cron) => {
                (config.cron, config.zone) = (Some(cron.to_string()), cron.zone());
                config.dialect = Some(Text(cron.dialect()));
            }
            Kind::Rate(interval) => (config.fixed_rate, config.initial_delay) = durations(interval),
            Kind::Anchored(rate) => {
                (config.fixed_rate, config.initial_delay) = durations(&rate.interval);
                config.anchor = Some(instant(rate.anchor));
            }
            Kind::Disabled => config.cron = Some(DISABLED.to_owned()),
            Kind::Delay(interval) => {
                (config.fixed_delay, config.initial_delay) = durations(interval)
            }
            Kind::At(at) => config.at = Some(instant(*at)),
            Kind::After(delay) => config.initial_delay = duration(*delay),
            Kind::Custom(custom) => config.schedule = Some(format!("{custom:?}")),
        }
        config.serialize(serializer)
    }
}

/// A date with no offset is read in the trigger's `zone`, or else in UTC. A schedule of `"-"` gives
/// a disabled trigger: it has no slots, and a job leaves it out.
impl<'de> Deserialize<'de> for Trigger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        TriggerConfig::deserialize(deserializer)?.read().map_err(de::Error::custom)
    }
}

impl TriggerConfig {
    /// Builds a trigger from the schedule's keys, without any of the options.
    fn schedule(&self) -> Result<Trigger, Box<dyn Error>> {
        let disabled = || Trigger::of(Kind::Disabled);
        let of_duration = |duration: DurationOrDisabled, make: fn(Duration) -> Trigger| {
            duration.0.map_or_else(disabled, |duration| make(duration.0))
        };
        let trigger = match (&self.cron, self.fixed_rate, self.fixed_delay, &self.at) {
            (Some(text), None, None, None) if is_disabled(text) => disabled(),
            (Some(text), None, None, None) => Trigger::cron(match &self.dialect {
                Some(dialect) => Cron::parse_as(dialect.0, text)?,
                None => text.parse()?,
            }),
            _ if self.cron.is_none() && self.dialect.is_some() => {
                return Err("`dialect` goes with `cron` only".into());
            }
            (None, Some(period), None, None) => of_duration(period, Trigger::fixed_rate),
            (None, None, Some(delay), None) => of_duration(delay, Trigger::fixed_delay),
            (None, None, None, Some(at)) if is_disabled(at) => disabled(),
            (None, None, None, Some(at)) => {
                Trigger::at(parse_instant(at, self.zone.unwrap_or_default(), Edge::Start)?)
            }
            (None, None, None, None) => {
                let delay = self.initial_delay.ok_or(
                    "a trigger needs `cron`, `fixed_rate`, `fixed_delay`, `at` or `initial_delay`",
                )?;
                return Ok(of_duration(delay, Trigger::after));
            }
            _ => return Err("give only one of `cron`, `fixed_rate`, `fixed_delay` and `at`".into()),
        };
        match self.initial_delay.filter(|_| !trigger.is_disabled()) {
            None => Ok(trigger),
            Some(DurationOrDisabled(Some(delay))) => Ok(trigger.initial_delay(delay.0)),
            Some(DurationOrDisabled(None)) => {
                Err("`-` disables a trigger only as its schedule; move it there, or remove `initial_delay`".into())
            }
        }
    }

    fn read(self) -> Result<Trigger, Box<dyn Error>> {
        fn set<T>(to: Trigger, value: Option<T>, setter: fn(Trigger, T) -> Trigger) -> Trigger {
            value.into_iter().fold(to, setter)
        }
        let instant = |text: &str, edge| parse_instant(text, self.zone.unwrap_or_default(), edge);
        let mut trigger = self.schedule()?;
        let anchor = self.anchor.as_deref().filter(|_| !trigger.is_disabled());
        let anchor = anchor.map(|text| instant(text, Edge::Anchor)).transpose()?;
        let start = self.start.as_deref().map(|text| instant(text, Edge::Start)).transpose()?;
        let end = self.end.as_deref().map(|text| instant(text, Edge::End)).transpose()?;
        trigger = set(trigger, anchor, Trigger::anchor);
        trigger = set(trigger, self.id, Trigger::id);
        trigger = set(trigger, self.zone, Trigger::zone);
        trigger = set(trigger, self.window.map(|value| value.0), Trigger::window);
        trigger = set(trigger, self.days.map(|value| value.0), Trigger::days);
        trigger = set(trigger, start, Trigger::start);
        trigger = set(trigger, end, Trigger::end);
        trigger = set(trigger, self.max_runs.map(|value| value.0), Trigger::max_runs);
        trigger = set(trigger, self.jitter.map(|value| value.0), Trigger::jitter);
        trigger = set(trigger, self.data, Trigger::data);
        trigger =
            self.calendars.0.into_iter().chain(self.calendar.0).fold(trigger, Trigger::calendar);
        trigger.check()?;
        Ok(trigger)
    }
}
