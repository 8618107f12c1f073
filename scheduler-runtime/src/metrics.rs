//! Reports runs through the `metrics` crate.
//!
//! The `job` label takes only values that are fixed when the scheduler starts: a declared job's
//! id, a named handler's name, or `dynamic`. Adding jobs therefore adds no series.

use std::time::Duration;

use metrics::{
    Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use crate::outcome::Outcome;

const RUNS: &str = "scheduler_runs_total";
const MISFIRES: &str = "scheduler_misfires_total";
const DURATION: &str = "scheduler_run_duration_seconds";
const LATENESS: &str = "scheduler_run_lateness_seconds";
const RUNNING: &str = "scheduler_running";

pub(crate) fn describe() {
    describe_counter!(RUNS, Unit::Count, "Runs that have ended, by outcome");
    describe_counter!(MISFIRES, Unit::Count, "Slots that the misfire policy dropped");
    describe_histogram!(DURATION, Unit::Seconds, "How long runs took, with their retries");
    describe_histogram!(LATENESS, Unit::Seconds, "How long after they were due runs started");
    describe_gauge!(RUNNING, Unit::Count, "Runs that are going");
}

pub(crate) fn started(job: &str, lateness: Duration) {
    gauge!(RUNNING).increment(1);
    histogram!(LATENESS, "job" => job.to_owned()).record(lateness);
}

/// Undoes [`started`].
pub(crate) fn ended(job: &str, duration: Duration) {
    gauge!(RUNNING).decrement(1);
    histogram!(DURATION, "job" => job.to_owned()).record(duration);
}

pub(crate) fn count(job: &str, outcome: &Outcome) {
    let outcome = match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed(_) => "failed",
        Outcome::Panicked(_) => "panicked",
        Outcome::TimedOut => "timed_out",
        Outcome::Cancelled(_) => "cancelled",
        Outcome::Skipped(_) => "skipped",
    };
    counter!(RUNS, "job" => job.to_owned(), "outcome" => outcome).increment(1);
}

pub(crate) fn misfired(job: &str, dropped: u64) {
    counter!(MISFIRES, "job" => job.to_owned()).increment(dropped);
}
