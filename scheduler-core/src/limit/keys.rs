//! The limits that a run is under.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

use crate::text::check_id;

/// How many limits a job or a step may name.
const MAX_LIMITS: usize = 8;

/// A limit's name with one of its keys. The runs that give no key are counted together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(hidden)]
pub struct LimitKey {
    pub limit: SmolStr,
    pub key: Option<SmolStr>,
}

/// In order, and each once. It is stored as a JSON array of pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct LimitKeys(Option<Arc<[LimitKey]>>);

#[doc(hidden)]
impl LimitKeys {
    pub const NONE: Self = Self(None);

    pub fn add(&mut self, limit: &str, key: Option<&str>) {
        let new = LimitKey { limit: limit.into(), key: key.map(Into::into) };
        // One more than is allowed is enough for `check` to refuse them.
        *self = self.iter().cloned().chain([new]).take(MAX_LIMITS + 1).collect();
    }

    /// These, and those of `defaults` whose limits these don't name.
    pub fn over(&self, defaults: &Self) -> Self {
        if self.is_empty() || defaults.is_empty() {
            return Self(self.0.clone().or_else(|| defaults.0.clone()));
        }
        let is_named = |other: &LimitKey| self.iter().any(|own| own.limit == other.limit);
        self.iter().chain(defaults.iter().filter(|other| !is_named(other))).cloned().collect()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.len() > MAX_LIMITS {
            return Err(format!("it may name {MAX_LIMITS} limits at most"));
        }
        self.iter().try_for_each(|LimitKey { limit, key }| {
            check_id("limit name", limit).map_err(|error| error.to_string())?;
            let checked = key.as_ref().map_or(Ok(()), |key| check_id("key", key));
            checked.map_err(|error| format!("limit {limit:?}: {error}"))
        })
    }
}

impl Deref for LimitKeys {
    type Target = [LimitKey];

    #[inline]
    fn deref(&self) -> &[LimitKey] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl FromIterator<LimitKey> for LimitKeys {
    fn from_iter<I: IntoIterator<Item = LimitKey>>(keys: I) -> Self {
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        Self((!keys.is_empty()).then(|| keys.into()))
    }
}

impl Serialize for LimitKeys {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|own| (own.limit.as_str(), own.key.as_deref())))
    }
}

impl<'de> Deserialize<'de> for LimitKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = Vec::<(String, Option<String>)>::deserialize(deserializer)?.into_iter();
        let read = |(limit, key): (String, Option<String>)| LimitKey {
            limit: limit.into(),
            key: key.map(Into::into),
        };
        Ok(pairs.map(read).collect())
    }
}
