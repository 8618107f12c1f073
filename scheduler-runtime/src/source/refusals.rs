//! The invalid objects that have been reported, so that each version is reported once.

use std::collections::HashMap;

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::state::binding::Sequence;

/// By id, the version, and when the latest reading that found it began.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<SmolStr, (i64, Sequence)>>);

impl Refusals {
    /// Returns whether it is news. A slow reading's earlier version isn't.
    pub fn note(&self, id: &str, version: i64, began: Sequence) -> bool {
        let mut all = self.0.lock();
        match all.get_mut(id) {
            Some((known, seen)) if *known == version => *seen = began.max(*seen),
            Some((known, _)) if *known > version => {}
            _ => {
                all.insert(id.into(), (version, began));
                return true;
            }
        }
        false
    }

    /// For the end of a poll, which has noted anew every object that is still invalid.
    pub fn forget_before(&self, began: Sequence) {
        self.0.lock().retain(|_, (_, seen)| *seen >= began);
    }
}
