//! The version of the tables, and the migrations between versions.

use super::session::Session;
use crate::model::error::Error;

/// The number of migrations.
pub(super) const VERSION: i64 = 2;

pub(super) const OLDEST_READER: &str = "SELECT oldest_reader FROM scheduler_format";

impl Session<'_> {
    /// Applies the missing migrations, and returns whether there were any. If there are none, it
    /// needs no right to create tables.
    pub(super) async fn migrate(&mut self) -> Result<bool, Error> {
        if let Some(lock) = self.dialect().migration_lock {
            self.run_plain(lock).await?;
        }
        let version = self.version().await?;
        let advice = "the scheduler's tables need an upgrade, which `scheduler migrate` can make as their owner";
        for migration in self.dialect().migrations.into_iter().skip(version as usize) {
            let result = self.run_plain(migration).await;
            result.map_err(|error| if version == 0 { error } else { error.adding(advice) })?;
        }
        Ok(version < VERSION)
    }

    /// Refuses a role that lacks a privilege which a node needs, and says how to grant it.
    pub async fn check_rights(&mut self) -> Result<(), Error> {
        let Some(sql) = self.dialect().missing_grants else { return Ok(()) };
        match self.run_plain(sql).await?.map::<String, Vec<_>>(|row| row.text(0))?.join(" ") {
            grants if grants.is_empty() => Ok(()),
            grants => Err(self.store.failure(&format!(
                "permission denied for what a node has to do; as the tables' owner, run: {grants}"
            ))),
        }
    }

    /// Deletes planner statistics that would lead to table scans.
    pub async fn forget_statistics(&mut self) -> Result<(), Error> {
        self.store.database.driver.forget_statistics(self).await
    }

    /// Returns 0 if there are no tables.
    pub(super) async fn version(&mut self) -> Result<i64, Error> {
        if self.run_plain(self.dialect().has_tables).await?.is_empty() {
            return Ok(0);
        }
        let query = "SELECT version, oldest_reader FROM scheduler_format";
        let format = self.run_plain(query).await?.only()?;
        check_format(format.int(1)?)?;
        format.int(0)
    }
}

/// Refuses tables that a later release has made incompatible with this one.
pub(super) fn check_format(oldest_reader: i64) -> Result<(), Error> {
    if oldest_reader <= VERSION {
        return Ok(());
    }
    Err(Error::store(format!(
        "the store's tables need a scheduler that knows format {oldest_reader}, and this one knows \
         format {VERSION}; upgrade it"
    )))
}
