//! How late a frequent job is while its process does something else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bench_common::clock;
use bench_common::histogram::Histogram;
use scheduler_runtime::{Job, JobContext, Misfire, Scope, Trigger};

use crate::results::Measure::{self, *};

/// The period of the job whose lateness is measured.
const TICK: Duration = Duration::from_millis(2);
/// The same for a stored job, each of whose runs takes some transactions.
const STORED_TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Lateness {
    pub is_busy: AtomicBool,
    quiet: Histogram,
    busy: Histogram,
}

impl Lateness {
    pub fn figures(&self) -> Vec<(Measure, f64)> {
        let busy = quantiles(&self.busy, &[(P99Ms, 0.99), (MaxMs, 1.0)]);
        [busy, quantiles(&self.quiet, &[(QuietP99Ms, 0.99), (QuietMaxMs, 1.0)])].concat()
    }

    pub fn figures_of_stored(&self) -> Vec<(Measure, f64)> {
        let busy = quantiles(&self.busy, &[(StoredMaxMs, 1.0)]);
        [busy, quantiles(&self.quiet, &[(StoredQuietMaxMs, 1.0)])].concat()
    }
}

pub fn frequent_job(lateness: Arc<Lateness>) -> Job {
    measured_job("frequent", TICK, lateness).scope(Scope::Node)
}

pub fn stored_job(lateness: Arc<Lateness>) -> Job {
    measured_job("stored", STORED_TICK, lateness).scope(Scope::Cluster)
}

/// It catches up, since merging the slots that pass in a stall would hide the stall.
fn measured_job(id: &str, period: Duration, lateness: Arc<Lateness>) -> Job {
    let record = move |context: JobContext| {
        let Lateness { is_busy, quiet, busy } = &*lateness;
        let histogram = if is_busy.load(Relaxed) { busy } else { quiet };
        histogram.record(clock::now() - context.scheduled_at().timestamp_micros());
        async {}
    };
    let job = Job::new(id, record).trigger(Trigger::fixed_rate(period));
    job.misfire(Misfire::CatchUp).max_catch_up(10_000)
}

pub fn quantiles(of: &Histogram, wanted: &[(Measure, f64)]) -> Vec<(Measure, f64)> {
    let figure = |&(measure, quantile)| Some((measure, of.quantile(quantile)? as f64 / 1e3));
    wanted.iter().filter_map(figure).collect()
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
