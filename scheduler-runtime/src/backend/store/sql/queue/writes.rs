//! The statements that insert, change and delete runs' rows.

use std::collections::HashSet;

use scheduler_core::internal::Micros;

use super::columns::{
    RowToWrite, data_column, fixed_columns, key_columns, lease_columns, set, state_columns,
};
use super::{KEY, RunColumns, RunRow, RunWrite};
use crate::backend::store::sql::locking::RowId;
use crate::backend::store::sql::row::Rows;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::sql::statement::{Column, assignments, names};
use crate::model::run::RunId;

struct LeaseToWrite(RowId, RunColumns);

impl AsRef<RunColumns> for LeaseToWrite {
    fn as_ref(&self) -> &RunColumns {
        &self.1
    }
}

impl Session<'_> {
    pub fn write_runs(&mut self, writes: Vec<RunWrite>) {
        let (mut inserted, mut updated, mut leased, mut deleted) =
            <(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
        for write in writes {
            match write {
                RunWrite::Insert(row) => inserted.push(row),
                RunWrite::Update(row) => updated.push(row),
                RunWrite::Lease(place, state) => leased.push(LeaseToWrite(place, state)),
                RunWrite::Delete(run) => deleted.push(run),
                RunWrite::DeleteAll(job) => {
                    self.signal_removal(job, None);
                    let sql = format!(
                        "DELETE FROM scheduler_queue WHERE job_key = {} AND namespace || '' = $1",
                        job.cast_signed()
                    );
                    self.queue(sql, self.params());
                }
            }
        }
        let (is_that_run, (place, cast)) = (self.is_that_queued_run(), self.dialect().row_id);
        if !deleted.is_empty() {
            let mut params = self.params();
            let sql = (self.dialect().delete_runs)(&params.table(&deleted, &[KEY]), &is_that_run);
            self.queue(sql, params);
        }
        if !leased.is_empty() {
            let (mut params, columns) = (self.no_params(), lease_columns());
            let sql = format!(
                "UPDATE scheduler_queue AS q SET {} FROM {} WHERE q.{place} = CAST(r.place AS {cast})",
                assignments(&[&columns]),
                params.table(&leased, &[&[Column::Text("place", |row| Some(&row.0.0))], &columns])
            );
            self.queue(sql, params);
        }
        if !updated.is_empty() {
            let (mut params, rows) =
                (self.params(), Vec::from_iter(updated.iter().map(RowToWrite::new)));
            let (lease, state) = (lease_columns(), state_columns());
            // The lease may have been renewed since the row was read.
            let unless_renewed = |column| {
                format!(
                    "{column} = CASE WHEN q.fence = r.fence AND q.lease_until > r.lease_until
                                THEN q.{column} ELSE r.{column} END"
                )
            };
            let sql = format!(
                "UPDATE scheduler_queue AS q SET {}, {}, {}, data = COALESCE(r.data, q.data) FROM {} WHERE {is_that_run}",
                assignments(&[&lease[..lease.len() - 1], &state[1..]]),
                unless_renewed("lease_until"),
                unless_renewed("wake_at"),
                params.table(&rows, &[&key_columns(), &lease, &state, &data_column()])
            );
            self.queue(sql, params);
        }
        _ = self.insert_runs(&inserted, "");
    }

    /// Inserts those of the runs that aren't there, and whose ids are free, and gives them.
    pub fn insert_unless_taken(&mut self, rows: &[RunRow]) -> Pending<HashSet<RunId>> {
        self.insert_runs(rows, "ON CONFLICT DO NOTHING RETURNING job_key, number")
    }

    fn insert_runs(&mut self, rows: &[RunRow], suffix: &str) -> Pending<HashSet<RunId>> {
        let rows = Vec::from_iter(rows.iter().map(RowToWrite::new));
        let columns: &[&[_]] =
            &[&key_columns(), &fixed_columns(), &lease_columns(), &state_columns(), &data_column()];
        self.insert_rows("scheduler_queue", &rows, columns, suffix, |rows| {
            rows.map(|row| row.run_id(0))
        })
    }

    /// Inserts enqueued runs, and gives the numbers of those whose ids were free. The times of each
    /// run that `is_relative` picks are moved by how far the database's clock is from `now`.
    pub fn enqueue_runs(&mut self, runs: &[(&RunRow, bool)], now: Micros) -> Pending<HashSet<u64>> {
        struct Enqueued<'a>(RowToWrite<'a>, bool);
        let columns: &[Column<Enqueued<'_>>] = &[
            Column::Int("job_key", |row| Some(row.0.0.id.job.cast_signed())),
            Column::Int("number", |row| Some(row.0.0.id.number.cast_signed())),
            Column::Text("job_id", |row| Some(&row.0.0.job_id)),
            Column::Int("is_unique", |row| set(row.0.0.is_unique)),
            Column::Text("route", |row| Some(&row.0.0.state.route)),
            Column::Text("handler", |row| row.0.0.state.handler.as_deref()),
            Column::Text("group_name", |row| row.0.0.group.as_deref()),
            Column::Text("limits", |row| row.0.0.state.limits.as_deref()),
            Column::Int("flags", |row| Some(row.0.0.state.flags.bits())),
            Column::Content("definition", |row| row.0.0.definition.as_deref()),
            Column::Content("data", |row| row.0.1.as_deref()),
        ];
        let times: &[Column<Enqueued<'_>>] = &[
            Column::Int("scheduled_at", |row| Some(row.0.0.slot.scheduled)),
            Column::Int("due_at", |row| Some(row.0.0.slot.due)),
            Column::Int("is_relative", |row| Some(row.1.into())),
        ];
        let rows =
            runs.iter().map(|(run, is_relative)| Enqueued(RowToWrite::new(run), *is_relative));
        let (mut params, names) = (self.params(), names(&[columns]));
        let shift = format!("is_relative * ({} - {})", self.now_sql(), params.int(now));
        let sql = format!(
            "INSERT INTO scheduler_queue (namespace, kind, attempt, scheduled_at, due_at, wake_at, {names})
             SELECT $1, 'enqueued', 1, scheduled_at + {shift}, due_at + {shift}, due_at + {shift}, {names}
             FROM {} WHERE true
             ON CONFLICT (job_id, namespace) WHERE is_unique = 1 DO NOTHING RETURNING number",
            params.table(&Vec::from_iter(rows), &[columns, times])
        );
        self.ask(sql, params, |rows| rows.map(|row| Ok(row.int(0)?.cast_unsigned())))
    }

    /// Has these runs go into the history when they end, and the other processes told. Gives those
    /// that it has marked, which leaves out any whose row is locked.
    pub fn watch_runs(&mut self, runs: &[RunId]) -> Pending<HashSet<RunId>> {
        let read = |rows: Rows| rows.map(|row| row.run_id(0));
        if runs.is_empty() {
            return Pending::empty(read);
        }
        let (dialect, mut params) = (self.dialect(), self.params());
        let (place, _) = dialect.row_id;
        let free = format!(
            "SELECT q.{place} FROM {} CROSS JOIN scheduler_queue q WHERE {} {}",
            params.table(runs, &[KEY]),
            self.is_that_queued_run(),
            (dialect.row_lock)("FOR UPDATE OF q SKIP LOCKED")
        );
        let sql = format!(
            "UPDATE scheduler_queue SET is_watched = 1 WHERE {place} {} RETURNING job_key, number",
            (dialect.one_of)(&free)
        );
        self.ask(sql, params, read)
    }
}
