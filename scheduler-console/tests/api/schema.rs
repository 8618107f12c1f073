//! Holds answers to the OpenAPI document, more strictly than JSON Schema would: a field that the
//! document lacks is a fault too.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

pub static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../openapi.json")).unwrap());

/// Each operation's method and path.
pub fn operations() -> Vec<(String, &'static str)> {
    let of_path = |(path, item): (&'static String, &'static Value)| {
        item.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.as_str()))
    };
    DOCUMENT["paths"].as_object().unwrap().iter().flat_map(of_path).collect()
}

pub fn check_answer(line: &str, status: u16, answer: &Value) {
    let (method, uri) = line.split_once(' ').unwrap();
    let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
    let operation = &DOCUMENT["paths"][path][method.to_lowercase()];
    let response = match operation["responses"].get(status.to_string()) {
        Some(response) => response,
        None if status >= 400 => &DOCUMENT["components"]["responses"]["Error"],
        None => panic!("{line}: the document has no status {status}"),
    };
    for (name, _) in
        query.split('&').filter_map(|pair| pair.split_once('=')).filter(|_| status < 400)
    {
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        assert!(
            parameters.into_iter().any(|own| resolve(own)["name"] == name),
            "{line}: `{name}` is not documented"
        );
    }
    let schema = response.pointer("/content/application~1json/schema");
    if let Err(fault) = check(schema.unwrap_or(&json!({"type": "null"})), answer) {
        panic!("{line}: {fault} in {answer}");
    }
}

fn resolve(schema: &Value) -> &Value {
    schema["$ref"].as_str().map_or(schema, |path| DOCUMENT.pointer(&path[1..]).unwrap())
}

/// Flattens `allOf`, which may be nested.
fn parts_of(schema: &Value) -> Vec<&Value> {
    let schema = resolve(schema);
    schema["allOf"].as_array().map_or(vec![schema], |all| all.iter().flat_map(parts_of).collect())
}

fn check(schema: &Value, value: &Value) -> Result<(), String> {
    let schema = resolve(schema);
    if let Some(choices) = schema["anyOf"].as_array() {
        return check(&choices[usize::from(value.is_null())], value);
    }
    let parts = parts_of(schema);
    let is_of = |name: &Value| match name.as_str().unwrap() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        _ => value.is_object(),
    };
    let fits = match &parts[0]["type"] {
        Value::Null => true,
        Value::Array(names) => names.iter().any(is_of),
        name => is_of(name),
    };
    if !fits || schema["enum"].as_array().is_some_and(|all| !all.contains(value)) {
        return Err(format!("{value} doesn't fit {schema}"));
    }
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check(&schema["items"], item)),
        Value::Object(fields) if parts[0].get("properties").is_some() => {
            check_fields(&parts, fields)
        }
        _ => Ok(()),
    }
}

fn check_fields(parts: &[&Value], fields: &Map<String, Value>) -> Result<(), String> {
    let mut required = parts.iter().flat_map(|part| part["required"].as_array()).flatten();
    if let Some(missing) = required.find(|name| !fields.contains_key(name.as_str().unwrap())) {
        return Err(format!("{missing} is missing"));
    }
    fields.iter().try_for_each(|(name, value)| {
        let schema = parts.iter().find_map(|part| part["properties"].get(name));
        check(schema.ok_or(format!("`{name}` is not documented"))?, value)
    })
}

pub fn check_event(event: &Value) {
    check(&DOCUMENT["components"]["schemas"]["Event"], event).unwrap();
}

#[test]
fn the_check_finds_missing_unknown_and_unfit_fields() {
    let outcome = json!({"$ref": "#/components/schemas/Outcome"});
    assert_eq!(check(&outcome, &json!({"kind": "failed", "message": null})), Ok(()));
    for wrong in [
        json!({"kind": "failed"}),
        json!({"kind": "fine", "message": null}),
        json!({"kind": "failed", "message": 1}),
        json!({"kind": "failed", "message": null, "more": 1}),
    ] {
        assert!(check(&outcome, &wrong).is_err(), "{wrong}");
    }
}
