//! The tables' version, and the steps from one version to the next.

use super::session::Session;
use super::statement::Dialect;
use crate::model::error::Error;

/// For PostgreSQL and for SQLite. Each step sets `scheduler_format` as its last word, and a step
/// that has been released is never edited.
const STEPS: &[(&str, &str)] = &[
    (include_str!("postgres/migrations/1.sql"), include_str!("sqlite/migrations/1.sql")),
    (include_str!("postgres/migrations/2.sql"), include_str!("sqlite/migrations/2.sql")),
];

pub(super) const VERSION: i64 = STEPS.len() as i64;

pub(super) const OLDEST_READER: &str = "SELECT oldest_reader FROM scheduler_format";

const GROWING_TABLES: &str = "'scheduler_jobs', 'scheduler_runs', 'scheduler_holdings', \
    'scheduler_pauses', 'scheduler_workflows', 'scheduler_plans', 'scheduler_steps'";

/// The advisory lock under which tables are made: "schedule" in ASCII.
const LOCK: i64 = 0x7363_6865_6475_6c65;

impl Session<'_> {
    /// Brings the tables up to date. If they are, it needs no right to create any, and returns
    /// `false`.
    pub(super) async fn migrate(&mut self) -> Result<bool, Error> {
        if self.dialect() == Dialect::Postgres {
            self.run_plain(format!("SELECT 1 FROM pg_advisory_xact_lock({LOCK})")).await?;
        }
        let version = self.version().await?;
        for (postgres, sqlite) in STEPS.iter().skip(version as usize) {
            let step = self.run_plain(self.dialect().choose(*postgres, *sqlite)).await;
            step.map_err(|error| match version {
                0 => error,
                _ => error.adding(
                    "the scheduler's tables need an upgrade, which `scheduler migrate` can make as their owner",
                ),
            })?;
        }
        Ok(version < VERSION)
    }

    /// If an application runs `ANALYZE` while a table has a row or two, SQLite scans that table
    /// ever after, however it grows. Without statistics, every statement here follows an index.
    pub async fn forget_statistics(&mut self) -> Result<(), Error> {
        if self.dialect() == Dialect::Postgres {
            return Ok(());
        }
        let sql = "SELECT name FROM sqlite_schema WHERE name IN ('sqlite_stat1', 'sqlite_stat4')";
        for table in self.run_plain(sql).await?.map::<String, Vec<_>>(|row| row.text(0))? {
            let sql = format!("DELETE FROM {table} WHERE tbl IN ({GROWING_TABLES}) RETURNING 1");
            if !self.run_plain(sql).await?.is_empty() {
                // Only a change to the schema makes every connection read them again.
                self.run_plain("CREATE VIEW scheduler_void AS SELECT 1; DROP VIEW scheduler_void")
                    .await?;
            }
        }
        Ok(())
    }

    /// It is 0 if there are no tables.
    pub(super) async fn version(&mut self) -> Result<i64, Error> {
        let exists = match self.dialect() {
            // Unlike `to_regclass`, this sees a table that was made while it waited for the lock.
            Dialect::Postgres => {
                "SELECT 1 FROM pg_tables WHERE tablename = 'scheduler_format'
                   AND schemaname = ANY (current_schemas(false))"
            }
            Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'scheduler_format'",
        };
        if self.run_plain(exists).await?.is_empty() {
            return Ok(0);
        }
        let query = "SELECT version, oldest_reader FROM scheduler_format";
        let format = self.run_plain(query).await?.only()?;
        check_format(format.int(1)?)?;
        format.int(0)
    }
}

/// Refuses tables that a later release has changed beyond this one's use.
pub(super) fn check_format(oldest_reader: i64) -> Result<(), Error> {
    if oldest_reader <= VERSION {
        return Ok(());
    }
    Err(Error::store(format!(
        "the store's tables need a scheduler that knows format {oldest_reader}, and this one knows \
         format {VERSION}; upgrade it"
    )))
}
