//! The slots that a trigger had in the past, as far as those don't depend on when it was added or when its runs ended.

use crate::error::TriggerError;
use crate::time::{CENTURY, Micros, SECOND};
use crate::timetable::Timetable;
use crate::trigger::{Kind, Trigger};
use crate::zone::Zone;

/// Whether its slots follow from the trigger alone.
#[doc(hidden)]
pub fn has_fixed_slots(trigger: &Trigger) -> bool {
    matches!(trigger.kind, Kind::Cron(_) | Kind::Anchored(_) | Kind::At(_))
}

/// Its [fixed](has_fixed_slots) slots from `from` on, in order.
#[doc(hidden)]
pub fn slots_from(
    trigger: &Trigger,
    default_zone: Zone,
    from: Micros,
) -> impl Iterator<Item = Result<Micros, TriggerError>> {
    let timetable = Timetable::new(trigger, default_zone);
    let following = move |last: &Result<Micros, TriggerError>| {
        timetable.fixed_from(last.as_ref().ok()? + 1).transpose()
    };
    std::iter::successors(timetable.fixed_from(from).transpose(), following)
}

/// Its last slot before `at`, if that is fixed or is a period earlier.
#[doc(hidden)]
pub fn slot_before(trigger: &Trigger, default_zone: Zone, at: Micros) -> Option<Micros> {
    let timetable = Timetable::new(trigger, default_zone);
    if let Kind::Rate(interval) = &trigger.kind {
        return timetable.is_unbroken().then(|| at - interval.period);
    }
    // A schedule can only be searched forwards, so this looks ever further back for a place to start.
    let spans =
        std::iter::successors(Some(SECOND), |span| Some(span * 2).filter(|own| *own < CENTURY));
    let mut starts = spans.filter_map(|span| timetable.fixed_from(at - span).ok()?);
    let earlier = starts.find(|slot| *slot < at)?;
    Some(timetable.advance(earlier, at - 1, u64::MAX, None).1)
}
