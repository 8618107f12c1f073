//! The JSON of the API, which `openapi.json` describes. A field is never renamed or given another
//! meaning. Instants are RFC 3339 in UTC, and lengths of time are milliseconds.

#![allow(missing_docs, reason = "the OpenAPI document has them")]

mod backfill;
mod bulk;
mod definition;
mod enqueued;
mod event;
mod item;
mod job;
mod limit;
mod log;
mod pending;
mod run;
mod run_detail;
mod status;
mod time;
mod workflow;

use std::time::Duration;

pub use self::backfill::*;
pub use self::bulk::*;
pub(crate) use self::definition::{DATE_KEYS, hash, version};
pub use self::enqueued::*;
pub use self::event::*;
pub use self::item::*;
pub use self::job::*;
pub use self::limit::*;
pub use self::log::*;
pub use self::pending::*;
pub use self::run::*;
pub use self::run_detail::*;
pub use self::status::*;
pub use self::time::*;
pub use self::workflow::*;

/// Reads the name of a state or an outcome as people type it.
fn parse_among<T: Copy>(noun: &str, names: &[(&str, T)], text: &str) -> Result<T, String> {
    let wanted = text.trim().to_lowercase().replace(['-', ' '], "_");
    names.iter().find(|(word, _)| *word == wanted).map(|(_, named)| *named).ok_or_else(|| {
        let words = Vec::from_iter(names.iter().map(|(word, _)| *word));
        format!("unknown {noun} {text:?}; use one of {}", words.join(", "))
    })
}

fn millis(length: Duration) -> f64 {
    length.as_micros() as f64 / 1000.0
}
