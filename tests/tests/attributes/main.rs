//! The attributes, from the function that carries them to its runs.
//!
//! Every annotated function of this binary is in one registry, so each test discovers only its
//! own module. The lints check that the expansions raise no warning.

#![forbid(unsafe_code)]
#![warn(clippy::pedantic)]

mod calls;
mod defaults;
mod discovery;
mod functions;
mod harness;
mod limits;
mod methods;
mod placeholders;
mod policies;
mod stacking;
mod tasks;
mod triggers;
