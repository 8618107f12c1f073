//! What a client needs in order to edit a job.

use std::collections::BTreeMap;

use scheduler_core::internal::TriggerParts;
use scheduler_runtime::chrono::{DateTime, FixedOffset};
use scheduler_runtime::{JobInfo, Zone};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::{JobDetail, TriggerView};

/// The keys of a trigger that hold a date and time.
pub(crate) const DATE_KEYS: [&str; 4] = ["at", "start", "end", "anchor"];

/// A hash of all that an edit can change. Runs and pauses leave it alone, and every console
/// computes the same one.
pub(crate) fn version(job: &JobInfo) -> String {
    let triggers: Vec<_> = job.triggers().iter().map(|own| own.trigger()).collect();
    let all = json!([job.handler(), job.group(), job.given_data(), triggers, job.policies()]);
    format!("{:032x}", hash(all))
}

/// The order of an object's keys doesn't count.
pub(crate) fn hash(mut value: Value) -> u128 {
    value.sort_all_objects();
    xxh3_128(value.to_string().as_bytes())
}

/// The dates in each trigger's definition with the offsets of its zone, by the trigger's id and the
/// key. A browser may not know the zone, or may have other rules for it.
pub(super) type LocalDates = BTreeMap<String, BTreeMap<&'static str, DateTime<FixedOffset>>>;

pub(super) fn local_dates(triggers: &[TriggerView]) -> LocalDates {
    let dates = |TriggerView { id, definition, zone, .. }: &TriggerView| {
        let written = json!(definition);
        let local = |key| Some((key, zone.local_time(written[key].as_str()?.parse().ok()?)));
        (id.clone(), DATE_KEYS.into_iter().filter_map(local).collect())
    };
    triggers.iter().map(dates).collect()
}

impl JobDetail {
    /// Shows the times of the triggers that name no zone in `default`.
    pub(crate) fn show_in(&mut self, default: Zone) {
        self.triggers.iter_mut().for_each(|trigger| trigger.show_in(default));
        self.local_dates = local_dates(&self.triggers);
    }
}

impl TriggerView {
    pub(crate) fn show_in(&mut self, default: Zone) {
        self.zone = self.definition.zone_or(default);
        self.next_times.iter_mut().for_each(|at| *at = self.zone.local_time(at.to_utc()));
    }
}
