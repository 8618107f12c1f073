//! Whether, when and where the slots of recurring jobs start.

use std::collections::HashMap;

use anyhow::Result;
use bench_common::clock::{self, Micros, SECOND};
use bench_common::histogram::Histogram;
use bench_protocol::Start;

use crate::case::Engine;
use crate::child::{Schedule, Task};
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::results::Measure::*;
use crate::results::Report;

/// How long late starts are waited for.
const GRACE: Micros = 2 * SECOND;

pub struct Plan {
    pub jobs: u32,
    pub schedule: Schedule,
    pub period: Micros,
    /// How many of each job's are measured.
    pub slots: u32,
    pub nodes: u32,
}

pub async fn measure(
    plan: Plan,
    engine: Engine,
    database: &Database,
    options: &Options,
) -> Result<Report> {
    let task = Task::Fill { jobs: plan.jobs, schedule: plan.schedule, waiting: 0 };
    super::fill(Process::own(task, &database.url)?, database).await?;
    let mut nodes = Vec::new();
    for _ in 0..plan.nodes {
        let mut node = Process::own(Task::Node { history: engine.keeps_history() }, &database.url)?;
        node.hear::<()>().await?;
        nodes.push(node);
    }

    let first = clock::second_after(clock::now()) + Micros::from(options.warm_up) * SECOND;
    let measured = first..first + Micros::from(plan.slots) * plan.period;
    tokio::time::sleep_until(clock::instant_of(measured.end + GRACE)).await;

    for node in &mut nodes {
        node.signal().await?;
    }
    let mut starts = Vec::new();
    for mut node in nodes {
        let mut own: Vec<Start> = node.hear().await?;
        node.wait().await?;
        own.retain(|start| measured.contains(&start.slot));
        starts.push(own);
    }
    Ok(tally(starts, f64::from(plan.jobs) * f64::from(plan.slots)))
}

fn tally(mut nodes: Vec<Vec<Start>>, expected: f64) -> Report {
    let (lateness, mut slots) = (Box::<Histogram>::default(), HashMap::<_, u32>::new());
    for start in nodes.iter().flatten() {
        lateness.record(start.lateness);
        *slots.entry((start.job, start.slot)).or_default() += 1;
    }
    let once = slots.values().filter(|&&starts| starts == 1).count();
    let mut figures = vec![
        (DeliveredPercent, 100.0 * once as f64 / expected),
        (RepeatedSlots, (slots.len() - once) as f64),
    ];
    for (measure, quantile) in [(P50Ms, 0.5), (P99Ms, 0.99), (MaxMs, 1.0)] {
        figures.extend(lateness.quantile(quantile).map(|micros| (measure, micros as f64 / 1e3)));
    }
    nodes.sort_by_key(Vec::len);
    let share = |starts: &Vec<Start>| 100.0 * starts.len() as f64 / lateness.count().max(1) as f64;
    let ranked = nodes.iter().rev().enumerate();
    figures.extend(ranked.map(|(rank, starts)| (SharePercent(rank), share(starts))));
    Report { figures, note: None }
}
