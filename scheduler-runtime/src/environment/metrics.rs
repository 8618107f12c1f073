//! Reports runs through the `metrics` crate.
//!
//! The `job` label takes only values that are fixed when the scheduler starts: a declared job's
//! id, a named handler's name, `dynamic` or `step`. Adding jobs therefore adds no series.

use metrics::{
    Counter, Label, SharedString, Unit, counter, describe_counter, describe_gauge,
    describe_histogram, gauge, histogram,
};

use scheduler_core::internal::{Micros, to_duration};

use crate::model::outcome::Outcome;

const RUNS: &str = "scheduler_runs_total";
const MISFIRES: &str = "scheduler_misfires_total";
const DURATION: &str = "scheduler_run_duration_seconds";
const LATENESS: &str = "scheduler_run_lateness_seconds";
const RUNNING: &str = "scheduler_running";

const OUTCOMES: [&str; 6] =
    ["succeeded", "failed", "panicked", "timed_out", "cancelled", "skipped"];

/// Starts the counters of these jobs and handlers at zero. Prometheus sees no increase in a series
/// that first appears at 1, and would miss a job's first failure.
pub(crate) fn register<'a>(jobs: impl Iterator<Item = &'a str>) {
    describe_counter!(RUNS, Unit::Count, "Runs that have ended, by outcome");
    describe_counter!(MISFIRES, Unit::Count, "Slots that the misfire policy dropped");
    describe_histogram!(DURATION, Unit::Seconds, "How long runs took, with their retries");
    describe_histogram!(LATENESS, Unit::Seconds, "How long after they were due runs started");
    describe_gauge!(RUNNING, Unit::Count, "Runs that are going");
    gauge!(RUNNING).increment(0);
    for job in jobs.chain(["dynamic", "step"]) {
        misfired(job, 0);
        OUTCOMES.into_iter().for_each(|outcome| runs(job, outcome).increment(0));
    }
}

/// Prometheus gives its own `job` label to all that it scrapes, and renames ours.
fn labels(job: &str) -> Vec<Label> {
    let job = SharedString::from_shared(job.into());
    vec![Label::new("job", job.clone()), Label::new("job_name", job)]
}

fn runs(job: &str, outcome: &'static str) -> Counter {
    let mut labels = labels(job);
    labels.push(Label::new("outcome", outcome));
    counter!(RUNS, labels)
}

pub(crate) fn started(job: &str, lateness: Micros) {
    gauge!(RUNNING).increment(1);
    histogram!(LATENESS, labels(job)).record(to_duration(lateness));
}

/// Undoes [`started`].
pub(crate) fn ended(job: &str, duration: Micros) {
    gauge!(RUNNING).decrement(1);
    histogram!(DURATION, labels(job)).record(to_duration(duration));
}

pub(crate) fn count(job: &str, outcome: &Outcome) {
    runs(job, outcome.kind().word()).increment(1);
}

pub(crate) fn misfired(job: &str, dropped: u64) {
    counter!(MISFIRES, labels(job)).increment(dropped);
}
