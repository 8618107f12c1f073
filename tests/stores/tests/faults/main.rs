//! What becomes of stored jobs when processes, networks and databases fail.
//!
//! Each node is a real process, the `node` program, and logs its own runs. The tests mostly wait,
//! so each runs its variants at the same time.

#![cfg_attr(not(feature = "servers"), allow(dead_code, reason = "SQLite needs less of a harness"))]

#[cfg(feature = "servers")]
mod chaos;
mod checker;
mod crashes;
mod deploys;
mod harness;
#[cfg(feature = "servers")]
mod interruptions;
mod leases;
mod load;
#[cfg(feature = "servers")]
mod network;
#[cfg(feature = "servers")]
mod pgbouncer;
mod sharing;
#[cfg(feature = "servers")]
mod upgrade;
mod workflows;
