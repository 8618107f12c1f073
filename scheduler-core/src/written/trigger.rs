use std::error::Error;
use std::sync::Arc;

use chrono::SecondsFormat;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::{Length, Text};
use crate::cron::{Cron, Dialect};
use crate::days::Days;
use crate::form::{CalendarForm, present};
use crate::text::instant::{Edge, parse_instant};
use crate::time::{Micros, to_duration, to_instant};
use crate::trigger::{Interval, Kind, Trigger};
use crate::window::Window;
use crate::zone::Zone;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a trigger, such as {\"cron\": \"0 9 * * *\"}")]
struct Written {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dialect: Option<Text<Dialect>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_rate: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_delay: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_delay: Option<Length>,
    /// What a user's own schedule says of itself. It can't be read back.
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
    max_runs: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jitter: Option<Length>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calendars: Vec<CalendarForm>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

/// With the keys and values of `#[scheduled]`, as in `{"cron": "0 9 * * *", "zone": "Asia/Tokyo"}`.
/// A [`Schedule`](crate::Schedule) of your own is written as its description, and can't be read back.
impl Serialize for Trigger {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = self.options.as_deref().cloned().unwrap_or_default();
        let instant = |at: Micros| to_instant(at).to_rfc3339_opts(SecondsFormat::AutoSi, true);
        let length = |micros: Micros| Some(Length(to_duration(micros)));
        let mut own = Written {
            id: options.id,
            zone: options.zone,
            window: options.window.map(Text),
            days: options.days.map(Text),
            start: options.start.map(instant),
            end: options.end.map(instant),
            max_runs: options.max_runs,
            jitter: length(options.jitter).filter(|_| options.jitter > 0),
            calendars: options.calendars.iter().map(Into::into).collect(),
            data: options.data.map(Arc::unwrap_or_clone),
            ..Written::default()
        };
        let lengths = |&Interval { period, initial_delay }| {
            (length(period), length(initial_delay).filter(|_| initial_delay > 0))
        };
        match &self.kind {
            Kind::Cron(cron) => {
                (own.cron, own.zone) = (Some(cron.to_string()), cron.zone());
                own.dialect = Some(Text(cron.dialect()));
            }
            Kind::Rate(interval) => (own.fixed_rate, own.initial_delay) = lengths(interval),
            Kind::Delay(interval) => (own.fixed_delay, own.initial_delay) = lengths(interval),
            Kind::At(at) => own.at = Some(instant(*at)),
            Kind::After(delay) => own.initial_delay = length(*delay),
            Kind::Custom(custom) => own.schedule = Some(format!("{custom:?}")),
        }
        own.serialize(serializer)
    }
}

/// A date with no offset is read in the trigger's `zone`, or else in UTC.
impl<'de> Deserialize<'de> for Trigger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Written::deserialize(deserializer)?.read().map_err(de::Error::custom)
    }
}

impl Written {
    fn read(self) -> Result<Trigger, Box<dyn Error>> {
        fn set<T>(to: Trigger, value: Option<T>, setter: fn(Trigger, T) -> Trigger) -> Trigger {
            value.into_iter().fold(to, setter)
        }
        let instant = |text: &str, edge| parse_instant(text, self.zone.unwrap_or_default(), edge);
        let mut initial_delay = self.initial_delay.map(|own| own.0);
        let mut trigger = match (&self.cron, self.fixed_rate, self.fixed_delay, &self.at) {
            (Some(text), None, None, None) => Trigger::cron(match &self.dialect {
                Some(dialect) => Cron::parse_as(dialect.0, text)?,
                None => text.parse()?,
            }),
            _ if self.cron.is_none() && self.dialect.is_some() => {
                return Err("`dialect` goes with `cron` only".into());
            }
            (None, Some(period), None, None) => Trigger::fixed_rate(period.0),
            (None, None, Some(delay), None) => Trigger::fixed_delay(delay.0),
            (None, None, None, Some(at)) => Trigger::at(instant(at, Edge::Start)?),
            (None, None, None, None) => Trigger::after(initial_delay.take().ok_or(
                "a trigger needs `cron`, `fixed_rate`, `fixed_delay`, `at` or `initial_delay`",
            )?),
            _ => return Err("give only one of `cron`, `fixed_rate`, `fixed_delay` and `at`".into()),
        };
        let start = self.start.as_deref().map(|text| instant(text, Edge::Start)).transpose()?;
        let end = self.end.as_deref().map(|text| instant(text, Edge::End)).transpose()?;
        trigger = set(trigger, initial_delay, Trigger::initial_delay);
        trigger = set(trigger, self.id, Trigger::id);
        trigger = set(trigger, self.zone, Trigger::zone);
        trigger = set(trigger, self.window.map(|own| own.0), Trigger::window);
        trigger = set(trigger, self.days.map(|own| own.0), Trigger::days);
        trigger = set(trigger, start, Trigger::start);
        trigger = set(trigger, end, Trigger::end);
        trigger = set(trigger, self.max_runs, Trigger::max_runs);
        trigger = set(trigger, self.jitter.map(|own| own.0), Trigger::jitter);
        trigger = set(trigger, self.data, Trigger::data);
        for calendar in self.calendars {
            trigger = trigger.calendar(calendar.read()?);
        }
        trigger.check()?;
        Ok(trigger)
    }
}
