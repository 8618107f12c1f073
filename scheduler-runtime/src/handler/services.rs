//! The user's values that all jobs share.

use std::collections::HashMap;

use scheduler_core::internal::closest;
use scheduler_core::{Limit, Scope};
use smol_str::SmolStr;

use super::extract::StateMap;
use super::function::NamedHandler;
use super::middleware::Layer;
use crate::model::limit::unknown_limit;
use crate::model::settings::Settings;

#[derive(Default)]
pub(crate) struct Services {
    pub state: StateMap,
    pub middleware: Vec<Layer>,
    pub handlers: HashMap<SmolStr, NamedHandler>,
    /// Those that the builder declared, as it declared them.
    pub limits: Vec<Limit>,
    pub has_store: bool,
}

impl Services {
    /// A sentence for each limit that a job with these settings can't be under, and for an `on_failure` that names no
    /// handler.
    #[inline]
    pub fn unknown_names(&self, settings: Option<&Settings>) -> Vec<String> {
        let mut faults = self.limit_faults(settings);
        faults.extend(
            settings.and_then(|own| self.check_on_failure(own.policy.alert_handler()?).err()),
        );
        faults
    }

    pub fn check_on_failure(&self, name: &str) -> Result<(), String> {
        let unknown = || format!("`on_failure`: {}", unknown_handler(name, self.handlers.keys()));
        self.handlers.contains_key(name).then_some(()).ok_or_else(unknown)
    }

    /// A sentence for each limit that a job with these settings can't be under.
    #[inline]
    pub fn limit_faults(&self, settings: Option<&Settings>) -> Vec<String> {
        let Some(settings) = settings else { return Vec::new() };
        let is_unshared = self.has_store && settings.scope == Scope::Node;
        let fault = |name: &SmolStr| match self.limits.iter().find(|limit| limit.name() == name) {
            None => Some(unknown_limit(name, &self.limits)),
            Some(limit) if is_unshared && !limit.is_per_node() => Some(format!(
                "it has the node's scope, so the other nodes can't count its runs towards the limit \
                 {name:?}; give it a limit that is `per_node`"
            )),
            Some(_) => None,
        };
        let mut faults = Vec::from_iter(settings.limit_names().filter_map(fault));
        faults.dedup();
        faults
    }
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
