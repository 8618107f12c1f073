//! The upgrade from format 1, which kept a job's runs in its row. The stores here are that format's
//! fixture, with more jobs that are copies of its own.

mod interruptions;
mod states;

use crate::support::*;

/// Copies a job of the fixture once for each `n` up to `copies`, as the job `id`, an SQL expression.
/// The copies' keys follow `first_key`.
async fn copy_job(database: &Database, original: &str, id: &str, first_key: usize, copies: usize) {
    let key = format!("{first_key} + n");
    let sql = format!(
        "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {copies})
         INSERT INTO scheduler_jobs
         SELECT {key}, declaration, is_exact, is_paused, wake_at, quiet_until,
                CASE WHEN active_key IS NOT NULL THEN {key} END, finished_at, object_version, recipe,
                namespace, {id}, route, phase, alert, group_name, handler, holding, folded_id,
                definition, progress
         FROM scheduler_jobs, series WHERE id = '{original}'"
    );
    database.sql(&sql).await;
}
