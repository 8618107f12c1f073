//! Real programs, and real signals.

#![cfg(unix)]

mod examples;
mod linking;
mod program;
mod signals;
