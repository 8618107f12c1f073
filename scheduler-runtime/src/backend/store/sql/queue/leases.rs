//! The statements that act on a run only while it still has a given lease.

use std::collections::{HashMap, HashSet};

use scheduler_core::internal::Micros;

use crate::backend::store::sql::row::Rows;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::sql::statement::Column;
use crate::model::run::RunId;

pub(super) const LEASES: &[Column<(RunId, u64)>] = &[
    Column::Key("job_key", |(run, _)| Some(run.job.cast_signed())),
    Column::Key("number", |(run, _)| Some(run.number.cast_signed())),
    Column::Int("fence", |(_, fence)| Some(fence.cast_signed())),
];

impl Session<'_> {
    /// Extends the leases that are still good to `lease` from now, but for those whose rows are locked.
    /// Gives the fences of those that it has extended, each with whether its run is asked to stop.
    pub fn renew_leases(
        &mut self,
        leases: &[(RunId, u64)],
        lease: Micros,
    ) -> Pending<HashMap<u64, bool>> {
        let read = |rows: Rows| rows.map(|row| Ok((row.int(0)?.cast_unsigned(), row.is_set(1)?)));
        if leases.is_empty() {
            return Pending::empty(read);
        }
        let (dialect, mut params) = (self.dialect(), self.params());
        let ((place, _), until) = (dialect.row_id, format!("{} + {lease}", self.now_sql()));
        let free = format!(
            "SELECT q.{place} FROM {} CROSS JOIN scheduler_queue q WHERE {} AND q.fence = r.fence {}",
            params.table(leases, &[LEASES]),
            self.is_that_queued_run(),
            (dialect.row_lock)("FOR UPDATE OF q SKIP LOCKED")
        );
        let sql = format!(
            "UPDATE scheduler_queue SET lease_until = {until}, wake_at = {until}
             WHERE {place} {} RETURNING fence, is_cancelling",
            (dialect.one_of)(&free)
        );
        self.ask(sql, params, read)
    }

    /// Deletes the runs that still have these leases, but for any that someone waits for. Gives the fences
    /// of those that it has deleted.
    pub fn delete_unwatched_runs(&mut self, leases: &[(RunId, u64)]) -> Pending<HashSet<u64>> {
        let read = |rows: Rows| rows.map(|row| Ok(row.int(0)?.cast_unsigned()));
        if leases.is_empty() {
            return Pending::empty(read);
        }
        let mut params = self.params();
        let condition =
            format!("{} AND q.fence = r.fence AND q.is_watched IS NULL", self.is_that_queued_run());
        let sql = (self.dialect().delete_runs)(&params.table(leases, &[LEASES]), &condition);
        self.ask(sql, params, read)
    }

    /// Gives the fences of those of these leases that are still good, locked or not.
    pub fn good_leases(&mut self, leases: &[(RunId, u64)]) -> Pending<HashSet<u64>> {
        let read = |rows: Rows| rows.map(|row| Ok(row.int(0)?.cast_unsigned()));
        if leases.is_empty() {
            return Pending::empty(read);
        }
        let mut params = self.params();
        let sql = format!(
            "SELECT q.fence FROM {} CROSS JOIN scheduler_queue q WHERE {} AND q.fence = r.fence",
            params.table(leases, &[LEASES]),
            self.is_that_queued_run()
        );
        self.ask(sql, params, read)
    }
}
