//! Loads that must not hold up other work. Nothing here is timed: the tests count runs, bytes and the
//! database's work. `LOAD_FULL_SIZE=1` gives them their full sizes.

mod backlogs;
mod callers;
mod full_pool;
#[cfg(feature = "servers")]
mod large_writes;
mod meter;
mod orphans;
#[cfg(feature = "servers")]
mod replication;
mod turns;
