//! The share of a core that the process uses while nothing is due.

use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use crate::cli::Timing;
use crate::report::{self, Measure};

pub fn measure(timing: Timing) {
    thread::sleep(Duration::from_secs(timing.warm_up.into()));
    let (wall, cpu) = (Instant::now(), ProcessTime::now());
    thread::sleep(Duration::from_secs(timing.seconds.into()));
    report::figure(Measure::IdleCpuPercent, 100.0 * cpu.elapsed().div_duration_f64(wall.elapsed()));
}
