//! Workflows. Each test's job is called "w".

mod branches;
mod broadcast;
mod data;
mod failure;
mod fan_out;
mod lists;
mod management;
mod nested;
mod nodes;
mod observing;
mod order;
mod refusals;
mod retry;
mod room;
mod shutdown;
mod signals;
mod sleep;
mod stopping;
pub mod support;
mod threads;
mod upkeep;
