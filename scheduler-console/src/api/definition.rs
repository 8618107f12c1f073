//! A dynamic job as a request gives it: whole, or as the changes to one that exists.

use std::collections::HashSet;

use scheduler_core::internal::{Storable, TriggerParts};
use scheduler_runtime::{Job, JobInfo, Policies, Trigger, Zone};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::ShownData;
use super::jobs::given;
use crate::Console;
use crate::problem::Problem;
use crate::reading::read;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Definition {
    pub id: Option<String>,
    handler: String,
    group: Option<String>,
    pub data: Option<Value>,
    #[serde(default)]
    triggers: Vec<Trigger>,
    #[serde(default)]
    policies: Policies,
}

/// A missing key leaves its setting unchanged.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patch {
    id: Option<String>,
    #[serde(default, deserialize_with = "present")]
    handler: Option<String>,
    #[serde(default, deserialize_with = "present")]
    group: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    data: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    triggers: Option<Vec<Trigger>>,
    #[serde(default)]
    policies: Map<String, Value>,
}

/// Distinguishes `null` from a missing key.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(own: D) -> Result<Option<T>, D::Error> {
    T::deserialize(own).map(Some)
}

/// Whether `data` equals the job's given data, and whether it equals its current data.
fn equals_given_and_current(data: &Value, job: &JobInfo) -> [bool; 2] {
    [job.given_data(), job.data()].map(|own| own.unwrap_or(&Value::Null) == data)
}

impl Patch {
    /// The result has data only if the patch has.
    pub fn apply(self, old: &JobInfo) -> Result<Definition, Problem> {
        let mut policies = json!(old.policies());
        self.policies.into_iter().for_each(|(key, value)| policies[key] = value);
        let handler = self.handler.as_deref().or(old.handler());
        let old_triggers = || old.triggers().iter().map(|own| own.trigger().clone()).collect();
        Ok(Definition {
            id: self.id,
            group: self.group.unwrap_or_else(|| old.group().map(Into::into)),
            data: self.data,
            triggers: self.triggers.unwrap_or_else(old_triggers),
            ..read(&json!({ "handler": handler, "policies": policies }))?
        })
    }
}

impl Definition {
    /// Leaves data only if it is new, since a client may send back whatever it was shown. A job's
    /// data that the definition lacks is to be cleared.
    pub fn drop_known_data(&mut self, old: &JobInfo, shown: &ShownData) {
        let data = self.data.take().unwrap_or_default();
        self.data = Some(data).filter(|data| {
            !(equals_given_and_current(data, old).contains(&true) || shown.has(old, data))
        });
    }

    /// Checks the handler and tidies the names, except where they are as in `old`. It checks each
    /// trigger, and gives it the id and the zone that the scheduler would not find by itself.
    pub async fn complete(
        mut self,
        old: Option<&JobInfo>,
        console: &Console,
    ) -> Result<Self, Problem> {
        // The job would leave such a trigger out, and its settings would be lost.
        if let Some(position) = self.triggers.iter().position(Trigger::is_disabled) {
            let why = "a job doesn't keep a trigger that `-` disables; pause the job, or leave \
                       the trigger out";
            return Err(Problem::invalid_field(format!("triggers[{position}]"), why));
        }
        if old.and_then(JobInfo::handler) != Some(&self.handler) {
            self.handler = self.handler.trim().to_owned();
            // A source's handler has a name too, but isn't for other jobs.
            if !console.scheduler.handlers().await?.contains(&self.handler) {
                let why = format!("there is no handler {:?}", self.handler);
                return Err(Problem::invalid_field("handler", &why));
            }
        }
        if old.and_then(JobInfo::group) != self.group.as_deref() {
            self.group = self.group.and_then(given).map(|own| own.trim().to_owned());
        }
        self.triggers = with_free_ids(self.triggers);
        let zone = console.default_zone().await?;
        if zone != console.scheduler.zone() {
            self.triggers = self.triggers.into_iter().map(|own| own.pinned_to(zone)).collect();
        }
        Ok(self)
    }

    /// The names of the keys in which it differs from `old`.
    pub fn changes(&self, old: &JobInfo, default_zone: Zone) -> Vec<&'static str> {
        let spelled_out = |(position, trigger): (usize, &Trigger)| {
            let id = trigger.given_id().map_or_else(|| position.to_string(), Into::into);
            trigger.clone().pinned_to(default_zone).id(id)
        };
        let old_triggers = old.triggers().iter().map(|own| own.trigger()).enumerate();
        let triggers = self.triggers.iter().enumerate();
        let differences = [
            (
                "data",
                self.data
                    .as_ref()
                    .is_some_and(|data| equals_given_and_current(data, old).contains(&false)),
            ),
            ("group", self.group.as_deref() != old.group()),
            ("handler", Some(&*self.handler) != old.handler()),
            ("policies", self.policies != *old.policies()),
            ("triggers", triggers.map(spelled_out).ne(old_triggers.map(spelled_out))),
        ];
        differences.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }

    pub fn into_job(self, id: &str) -> Job {
        let job = Job::for_handler(id, self.handler).policies(&self.policies);
        let job =
            self.data.into_iter().fold(self.group.into_iter().fold(job, Job::group), Job::data);
        self.triggers.into_iter().fold(job, Job::trigger)
    }
}

/// A trigger's id is its position by default, but one that has moved up keeps the id that it had.
/// A trigger whose position is taken in that way gets the next number that is free.
fn with_free_ids(triggers: Vec<Trigger>) -> Vec<Trigger> {
    let given: HashSet<_> = triggers.iter().filter_map(|own| own.given_id()).collect();
    let is_given = |number: usize| given.contains(&*number.to_string());
    let is_unnamed =
        |position| triggers.get(position).is_some_and(|own: &Trigger| own.given_id().is_none());
    let mut free = 0;
    let mut named = |(position, trigger): (usize, &Trigger)| {
        if !(is_unnamed(position) && is_given(position)) {
            return trigger.clone();
        }
        free = free.max(position) + 1;
        while is_given(free) || is_unnamed(free) {
            free += 1;
        }
        trigger.clone().id(free.to_string())
    };
    triggers.iter().enumerate().map(&mut named).collect()
}
