//! The user's values that all jobs share.

use std::collections::HashMap;

use scheduler_core::internal::closest;
use smol_str::SmolStr;

use super::extract::StateMap;
use super::function::NamedHandler;
use super::middleware::Layer;

#[derive(Default)]
pub(crate) struct Services {
    pub state: StateMap,
    pub middleware: Vec<Layer>,
    pub handlers: HashMap<SmolStr, NamedHandler>,
}

pub(crate) fn missing_state(type_name: &str) -> String {
    format!("it needs state of type `{type_name}`; give one to the builder's `.state(…)`")
}

pub(crate) fn unknown_handler<'a>(name: &str, known: impl Iterator<Item = &'a SmolStr>) -> String {
    match closest(name, known.map(SmolStr::as_str)) {
        Some(near) => format!("there is no handler {name:?}; did you mean {near:?}?"),
        None => format!(
            "there is no handler {name:?}; name one with `#[job]` or the builder's `.handler(…)`"
        ),
    }
}
