//! Estimates of the memory that ended runs hold, for the bounds on what is kept of them.

use serde_json::Value;

use crate::model::outcome::{Outcome, SkipReason};
use crate::model::run::FinishedRun;

const FIELD_BYTES: usize = size_of::<(String, Value)>();

/// An object is a B-tree, whose nodes have room for this many fields and are about half full.
const FIELDS_PER_NODE: usize = 11;

/// The bytes of its output and its error. The rest of a run has a fixed size.
pub(crate) fn bytes_of_run(run: &FinishedRun) -> usize {
    let text = match run.outcome() {
        Outcome::Skipped(SkipReason::Vetoed(reason)) => Some(&**reason),
        _ => run.last_error(),
    };
    text.map_or(0, str::len) + run.output().map_or(0, bytes_of_json)
}

/// The bytes that a decoded value holds on the heap, which can be many times those of its text.
pub(crate) fn bytes_of_json(value: &Value) -> usize {
    match value {
        Value::String(text) => text.capacity(),
        Value::Array(items) => {
            items.capacity() * size_of::<Value>() + items.iter().map(bytes_of_json).sum::<usize>()
        }
        Value::Object(fields) => {
            let contents = fields.iter().map(|(key, value)| key.capacity() + bytes_of_json(value));
            let room = (fields.len() * 2).next_multiple_of(FIELDS_PER_NODE);
            room * FIELD_BYTES + contents.sum::<usize>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}
