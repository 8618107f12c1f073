//! The JSON of the API, which `openapi.json` describes. A field is never renamed or given another
//! meaning. Instants are RFC 3339 in UTC, and lengths of time are milliseconds.

#![allow(missing_docs, reason = "the OpenAPI document has them")]

mod definition;
mod event;
mod job;
mod run;
mod status;
mod workflow;

use std::time::Duration;

pub(crate) use self::definition::{DATE_KEYS, hash, version};
pub use self::event::*;
pub use self::job::*;
pub use self::run::*;
pub use self::status::*;
pub use self::workflow::*;

fn millis(length: Duration) -> f64 {
    length.as_micros() as f64 / 1000.0
}
