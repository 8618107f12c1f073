//! The logic of workflows: which graphs are valid, and which steps run when.

mod graph;
mod graph_state;

pub use self::graph::{Graph, MAX_STEPS, StepShape};
pub use self::graph_state::{GraphState, Mark, StepChanges};
