//! What `enqueue` makes of a job: one run, with no job to keep.

use std::sync::Arc;

use scheduler_core::Zone;
use scheduler_core::internal::{
    Arrival, Deadline, Now, Situation, Slot, TriggerParts, merge_data, to_instant,
};
use smol_str::SmolStr;

use super::prepared::Prepared;
use super::run::Firing;
use crate::model::error::Error;
use crate::model::run::{RunId, RunInfo};
use crate::model::settings::Settings;

pub(crate) struct Enqueued<H> {
    pub id: SmolStr,
    pub handler: H,
    /// Its trigger's data is merged into these.
    pub settings: Option<Arc<Settings>>,
    pub slot: Slot,
    /// When it is due, on the clock that its trigger follows. Without a trigger, it is due now.
    pub deadline: Option<Deadline>,
}

impl<H> Enqueued<H> {
    pub fn new(job: Prepared<H>, default_zone: Zone, now: Now) -> Result<Self, Error> {
        job.check_triggers(|_| false)?;
        let Prepared { id, handler, mut settings, triggers } = job;
        let (mut slot, mut deadline) = (Slot { scheduled: now.wall, due: now.wall }, None);
        match &triggers[..] {
            [] => {}
            [only] if only.trigger.arrival() == Arrival::OneShot => {
                let at = Situation { trigger: &only.trigger, job: &id, default_zone, now };
                (slot, deadline) =
                    (only.cursor.next_slot(&at).unwrap_or(slot), only.cursor.deadline());
                if let Some(over) = only.trigger.given_data() {
                    let own = Settings::or_default(&settings);
                    let data = merge_data(own.data.as_deref(), Some(over)).into_owned();
                    settings = Some(Arc::new(Settings { data: Some(data.into()), ..own.clone() }));
                }
            }
            _ => {
                return Err(Error::invalid(format!(
                    "job {id:?}: `enqueue` runs a job once, so it takes one `at` or `after` trigger \
                     at most; use `add` for a job that recurs"
                )));
            }
        }
        Ok(Self { id, handler, settings, slot, deadline })
    }

    /// Like a manual run it names no trigger, since there is no job to have one.
    pub fn info(&self, id: RunId) -> RunInfo {
        let (job_id, scheduled_at) = (self.id.clone(), to_instant(self.slot.scheduled));
        RunInfo { id, job_id, trigger_id: None, scheduled_at, parent: None }
    }

    /// No misfire or overlap policy applies to it, as none does to a manual run. A pause holds it.
    pub fn firing(&self, id: RunId) -> Firing {
        Firing { slot: self.slot, ..Firing::manual(id.number, self.slot.due) }
    }
}
