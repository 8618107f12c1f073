//! Reads a request's JSON. Its errors name the field, and avoid Rust's type names.

use scheduler_runtime::Trigger;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;

use crate::json::DATE_KEYS;
use crate::problem::Problem;

/// How much of a value a message repeats.
const SHOWN_CHARACTERS: usize = 80;

pub(crate) fn read<T: DeserializeOwned>(body: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(body).map_err(|error| {
        let value = error.path().iter().fold(body, |value, segment| match segment {
            Segment::Seq { index } => &value[index],
            Segment::Map { key } => &value[key],
            _ => value,
        });
        let message = error.inner().to_string();
        let key = value.as_object().and_then(|fields| key_at_fault(fields, &message));
        let path = error.path().iter().next().map(|_| error.path().to_string());
        let field: Vec<_> = path.as_deref().into_iter().chain(key).collect();
        let why = match key.and_then(|key| after_key(&message, key)) {
            Some(rest) => rest.to_owned(),
            None => in_plain_words(&message, value).unwrap_or(message),
        };
        match field.is_empty() {
            true => Problem::invalid(why),
            false => Problem::invalid_field(field.join("."), &why),
        }
    })
}

fn after_key<'a>(message: &'a str, key: &str) -> Option<&'a str> {
    message.strip_prefix('`')?.strip_prefix(key)?.strip_prefix("` ")
}

/// Triggers and policies are checked once all of their keys are read, so serde's path stops short
/// of the key. The message then starts with it, or else its value gives that message on its own.
fn key_at_fault<'a>(fields: &'a Map<String, Value>, message: &str) -> Option<&'a str> {
    let fails_alike =
        |alone: Value| Trigger::deserialize(alone).is_err_and(|own| own.to_string() == message);
    let is_at_fault = |(key, value): &(&String, &Value)| match key.as_str() {
        key if after_key(message, key).is_some() => true,
        "cron" => fails_alike(json!({ "cron": value, "dialect": fields.get("dialect") })),
        "anchor" => {
            fails_alike(json!({ "fixed_rate": 1, "anchor": value, "zone": fields.get("zone") }))
        }
        key => DATE_KEYS.contains(&key) && fails_alike(json!({ "at": value })),
    };
    fields.iter().find(is_at_fault).map(|(key, _)| key.as_str())
}

/// Rewords what serde says of a value of the wrong type.
fn in_plain_words(message: &str, value: &Value) -> Option<String> {
    let expected = match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => expected,
        // An untagged enum says only what it expects.
        _ if message.starts_with("a duration ") => message,
        _ => return None,
    };
    let is_quoted_number = value.as_str().is_some_and(|text| text.parse::<i64>().is_ok());
    let wanted = match expected {
        "u32" | "i32" if is_quoted_number => "a number; write it without quotes",
        "u32" => "a whole number from 0 to 4294967295; write one in digits, as in 3",
        "i32" => "a whole number from -2147483648 to 2147483647; write one in digits, as in 10",
        "a string" => "text; put it in double quotes",
        "a sequence" => "a list; put it in square brackets",
        _ if expected == "a map" || expected.starts_with("struct ") => "a JSON object",
        _ => expected,
    };
    let mut shown = value.to_string();
    if let Some((end, _)) = shown.char_indices().nth(SHOWN_CHARACTERS) {
        shown.replace_range(end.., "…");
    }
    Some(format!("{shown} is not {wanted}"))
}
