//! The real program, in one binary so that the tests link once.

mod background;
#[cfg(unix)]
mod console;
mod files;
mod health;
mod limits;
mod looking;
mod next;
mod program;
mod steering;
mod steps;
mod support;
