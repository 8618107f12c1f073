//! A job's or a run's data, which stays as the text that a store gave until someone reads it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// JSON that is cheap to clone. A decoded value can be thirty times the size of its text, so stored
/// data is decoded only on demand.
#[derive(Clone)]
#[doc(hidden)]
pub struct Payload(Arc<Forms>);

/// At least one is present.
struct Forms {
    text: Option<Box<RawValue>>,
    value: OnceLock<Value>,
}

#[doc(hidden)]
impl Payload {
    /// Checks that `text` is JSON, without decoding it.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// Its JSON, if it came from a store.
    #[inline]
    pub fn stored_text(&self) -> Option<&str> {
        self.0.text.as_deref().map(RawValue::get)
    }

    pub fn to_text(&self) -> Cow<'_, str> {
        self.stored_text().map_or_else(|| Value::to_string(self).into(), Cow::Borrowed)
    }

    /// The value. Unlike dereferencing, this doesn't keep what it decodes.
    #[inline]
    pub fn decoded(&self) -> Cow<'_, Value> {
        self.0.value.get().map_or_else(|| Cow::Owned(self.decode()), Cow::Borrowed)
    }

    fn decode(&self) -> Value {
        self.stored_text().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether one is a clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<Value> for Payload {
    fn from(value: Value) -> Self {
        Self(Arc::new(Forms { text: None, value: value.into() }))
    }
}

impl Deref for Payload {
    type Target = Value;

    #[inline]
    fn deref(&self) -> &Value {
        self.0.value.get_or_init(|| self.decode())
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other)
            || self.stored_text().is_some_and(|text| other.stored_text() == Some(text))
            || self.decoded() == other.decoded()
    }
}

impl Eq for Payload {}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decoded().fmt(f)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.text {
            Some(text) => text.serialize(serializer),
            None => Value::serialize(self, serializer),
        }
    }
}

/// Only from JSON.
impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Some(Box::deserialize(deserializer)?);
        Ok(Self(Arc::new(Forms { text, value: OnceLock::new() })))
    }
}
