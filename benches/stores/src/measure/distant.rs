//! A node whose database is far away.

use std::time::Instant;

use anyhow::{Context, Result};
use bench_common::clock::Micros;
use bench_common::median;
use bench_protocol::{Role, Slow};
use scheduler_runtime::sqlx::{self, Connection, PgConnection};

use super::{drain, setup};
use crate::case::Case;
use crate::cli::Options;
use crate::database::Database;
use crate::proxy::Proxy;
use crate::results::Measure::*;
use crate::results::Report;

const DELAY: Micros = 10_000;
const BODIES: Slow = Slow { at_once: 8, millis: 10 };
/// Far enough apart that no call waits for the one before.
const CALLS: Role = Role::Produce { calls: 21, period: 211_000 };

pub async fn measure(case: Case, database: &Database, options: &Options) -> Result<Report> {
    let proxy = Proxy::delaying(&database.url, DELAY).await?;
    let mut report = drain::measure(case, Some(BODIES), database, &proxy.url, options).await?;

    let mut producer = setup::child(case, CALLS, &options.peers, &proxy.url)?;
    producer.hear::<()>().await?;
    let call = median(producer.hear::<Vec<f64>>().await?).context("no call was made")? / 1e3;
    producer.wait().await?;
    // Counting messages would include those that the caller doesn't wait for.
    let round_trips = call / round_trip_millis(&proxy.url).await?;
    report.figures.extend([(CallMs, call), (CallRoundTrips, round_trips)]);
    Ok(report)
}

async fn round_trip_millis(url: &str) -> Result<f64> {
    let (mut connection, mut times) = (PgConnection::connect(url).await?, Vec::new());
    for _ in 0..21 {
        let start = Instant::now();
        sqlx::raw_sql("SELECT 1").execute(&mut connection).await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    median(times).context("no query was made")
}
