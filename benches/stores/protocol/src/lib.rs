//! What the stores' benchmark and its child processes say to each other. A child prints lines of
//! JSON, and a line on its input is the parent's signal.

pub mod roles;

use std::time::Duration;

use anyhow::Result;
use bench_common::clock::Micros;
use serde::{Deserialize, Serialize};

/// An argument would show the password to other users.
pub const URL_VARIABLE: &str = "BENCH_STORE_URL";
/// The jobs that are added in one call.
pub const CHUNK: u32 = 10_000;
/// How often a child that drains reports.
pub const PROGRESS: Duration = Duration::from_millis(10);

/// What a child does with a job queue. The scheduler and its peers each play all of these.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Role {
    /// Adds jobs that are due, prints the seconds that took, and exits.
    Fill { jobs: u32 },
    /// Prints `null`, starts on the signal, and then keeps printing how many more bodies have run.
    Drain { slow: Option<Slow> },
    /// Prints `null` once it takes jobs. On the signal it stops, and prints its [`Start`]s.
    Record,
    /// Adds a [`Stamped`] job each period, whether or not the last call has returned. It prints
    /// `null` as it begins, and at the end the microseconds that each call took.
    Produce { calls: u32, period: Micros },
}

/// Bodies that take a while, of which only a few may run together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slow {
    pub at_once: u32,
    pub millis: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Payload {
    pub id: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Stamped {
    pub id: u32,
    /// Just before the call that added it.
    pub sent: Micros,
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub job: u32,
    pub slot: Micros,
    pub lateness: Micros,
}

pub fn say(value: impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(&value)?);
    Ok(())
}

/// On a thread of its own, since the runtime would wait for a blocking task before an exit.
pub async fn signal() -> Result<()> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(std::io::stdin().read_line(&mut String::new())));
    receiver.await??;
    Ok(())
}
