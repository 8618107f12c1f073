//! The JSON of the API, which `openapi.json` describes. A field is never renamed or given another
//! meaning. Instants are RFC 3339 in UTC, and lengths of time are milliseconds.

#![allow(missing_docs, reason = "the OpenAPI document has them")]

mod definition;
mod enqueued;
mod event;
mod item;
mod job;
mod limit;
mod pending;
mod run;
mod run_detail;
mod status;
mod workflow;

use std::time::Duration;

pub(crate) use self::definition::{DATE_KEYS, hash, version};
pub use self::enqueued::*;
pub use self::event::*;
pub use self::item::*;
pub use self::job::*;
pub use self::limit::*;
pub use self::pending::*;
pub use self::run::*;
pub use self::run_detail::*;
pub use self::status::*;
pub use self::workflow::*;

/// Reads a state's name as people type it.
fn parse_among<T: Copy>(states: &[(&str, T)], text: &str) -> Result<T, String> {
    let wanted = text.trim().to_lowercase().replace(['-', ' '], "_");
    states.iter().find(|(word, _)| *word == wanted).map(|(_, state)| *state).ok_or_else(|| {
        let words = Vec::from_iter(states.iter().map(|(word, _)| *word));
        format!("unknown state {text:?}; use one of {}", words.join(", "))
    })
}

fn millis(length: Duration) -> f64 {
    length.as_micros() as f64 / 1000.0
}
