//! The child process, which measures one case.
//!
//! Engines run on a default multi-thread Tokio runtime. The main thread stays outside it, so that
//! an overloaded engine can't delay a reading.

mod firing;
mod host;
mod idle;
mod manage;
pub mod next;
mod registration;

use std::mem::ManuallyDrop;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::runtime::Builder;

use crate::cli::{Case, Timing, name};
use crate::plan::Plan;
use crate::tally;
use crate::workload::Workload;

pub fn run(case: Case, timing: Timing) -> Result<()> {
    let Case { workload, engine, jobs } = case;
    ensure!(
        workload.engines().contains(&engine),
        "{} doesn't run {}",
        name(engine),
        name(workload)
    );
    match workload {
        Workload::NextUtc => return next::in_utc(engine),
        Workload::NextZone => return next::in_zone(engine),
        _ => {}
    }

    let runtime =
        Builder::new_multi_thread().enable_all().on_thread_start(tally::prepare_thread).build()?;
    // Dropping a million tasks would only lengthen the run and blur a profile.
    let runtime = ManuallyDrop::new(runtime);
    let plan = Arc::new(Plan::new(workload, jobs));
    let Some(registered) = registration::measure(&runtime, case, &plan, timing)? else {
        return Ok(());
    };

    match workload {
        Workload::ParkedCloned | Workload::ParkedParsed | Workload::ParkedRate => {}
        Workload::Manage => {
            if let Some(scheduler) = registered.scheduler {
                runtime.block_on(runtime.spawn(manage::measure(scheduler, plan.clone())))??;
            }
        }
        Workload::Idle => idle::measure(timing),
        Workload::Host => host::measure(&runtime, &plan, timing),
        _ => firing::measure(&plan, timing),
    }
    Ok(())
}
