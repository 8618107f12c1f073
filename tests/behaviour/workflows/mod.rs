//! Workflows. Each test's job is called "w".

mod branches;
mod data;
mod failure;
mod management;
mod nodes;
mod observing;
mod order;
mod refusals;
mod retry;
mod room;
mod shutdown;
mod stopping;
mod support;
mod threads;
mod upkeep;
