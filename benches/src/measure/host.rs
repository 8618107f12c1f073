//! How late an unrelated 1 ms interval runs beside the jobs.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time::{MissedTickBehavior, interval};

use super::firing;
use crate::cli::Timing;
use crate::clock;
use crate::histogram::Histogram;
use crate::plan::Plan;
use crate::report::{self, Measure};

pub fn measure(runtime: &Runtime, plan: &Plan, timing: Timing) {
    let slots = firing::choose_slots(timing);
    let lateness = Arc::new(Histogram::default());
    let ticker = runtime.spawn({
        let (slots, lateness) = (slots.clone(), lateness.clone());
        async move {
            let mut ticks = interval(Duration::from_millis(1));
            // Every tick keeps its own deadline, so a stall of 100 ms counts as 100 late ticks.
            ticks.set_missed_tick_behavior(MissedTickBehavior::Burst);
            loop {
                let deadline = ticks.tick().await;
                let due = clock::wall_of(deadline);
                if due >= slots.end {
                    return;
                }
                if due >= slots.start {
                    lateness.record(deadline.elapsed().as_micros() as clock::Micros);
                }
            }
        }
    });

    firing::drain(&slots, timing, || ticker.is_finished());
    if !ticker.is_finished() {
        report::note(format!("the interval made only {} of its ticks", lateness.count()));
    }
    firing::report_lateness(
        &lateness,
        [Measure::HostP50Ms, Measure::HostP99Ms, Measure::HostMaxMs],
    );
    firing::report_delivery(plan, &slots, timing);
}
