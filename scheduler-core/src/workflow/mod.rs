//! The logic of workflows: which graphs are valid, and which steps run when.

mod course;
mod graph;

pub use self::course::{Course, Mark, Moves};
pub use self::graph::{Graph, MAX_STEPS, StepShape};
