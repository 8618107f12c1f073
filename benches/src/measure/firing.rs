//! The share of firings delivered, their lateness and their CPU cost.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use cpu_time::ProcessTime;

use crate::cli::Timing;
use crate::clock::{self, Micros, SECOND};
use crate::histogram::Histogram;
use crate::plan::Plan;
use crate::report::{self, Measure};
use crate::tally;

/// CPU time is read this long before a second begins, so that no reading races with a burst.
const LEAD: Micros = 20_000;

pub fn measure(plan: &Plan, timing: Timing) {
    let slots = choose_slots(timing);
    let read_before = |time| {
        clock::block_until(time - LEAD);
        (ProcessTime::now(), tally::firings())
    };
    let (cpu_before, firings_before) = read_before(slots.start);
    let (cpu_after, firings_after) = read_before(slots.end);
    let cpu = cpu_after.duration_since(cpu_before).as_secs_f64();
    report::figure(Measure::CpuUsPerFiring, cpu * 1e6 / (firings_after - firings_before) as f64);
    report_delivery(plan, &slots, timing);
}

/// Picks the whole seconds to measure, which follow the warm-up.
pub fn choose_slots(timing: Timing) -> Range<Micros> {
    let start = clock::second_after(clock::now()) + Micros::from(timing.warm_up) * SECOND;
    let slots = start..start + Micros::from(timing.seconds) * SECOND;
    tally::measure(slots.clone());
    slots
}

pub fn report_delivery(plan: &Plan, slots: &Range<Micros>, timing: Timing) {
    let expected = u64::from(plan.recording_jobs()) * u64::from(timing.seconds);
    drain(slots, timing, || tally::lateness().count() >= expected);
    let lateness = tally::lateness();
    report::figure(Measure::DeliveredPercent, 100.0 * lateness.count() as f64 / expected as f64);
    report_lateness(&lateness, [Measure::P50Ms, Measure::P99Ms, Measure::MaxMs]);
}

/// Waits for the measured seconds to end, and then for stragglers.
pub fn drain(slots: &Range<Micros>, timing: Timing, is_done: impl Fn() -> bool) {
    clock::block_until(slots.end);
    let limit = slots.end + Micros::from(timing.drain) * SECOND;
    while !is_done() && clock::now() < limit {
        thread::sleep(Duration::from_millis(20));
    }
}

/// Reports the median, the 99th percentile and the maximum.
pub fn report_lateness(lateness: &Histogram, measures: [Measure; 3]) {
    for (measure, quantile) in measures.into_iter().zip([0.5, 0.99, 1.0]) {
        if let Some(value) = lateness.quantile(quantile) {
            report::figure(measure, value as f64 / 1e3);
        }
    }
}
