//! How long it takes to open a large store that is in format 1.

use anyhow::{Result, ensure};

use crate::case::{Case, Engine};
use crate::child::Task;
use crate::database::Database;
use crate::process::Process;
use crate::results::Measure::*;
use crate::results::Report;

const POSTGRES: &str = include_str!("../../../../tests/stores/fixtures/1.postgres.sql");
const SQLITE: &str = include_str!("../../../../tests/stores/fixtures/1.sqlite.sql");

pub async fn measure(case: Case, database: &Database) -> Result<Report> {
    database.execute(if case.engine == Engine::Sqlite { SQLITE } else { POSTGRES }).await?;
    database.execute(&copies(case.size)).await?;
    database.settle().await?;

    let mut opener = Process::own(Task::Open, &database.url)?;
    let mut figures = vec![(UpgradeSeconds, opener.hear().await?)];
    figures.extend(opener.megabytes("VmHWM").map(|peak| (PeakResidentMb, peak)));
    opener.signal().await?;
    opener.wait().await?;

    let size = u64::from(case.size);
    for (expected, query) in [
        (size, "SELECT count(*) FROM scheduler_jobs WHERE id LIKE 'copy/%'"),
        (size, "SELECT count(*) FROM scheduler_runs WHERE job_id LIKE 'copy/%'"),
        (size / 10 * 2, "SELECT count(*) FROM scheduler_queue WHERE job_id LIKE 'copy/%'"),
    ] {
        let found = database.count(query).await?;
        ensure!(found == expected, "{query} gives {found}, not {expected}");
    }
    Ok(Report { figures, note: None })
}

/// Jobs that each have a row in the history. Nine in ten are copies of a recurring job of the
/// fixture's, and the tenth of one that has a leased run and a waiting one.
fn copies(jobs: u32) -> String {
    let series = format!(
        "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {jobs})"
    );
    format!(
        "{series} INSERT INTO scheduler_jobs
         SELECT n, declaration, is_exact, is_paused, wake_at + n, quiet_until,
                CASE WHEN active_key IS NOT NULL THEN n END, finished_at, object_version, recipe,
                namespace, 'copy/' || n, route, phase, alert, group_name, handler, holding,
                folded_id, definition, progress
         FROM series CROSS JOIN scheduler_jobs
         WHERE namespace = 'default' AND id = CASE n % 10 WHEN 0 THEN 'leased' ELSE 'rate' END;
         {series} INSERT INTO scheduler_runs
         SELECT n, 1, scheduled_at, started_at, ended_at + n, lateness, attempts, fence, node_id,
                namespace, 'copy/' || n, trigger_id, node, outcome, detail, output
         FROM (SELECT * FROM scheduler_runs WHERE job_id = 'rate' LIMIT 1) AS run CROSS JOIN series"
    )
}
