//! Workflows, as far as they are the same in memory and in a store. A workflow's run is a run of
//! its job, and each step is a run too, of a job that no listing shows.

mod context;
mod plan;
mod step;
mod view;

pub(crate) use self::plan::{Plan, STEP_RUN, StepEnd, StepRole, Stop};
pub use self::step::{Step, StepInfo};
pub(crate) use self::step::{Steps, check_steps};
pub(crate) use self::view::Activity;
pub use self::view::{StepRun, StepState, WorkflowRun};
