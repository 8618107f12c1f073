//! Which nodes may take a run. A node looks only at the rows whose *route* is one of its own.

use smol_str::SmolStr;

use crate::backend::store::sql::locking::{CODELESS_ROUTE, OWN_ROUTE};
use crate::model::step_info::StepInfo;

/// The route of a run that needs no lane. `is_held` says that only the nodes which have registered its code
/// can run it. Starting a workflow takes no code, and is left to the nodes that have the first of its handlers.
pub(crate) fn route(handler: Option<&SmolStr>, steps: &[StepInfo], is_held: bool) -> SmolStr {
    let handler = handler.or_else(|| steps.iter().find_map(|step| step.handler.as_ref()));
    match handler {
        _ if is_held => OWN_ROUTE.into(),
        Some(handler) => handler.clone(),
        None if steps.is_empty() => OWN_ROUTE.into(),
        None => CODELESS_ROUTE.into(),
    }
}
