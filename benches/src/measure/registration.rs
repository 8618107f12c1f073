//! The time and memory that it takes to park a plan's jobs.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use scheduler_runtime::Scheduler;
use tokio::runtime::Runtime;

use crate::cli::{Case, Timing};
use crate::plan::Plan;
use crate::report::{self, Measure};
use crate::workload::Workload::{Idle, Manage, ParkedCloned, ParkedParsed, ParkedRate};
use crate::{clock, tally};

/// Lets the runtime's threads start before memory is read.
const SETTLE: clock::Micros = 20_000;

pub struct Registered {
    pub scheduler: Option<Scheduler>,
}

/// Returns `None` if the jobs weren't all parked in time.
pub fn measure(
    runtime: &Runtime,
    case: Case,
    plan: &Arc<Plan>,
    timing: Timing,
) -> Result<Option<Registered>> {
    case.engine.prepare(plan);
    let settled = clock::now() + SETTLE;
    clock::block_until(match case.workload {
        ParkedCloned | ParkedParsed | ParkedRate | Manage | Idle => settled,
        // Leaves a whole second to register in before the first burst gets in the way.
        _ => clock::second_after(settled),
    });

    let (sender, receiver) = mpsc::channel();
    let plan = plan.clone();
    let jobs = u64::from(plan.jobs);
    let limit = Duration::from_secs(timing.register_limit.into());
    let resident_before = resident()?;
    let start = Instant::now();
    runtime.spawn(async move { _ = sender.send(case.engine.register(&plan).await) });
    let registered = match receiver.recv_timeout(limit) {
        Ok(scheduler) => Some(Registered { scheduler: scheduler? }),
        Err(mpsc::RecvTimeoutError::Timeout) => None,
        Err(mpsc::RecvTimeoutError::Disconnected) => bail!("registration panicked"),
    };
    while tally::parked() < jobs && start.elapsed() < limit {
        thread::sleep(Duration::from_micros(50));
    }
    let (seconds, parked) = (start.elapsed().as_secs_f64(), tally::parked());
    let growth = resident()? - resident_before;

    if registered.is_none() || parked < jobs {
        report::note(format!(
            "parked only {parked} jobs in {seconds:.0} s, using {:.0} MB",
            growth / 1e6
        ));
        return Ok(None);
    }
    report::figure(Measure::BytesPerJob, growth / jobs as f64);
    report::figure(Measure::RegistrationMs, seconds * 1e3);
    report::figure(Measure::RegistrationNsPerJob, seconds * 1e9 / jobs as f64);
    Ok(registered)
}

fn resident() -> Result<f64> {
    Ok(memory_stats::memory_stats().context("can't read the resident size")?.physical_mem as f64)
}
