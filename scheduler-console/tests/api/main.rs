//! The API through its router, in virtual time unless a store or a socket is the point. Every
//! answer is checked against the OpenAPI document.

mod activity;
mod alerts;
mod backfill;
mod bulk;
mod client;
mod editing;
mod enqueuing;
mod guards;
mod limits;
mod looking;
mod mounting;
mod patching;
mod pending;
mod run_detail;
mod schema;
mod signals;
mod steering;
mod steps;
mod stored;
