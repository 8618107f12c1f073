//! The pauses of groups and of the whole scheduler.
//!
//! A pause takes effect as soon as its row exists, because every claim checks for one. Resuming has
//! to wake each job, so the row stays, with `lifted_at` set, until that is done.

use scheduler_core::internal::Micros;

use super::session::Session;
use crate::model::error::Error;

/// The group name that means all jobs. No real group's name is blank.
pub(crate) const EVERY_GROUP: &str = "";

impl Session<'_> {
    pub async fn pause(&mut self, group: &str) -> Result<(), Error> {
        let mut params = self.params();
        let sql = format!(
            "INSERT INTO scheduler_pauses (namespace, group_name) VALUES ($1, {})
             ON CONFLICT (namespace, group_name) DO UPDATE SET lifted_at = NULL",
            params.text(group)
        );
        self.run(sql, params).await.map(drop)
    }

    /// Returns when the pause was lifted, if there is one.
    pub async fn lift_pause(&mut self, group: &str) -> Result<Option<Micros>, Error> {
        let mut params = self.params();
        let sql = format!(
            "UPDATE scheduler_pauses SET lifted_at = COALESCE(lifted_at, {})
             WHERE namespace = $1 AND group_name = {} RETURNING lifted_at",
            self.now_sql(),
            params.text(group)
        );
        self.run(sql, params).await?.0.first().map(|row| row.int(0)).transpose()
    }

    /// Deletes a lifted pause, unless it has been set or lifted again since `lifted_at`.
    pub async fn forget_pause(&mut self, group: &str, lifted_at: Micros) -> Result<(), Error> {
        let mut params = self.params();
        let sql = format!(
            "DELETE FROM scheduler_pauses WHERE namespace = $1 AND group_name = {} AND lifted_at = {}",
            params.text(group),
            params.int(lifted_at)
        );
        self.run(sql, params).await.map(drop)
    }

    /// The pauses that are lifted but not yet deleted.
    pub async fn lifted_pauses(&mut self) -> Result<Vec<(String, Micros)>, Error> {
        let sql = "SELECT group_name, lifted_at FROM scheduler_pauses
                   WHERE namespace = $1 AND lifted_at IS NOT NULL";
        self.run(sql.into(), self.params()).await?.map(|row| Ok((row.text(0)?, row.int(1)?)))
    }
}
