//! The cost of adding, pausing and removing one job among many.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use scheduler_runtime::{Cron, Scheduler, Trigger};

use crate::engine::scheduler::job;
use crate::plan::{self, Plan, Schedules};
use crate::report::{self, Measure};

const OPERATIONS: u32 = 10_000;

/// Works in rounds that add as many jobs as they remove, so the number present stays within 10%.
pub async fn measure(scheduler: Scheduler, plan: Arc<Plan>) -> Result<()> {
    let Schedules::Shared(text) = &plan.schedules else { bail!("the jobs share no expression") };
    let cron: Cron = text.parse()?;
    let batch = (plan.jobs / 10).min(1_000);
    let rounds = OPERATIONS.div_ceil(batch);
    let mut present: Vec<u32> = (0..plan.jobs).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut take_batch = |present: &mut Vec<u32>| -> Vec<u32> {
        (0..batch).map(|_| present.swap_remove(random.usize(..present.len()))).collect()
    };
    let ids = |indices: &[u32]| indices.iter().copied().map(plan::id).collect::<Vec<_>>();
    let [mut adding, mut pausing, mut removing] = [Duration::ZERO; 3];

    for round in 0..rounds {
        let new = plan.jobs + round * batch..plan.jobs + (round + 1) * batch;
        let start = Instant::now();
        for index in new.clone() {
            scheduler.add(job(plan.body(index), Trigger::cron(cron.clone()))).await?;
        }
        adding += start.elapsed();
        present.extend(new);

        let chosen = take_batch(&mut present);
        let paused = ids(&chosen);
        let start = Instant::now();
        for id in &paused {
            scheduler.pause(id).await?;
        }
        pausing += start.elapsed();
        for id in &paused {
            scheduler.resume(id).await?;
        }
        present.extend(chosen);

        let removed = ids(&take_batch(&mut present));
        let start = Instant::now();
        for id in &removed {
            scheduler.remove(id).await?;
        }
        removing += start.elapsed();
    }

    for (measure, total) in
        [(Measure::AddNs, adding), (Measure::PauseNs, pausing), (Measure::RemoveNs, removing)]
    {
        report::figure(measure, total.as_secs_f64() * 1e9 / f64::from(rounds * batch));
    }
    Ok(())
}
