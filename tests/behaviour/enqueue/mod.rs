//! Runs that have no job, and finding any run by its id.

mod calls;
mod duplicates;
mod finding;
mod kept;
mod listing;
mod observing;
mod pauses;
mod room;
mod running;
mod stopping;
pub mod support;
mod workflows;
