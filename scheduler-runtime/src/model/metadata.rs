//! Text that travels with a job to its handler, beside its data.

use std::collections::BTreeMap;
use std::sync::Arc;

use scheduler_core::internal::check_id;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// The size of all keys and values together.
const MAX_BYTES: usize = 16 << 10;

/// In a store it is a JSON object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Metadata(Option<Arc<BTreeMap<SmolStr, String>>>);

impl Metadata {
    pub const NONE: Self = Self(None);

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: String) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(key.into(), value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(key, value)| (&**key, &**value))
    }

    /// Its own entries, and those of `base` that it has no value for.
    pub fn over(&self, base: &Self) -> Self {
        let mut merged = base.clone();
        self.iter().for_each(|(key, value)| merged.set(key, value.into()));
        merged
    }

    pub fn check(&self) -> Result<(), String> {
        if self.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_BYTES {
            return Err("its metadata is larger than the limit of 16 KiB".into());
        }
        self.iter()
            .try_for_each(|(key, _)| check_id("metadata key", key))
            .map_err(|error| error.to_string())
    }
}
