//! The time from a call in one process to the job's start in another, which is idle.

use anyhow::Result;
use bench_common::clock::{Micros, SECOND};

use super::stream::Stream;
use crate::case::Case;
use crate::cli::Options;
use crate::database::Database;
use crate::results::Measure::*;
use crate::results::Report;

/// A prime number of milliseconds, so that the calls fall at every phase of the worker's polling.
const PERIOD: Micros = 53_000;

pub async fn measure(case: Case, database: &Database, options: &Options) -> Result<Report> {
    let first = u32::try_from(Micros::from(options.warm_up) * SECOND / PERIOD)?;
    let calls = first + case.size;
    let lateness = Stream::start(case, calls, PERIOD, database, options).await?.finish().await?;
    let figure = |(measure, quantile)| Some((measure, lateness.millis(first..calls, quantile)?));
    let figures = [(P50Ms, 0.5), (P99Ms, 0.99), (MaxMs, 1.0)].into_iter().filter_map(figure);
    Ok(Report { figures: figures.collect(), note: lateness.note() })
}
