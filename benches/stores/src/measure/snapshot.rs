//! A steady stream of jobs while another session holds an old snapshot, which keeps PostgreSQL from
//! removing the rows of those that are done.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_common::clock::{Micros, SECOND};
use scheduler_runtime::sqlx::{self, Connection, PgConnection};
use tokio::time::{Instant, sleep_until};

use super::stream::Stream;
use crate::case::Case;
use crate::cli::Options;
use crate::database::Database;
use crate::results::Measure::{self, *};
use crate::results::{Phase, Report};

const HOLDERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
                       AND query = 'SELECT ''held''' AND backend_xmin IS NOT NULL";
const QUEUE_BYTES: &str = "SELECT CAST(COALESCE(sum(pg_total_relation_size(relid)), 0) AS bigint) \
                           FROM pg_stat_user_tables WHERE relname <> 'scheduler_runs'";
const HISTORY_BYTES: &str =
    "SELECT COALESCE(pg_total_relation_size(to_regclass('scheduler_runs')), 0)";

pub async fn measure(case: Case, database: &Database, options: &Options) -> Result<Report> {
    // The time afterwards is three minutes by default, as autovacuum looks in once a minute.
    let held = options.seconds.unwrap_or(600);
    let (tenth, rate) = (held.div_ceil(10), case.size);
    let taken = options.warm_up + tenth;
    let (released, end) = (taken + held, taken + held + 3 * tenth);

    let period = SECOND / Micros::from(rate);
    ensure!(period > 0, "the rate is too high");
    let stream = Stream::start(case, end * rate, period, database, options).await?;
    let start = Instant::now();
    let reach = |second: u32| sleep_until(start + Duration::from_secs(second.into()));
    let mut holder = PgConnection::connect(&database.url).await?;

    reach(taken).await;
    let mut figures = sizes(database, Phase::Before).await?;
    for statement in ["BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 'held'"] {
        sqlx::raw_sql(statement).execute(&mut holder).await?;
    }
    reach(released).await;
    ensure!(database.count(HOLDERS).await? == 1, "the snapshot wasn't held");
    figures.extend(sizes(database, Phase::Held).await?);
    holder.close().await?;
    reach(end).await;
    figures.extend(sizes(database, Phase::After).await?);

    let lateness = stream.finish().await?;
    for (phase, from, to) in [
        (Phase::Before, options.warm_up, taken),
        (Phase::Held, taken, released),
        (Phase::LastHeld, released - tenth, released),
        (Phase::After, end - tenth, end),
    ] {
        let p99 = lateness.millis(from * rate..to * rate, 0.99);
        figures.extend(p99.map(|p99| (PhaseP99Ms(phase), p99)));
    }
    Ok(Report { figures, note: lateness.note() })
}

async fn sizes(database: &Database, phase: Phase) -> Result<Vec<(Measure, f64)>> {
    let (queue, history) =
        (database.count(QUEUE_BYTES).await?, database.count(HISTORY_BYTES).await?);
    Ok(vec![(TablesMb(phase), queue as f64 / 1e6), (HistoryMb(phase), history as f64 / 1e6)])
}
