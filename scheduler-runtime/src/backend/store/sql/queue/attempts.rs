//! What a handler writes to its run's row while it has the lease: a checkpoint, or its completion. Neither
//! takes the lock of the run's job.

use std::collections::HashMap;

use super::leases::LEASES;
use crate::backend::store::sql::row::Rows;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::sql::statement::Column;
use crate::model::error::Error;
use crate::model::run::RunId;

#[derive(Clone, Copy)]
pub(crate) enum Note {
    Checkpoint,
    /// The run has succeeded, whatever its node goes on to report.
    Completion,
}

impl Note {
    fn column(self) -> &'static str {
        match self {
            Self::Checkpoint => "checkpoint",
            Self::Completion => "completion",
        }
    }

    /// Gives whether it has been written, which takes a run that still has this lease and isn't completed.
    pub fn write(
        self,
        session: &mut Session<'_>,
        lease: (RunId, u64),
        json: &str,
    ) -> Pending<bool> {
        let (mut params, (RunId { job, number }, fence)) = (session.params(), lease);
        let r = params.table(&[json], &[&[Column::Content("json", |json| Some(json))]]);
        let [job, number, fence] =
            [job, number, fence].map(|value| params.int(value.cast_signed()));
        let sql = format!(
            "UPDATE scheduler_queue SET {} = (SELECT r.json FROM {r})
             WHERE job_key = {job} AND number = {number} AND fence = {fence} AND completion IS NULL
               AND namespace || '' = $1 RETURNING 1",
            self.column()
        );
        session.ask(sql, params, |rows| Ok(!rows.is_empty()))
    }

    /// Gives its JSON by fence, for the runs that have it and still have these leases.
    pub fn read(
        self,
        session: &mut Session<'_>,
        leases: &[(RunId, u64)],
    ) -> Pending<HashMap<u64, String>> {
        let read = |rows: Rows| rows.map(|row| Ok((row.int(0)?.cast_unsigned(), row.text(1)?)));
        self.select(session, leases, &format!("q.{}", self.column()), read)
    }

    /// The same with its size in place of its JSON.
    pub fn sizes(
        self,
        session: &mut Session<'_>,
        leases: &[(RunId, u64)],
    ) -> Pending<HashMap<u64, usize>> {
        let read =
            |rows: Rows| rows.map(|row| Ok((row.int(0)?.cast_unsigned(), row.int(1)? as usize)));
        self.select(
            session,
            leases,
            &format!("CAST(octet_length(q.{}) AS bigint)", self.column()),
            read,
        )
    }

    fn select<T>(
        self,
        session: &mut Session<'_>,
        leases: &[(RunId, u64)],
        value: &str,
        read: fn(Rows) -> Result<T, Error>,
    ) -> Pending<T> {
        if leases.is_empty() {
            return Pending::empty(read);
        }
        let mut params = session.params();
        let sql = format!(
            "SELECT q.fence, {value} FROM {} CROSS JOIN scheduler_queue q
             WHERE {} AND q.fence = r.fence AND q.{} IS NOT NULL",
            params.table(leases, &[LEASES]),
            session.is_that_queued_run(),
            self.column()
        );
        session.ask(sql, params, read)
    }
}

/// Has the server end the application's transaction if that goes silent for a lease, unless it has a limit of
/// its own. Or a node that froze in it would keep its run from being recovered.
pub(crate) fn limit_silence(session: &mut Session<'_>) {
    if let Some(sql) = (session.dialect().idle_timeout)(session.store.lease) {
        session.queue(sql, session.no_params());
    }
}

/// Makes the application's transaction fail at its commit, whatever it does until then.
pub(crate) fn forbid_commit(session: &mut Session<'_>, fence: u64) {
    let sql = format!(
        "INSERT INTO scheduler_lost_leases VALUES ({}, -1) ON CONFLICT DO NOTHING",
        fence.cast_signed()
    );
    session.queue(sql, session.no_params());
}
