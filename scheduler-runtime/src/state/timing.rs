//! What a run's trigger says of its slot.

use scheduler_core::internal::{Micros, Storable, TriggerParts, slot_before};
use scheduler_core::{Trigger, Zone};

#[derive(Clone, Default)]
pub(crate) struct Timing {
    /// `None` stands for the scheduler's.
    pub zone: Option<Zone>,
    /// Absent if it is a custom schedule, which is the user's code and has no past slots.
    trigger: Option<Trigger>,
}

impl Timing {
    pub fn new(trigger: Option<&Trigger>, default_zone: Zone) -> Self {
        let zone = Some(trigger.map_or(default_zone, |trigger| trigger.zone_or(default_zone)));
        Self { zone, trigger: trigger.filter(|trigger| !trigger.is_custom()).cloned() }
    }

    pub fn slot_before(&self, at: Micros) -> Option<Micros> {
        slot_before(self.trigger.as_ref()?, self.zone?, at)
    }
}
