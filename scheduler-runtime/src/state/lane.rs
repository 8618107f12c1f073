//! The order in which runs that wait for room get it.
//!
//! Runs that have the same handler, priority and limits are in one *lane*, and start oldest first. Among
//! the lanes whose limits have room, those of the highest priority take turns. So a key that is held back
//! delays no other, however many of its runs wait.

use scheduler_core::internal::LimitKeys;
use smol_str::SmolStr;

use crate::model::settings::Settings;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    /// Blank for closures, which share their turns.
    pub handler: SmolStr,
    pub priority: i32,
    pub limits: LimitKeys,
}

impl Lane {
    pub fn new(handler: Option<&SmolStr>, settings: &Settings) -> Self {
        let (priority, limits) = (settings.policy.priority, settings.limits().clone());
        Self { handler: handler.cloned().unwrap_or_default(), priority, limits }
    }

    /// Each once, though the lane may have several keys of one.
    pub fn limit_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.limits.chunk_by(|one, other| one.limit == other.limit).map(|same| &same[0].limit)
    }
}
