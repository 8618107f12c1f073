//! The rows that say how a run went: its earlier attempts, its progress and its lines. Nothing waits for their locks
//! but another write of the same kind, and each is kept for the retention from when it was written.

use scheduler_core::internal::{Micros, Payload};

use super::locking::BATCH_BYTES;
use super::outcome::StoredOutcome;
use super::session::{Pending, Session};
use super::statement::{Column, Params};
use crate::model::description::{AttemptInfo, MOST_ATTEMPTS, Progress};
use crate::model::error::Error;
use crate::model::log::{Line, LogPage, LogPosition};
use crate::model::run::RunId;

/// How many rows of lines make a page. One row has a few thousand lines at most, and mostly a handful.
const ROWS_AT_ONCE: usize = BATCH_BYTES >> 18;

/// Tests that a row is that of the run, in this namespace.
fn is_of(run: RunId, params: &mut Params) -> String {
    let [job, number] = [run.job, run.number].map(|own| params.int(own.cast_signed()));
    format!("job_key = {job} AND number = {number} AND namespace || '' = $1")
}

impl Session<'_> {
    pub fn record_attempts<'a>(
        &mut self,
        attempts: impl Iterator<Item = (RunId, &'a AttemptInfo)>,
    ) {
        let rows = Vec::from_iter(attempts.filter_map(|(run, attempt)| {
            let (outcome, at) = attempt.end.as_ref()?;
            Some((run, attempt, StoredOutcome::from(outcome), *at))
        }));
        let columns: &[Column<(RunId, &AttemptInfo, StoredOutcome, Micros)>] = &[
            Column::Int("job_key", |row| Some(row.0.job.cast_signed())),
            Column::Int("number", |row| Some(row.0.number.cast_signed())),
            Column::Int("attempt", |row| Some(row.1.number().into())),
            Column::Text("node", |row| row.1.node()),
            Column::Text("outcome", |row| Some(&row.2.kind)),
            Column::Content("detail", |row| row.2.detail.as_deref()),
            Column::Int("ended_at", |row| Some(row.3)),
        ];
        _ = self.insert_rows("scheduler_attempts", &rows, &[columns], "ON CONFLICT DO NOTHING", Ok);
    }

    /// Oldest first.
    pub fn earlier_attempts(&mut self, run: RunId) -> Pending<Vec<AttemptInfo>> {
        let mut params = self.params();
        let sql = format!(
            "SELECT attempt, node, outcome, detail, ended_at FROM scheduler_attempts WHERE {}
             ORDER BY ended_at DESC, attempt DESC LIMIT {MOST_ATTEMPTS}",
            is_of(run, &mut params)
        );
        self.ask(sql, params, |mut rows| {
            rows.0.reverse();
            rows.map(|row| {
                let outcome = StoredOutcome { kind: row.text(2)?, detail: row.maybe_text(3)? };
                Ok(AttemptInfo::ended(
                    row.int(0)? as u32,
                    row.maybe_text(1)?,
                    outcome.into(),
                    row.int(4)?,
                ))
            })
        })
    }

    /// Each comes with its run, which is there once, and its fence. That of an earlier lease changes nothing.
    pub fn write_progress(&mut self, rows: &[(RunId, u64, Progress)]) {
        if rows.is_empty() {
            return;
        }
        let columns: &[Column<(RunId, u64, Progress)>] = &[
            Column::Int("job_key", |row| Some(row.0.job.cast_signed())),
            Column::Int("number", |row| Some(row.0.number.cast_signed())),
            Column::Int("fence", |row| Some(row.1.cast_signed())),
            Column::Int("attempt", |row| Some(row.2.attempt.into())),
            Column::Int("done", |row| Some(row.2.done.cast_signed())),
            Column::Int("total", |row| Some(row.2.total.cast_signed())),
        ];
        let mut params = self.params();
        let sql = format!(
            "INSERT INTO scheduler_progress AS p (namespace, written_at, job_key, number, fence, attempt, done, total)
             SELECT $1, {}, job_key, number, fence, attempt, done, total FROM {} WHERE true
             ON CONFLICT (job_key, number) DO UPDATE SET written_at = excluded.written_at, fence = excluded.fence,
                 attempt = excluded.attempt, done = excluded.done, total = excluded.total
             WHERE excluded.fence >= p.fence",
            self.now_sql(),
            params.table(rows, &[columns])
        );
        self.queue(sql, params);
    }

    pub fn find_progress(&mut self, run: RunId) -> Pending<Vec<Progress>> {
        let mut params = self.params();
        let sql = format!(
            "SELECT done, total, attempt FROM scheduler_progress WHERE {}",
            is_of(run, &mut params)
        );
        self.ask(sql, params, |rows| {
            rows.map(|row| {
                let (done, total) = (row.int(0)?.cast_unsigned(), row.int(1)?.cast_unsigned());
                Ok(Progress { done, total, attempt: row.int(2)? as u32 })
            })
        })
    }

    /// Adds a row of lines, as JSON, to each of these runs, which differ. If another node does so for one of them at
    /// the same time, one of the two transactions fails. So a reader who has seen a row has seen all before it.
    pub fn append_lines(&mut self, rows: &[(RunId, &str)]) {
        if rows.is_empty() {
            return;
        }
        let columns: &[Column<(RunId, &str)>] = &[
            Column::Key("job_key", |row| Some(row.0.job.cast_signed())),
            Column::Key("number", |row| Some(row.0.number.cast_signed())),
            Column::Content("lines", |row| Some(row.1)),
        ];
        let mut params = self.params();
        let sql = format!(
            "INSERT INTO scheduler_logs (namespace, written_at, job_key, number, lines, position)
             SELECT $1, {}, r.job_key, r.number, r.lines, COALESCE(
                 (SELECT max(l.position) + 1 FROM scheduler_logs l WHERE l.job_key = r.job_key AND l.number = r.number), 0)
             FROM {}",
            self.now_sql(),
            params.table(rows, &[columns])
        );
        self.queue(sql, params);
    }

    pub async fn read_lines(&mut self, run: RunId, from: LogPosition) -> Result<LogPage, Error> {
        let mut params = self.params();
        let sql = format!(
            "SELECT position, lines, written_at FROM scheduler_logs WHERE {} AND position >= {}
             ORDER BY position LIMIT {ROWS_AT_ONCE}",
            is_of(run, &mut params),
            params.int(from.0.cast_signed())
        );
        let (mut lines, mut next) = (Vec::new(), from);
        for row in self.run(sql, params).await?.0 {
            let (position, at) = (row.int(0)?.cast_unsigned(), row.int(2)?);
            let unreadable =
                |_| vec![Line::cut(at, 0, "the lines that were here can't be read".into())];
            let own: Vec<Line> = row.json(1).unwrap_or_else(unreadable);
            let expired = |next: &Line| {
                Line::cut(next.at, next.attempt, "earlier lines are no longer kept".into())
            };
            lines.extend(own.first().filter(|_| position > next.0).map(expired));
            lines.extend(own);
            next = LogPosition(position.saturating_add(1));
        }
        Ok(LogPage::new(lines, next))
    }

    /// The data in the run's row in the queue, or else in the history.
    pub fn own_data(&mut self, run: RunId) -> Pending<Option<Payload>> {
        let mut params = self.params();
        let test =
            format!("{} AND data IS NOT NULL AND trigger_id IS NULL", is_of(run, &mut params));
        let sql = format!(
            "SELECT data FROM scheduler_queue WHERE {test} AND kind <> 'item'
             UNION ALL SELECT data FROM scheduler_runs WHERE {test} LIMIT 1"
        );
        self.ask(sql, params, |rows| Ok(rows.0.first().and_then(|row| row.json(0).ok())))
    }

    /// Deletes some of the rows from before `before`, and returns the most that it has from one table.
    pub async fn expire_logs(&mut self, before: Micros, limit: usize) -> Result<usize, Error> {
        let mut most = 0;
        for (table, column) in [
            ("scheduler_attempts", "ended_at"),
            ("scheduler_progress", "written_at"),
            ("scheduler_logs", "written_at"),
        ] {
            most = most.max(self.expire(table, column, before, limit, "1").await?.0.len());
        }
        Ok(most)
    }
}
