//! Workflows. Each test's job is called "w".

mod order;
mod support;
