//! The invalid objects that have been reported, so that each version is reported once.

use std::collections::HashMap;

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::state::binding::Sequence;

/// For each object id, the invalid version and the sequence number of the latest read that found
/// it.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<SmolStr, (i64, Sequence)>>);

impl Refusals {
    /// Records an invalid version, and returns whether to report it. A version that is already
    /// recorded isn't reported, nor is an older one from a slow read.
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

    /// Forgets the objects that were last seen before `began`. It is called at the end of a poll,
    /// which has recorded every object that is still invalid.
    pub fn forget_before(&self, began: Sequence) {
        self.0.lock().retain(|_, (_, seen)| *seen >= began);
    }
}
