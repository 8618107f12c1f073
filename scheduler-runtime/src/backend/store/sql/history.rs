//! Reads and writes the history of runs.

use std::sync::Arc;

use scheduler_core::internal::{Micros, to_duration, to_instant, to_micros};

use super::Store;
use super::outcome::StoredOutcome;
use super::row::Row;
use super::session::Session;
use super::statement::{Column, names};
use crate::model::error::Error;
use crate::model::history::{RunFilter, RunRecord};
use crate::model::node::NodeId;
use crate::model::outcome::Failure;
use crate::model::run::{FinishedRun, RunId, RunInfo};

/// How far before its slot a run may seem to have ended, if the database's clock was set back.
const CLOCK_SLACK: Micros = 600_000_000;

/// A record, with the strings that its columns borrow.
struct RowToWrite<'a> {
    record: &'a RunRecord,
    outcome: StoredOutcome,
    output: Option<String>,
}

/// In the order that [`read`] expects.
fn columns<'a>() -> [Column<RowToWrite<'a>>; 16] {
    [
        Column::Text("job_id", |row| Some(row.record.run.info.job_id())),
        Column::Int("job_key", |row| Some(row.record.run.info.id.job.cast_signed())),
        Column::Int("number", |row| Some(row.record.run.info.id.number.cast_signed())),
        Column::Text("trigger_id", |row| row.record.run.info.trigger_id()),
        Column::Int("scheduled_at", |row| {
            Some(row.record.run.info.scheduled_at.timestamp_micros())
        }),
        Column::Int("started_at", |row| Some(row.record.run.started_at?.timestamp_micros())),
        Column::Int("ended_at", |row| Some(row.record.ended_at)),
        Column::Int("lateness", |row| Some(to_micros(row.record.run.lateness))),
        Column::Int("attempts", |row| Some(row.record.run.attempts.into())),
        Column::Text("outcome", |row| Some(&row.outcome.kind)),
        Column::Text("detail", |row| row.outcome.detail.as_deref()),
        Column::Text("output", |row| row.output.as_deref()),
        Column::Int("node_id", |row| row.record.node_id().map(u64::cast_signed)),
        Column::Text("node", |row| row.record.node()),
        Column::Int("fence", |row| row.record.fence().map(u64::cast_signed)),
        Column::Text("earlier_error", |row| Some(row.record.run.earlier_error.as_ref()?.message())),
    ]
}

/// The columns of `scheduler_runs` that [`read`] expects.
fn selection() -> String {
    format!(
        "{}, (SELECT w.is_open FROM scheduler_workflows w
              WHERE w.job_key = scheduler_runs.job_key AND w.number = scheduler_runs.number)",
        names(&[&columns()])
    )
}

fn read(row: &Row) -> Result<RunRecord, Error> {
    let (started_at, ended_at) = (row.maybe_int(5)?, row.int(6)?);
    let info = RunInfo {
        id: RunId { job: row.int(1)?.cast_unsigned(), number: row.int(2)?.cast_unsigned() },
        job_id: row.text(0)?,
        trigger_id: row.maybe_text(3)?,
        scheduled_at: to_instant(row.int(4)?),
        step: None,
    };
    let run = FinishedRun {
        info,
        outcome: StoredOutcome { kind: row.text(9)?, detail: row.maybe_text(10)? }.into(),
        started_at: started_at.map(to_instant),
        duration: to_duration(started_at.map_or(0, |started| ended_at.saturating_sub(started))),
        lateness: to_duration(row.int(7)?),
        attempts: row.int(8)? as u32,
        output: row.json(11).ok().map(Arc::new),
        earlier_error: row.maybe_text(15)?.map(Failure::new),
        is_workflow: row.maybe_int(16)?.is_some(),
    };
    let lease = row.maybe_int(12)?.zip(row.maybe_text(13)?).zip(row.maybe_int(14)?);
    let lease = lease.map(|((id, name), fence)| (NodeId(id), name, fence.cast_unsigned()));
    Ok(RunRecord::new(run, ended_at, lease))
}

impl Store {
    /// Returns up to one run more than a page, so that the caller can tell if another page follows.
    pub(crate) async fn latest_runs(&self, filter: &RunFilter) -> Result<Vec<RunRecord>, Error> {
        let limit = filter.page_size()?;
        let mut session = self.read().await?;
        let mut params = session.params();
        let mut sql = format!("SELECT {} FROM scheduler_runs WHERE namespace = $1", selection());
        if let Some(job) = &filter.job {
            sql += &format!(" AND job_id = {}", params.text(job));
        }
        if filter.errors_only {
            sql += " AND outcome IN ('failed', 'panicked', 'timed_out')";
        }
        if let Some((ended_at, RunId { job, number })) = filter.before {
            let [ended_at, job, number] =
                [ended_at, job.cast_signed(), number.cast_signed()].map(|value| params.int(value));
            sql += &format!(
                " AND ended_at <= {ended_at} AND (ended_at, job_key, number) < ({ended_at}, {job}, {number})"
            );
        }
        sql += &format!(" ORDER BY ended_at DESC, job_key DESC, number DESC LIMIT {}", limit + 1);
        let runs = session.run(sql, params).await?.map(read)?;
        session.commit().await.map(|()| runs)
    }
}

impl Session<'_> {
    pub async fn record_runs(&mut self, records: Vec<&RunRecord>) -> Result<(), Error> {
        let rows = Vec::from_iter(records.into_iter().map(|record| RowToWrite {
            record,
            outcome: record.outcome().into(),
            output: record.output().map(ToString::to_string),
        }));
        self.insert_rows("scheduler_runs", &rows, &[&columns()], "").await.map(drop)
    }

    /// Looks these runs up in the history, and omits any that are not there.
    pub async fn find_runs(&mut self, runs: &[RunInfo]) -> Result<Vec<RunRecord>, Error> {
        let mut params = self.params();
        let wanted: &[Column<RunInfo>] = &[
            Column::Text("id", |run| Some(run.job_id())),
            Column::Int("high", |run| Some(run.id.job.cast_signed())),
            Column::Int("low", |run| Some(run.id.number.cast_signed())),
            Column::Int("asked", |run| Some(run.scheduled_at.timestamp_micros() - CLOCK_SLACK)),
        ];
        let sql = format!(
            "SELECT {} FROM {} CROSS JOIN scheduler_runs
             WHERE namespace = $1 AND job_id = r.id AND ended_at >= r.asked
               AND job_key = r.high AND number = r.low",
            selection(),
            params.table(runs, &[wanted])
        );
        self.run(sql, params).await?.map(read)
    }

    /// Deletes some of the runs that ended before `before`, and returns how many.
    pub async fn expire_runs(&mut self, before: Micros, limit: usize) -> Result<usize, Error> {
        Ok(self.expire("scheduler_runs", "ended_at", before, limit, "1").await?.0.len())
    }
}
