//! Reads and writes the history of runs.

use std::collections::HashSet;
use std::sync::Arc;

use scheduler_core::internal::{Micros, to_duration, to_instant, to_micros};

use super::dialect::Move;
use super::outcome::StoredOutcome;
use super::queue::KEY;
use super::row::{Row, Rows};
use super::session::{Pending, Session};
use super::statement::{Column, names, names_in};
use crate::model::error::Error;
use crate::model::history::RunRecord;
use crate::model::node::NodeId;
use crate::model::outcome::Failure;
use crate::model::run::{FinishedRun, Parent, Relation, RunId, RunInfo};

/// How a run that has ended leaves the queue.
pub(crate) struct RunExit {
    pub record: RunRecord,
    /// It has a row there. If its record has a lease, the row must have that lease's fence.
    pub has_row: bool,
    /// Tells the ends of a run that was retried apart. It is 0 for the first.
    pub retry: u64,
    pub recording: Recording,
}

/// When a run goes into the history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recording {
    /// If its node keeps history, or someone has said that they wait for it.
    IfWanted,
    Always,
    /// Always, and the other processes are told, as a caller there may be waiting.
    Announced,
}

/// A record, with the strings that its columns borrow.
struct RowToWrite<'a> {
    record: &'a RunRecord,
    exit: &'a RunExit,
    is_recorded: bool,
    outcome: StoredOutcome,
    output: Option<String>,
}

/// In the order that [`read`] expects.
fn columns<'a>() -> [Column<RowToWrite<'a>>; 21] {
    [
        Column::Text("job_id", |row| Some(row.record.run.info.job_id())),
        Column::Key("job_key", |row| Some(row.record.run.info.id.job.cast_signed())),
        Column::Key("number", |row| Some(row.record.run.info.id.number.cast_signed())),
        Column::Text("trigger_id", |row| row.record.run.info.trigger_id()),
        Column::Int("scheduled_at", |row| {
            Some(row.record.run.info.scheduled_at.timestamp_micros())
        }),
        Column::Int("started_at", |row| Some(row.record.run.started_at?.timestamp_micros())),
        Column::Int("ended_at", |row| Some(row.record.ended_at)),
        Column::Int("lateness", |row| Some(to_micros(row.record.run.lateness))),
        Column::Int("attempts", |row| Some(row.record.run.attempts.into())),
        Column::Text("outcome", |row| Some(&row.outcome.kind)),
        Column::Content("detail", |row| row.outcome.detail.as_deref()),
        Column::Content("output", |row| row.output.as_deref()),
        Column::Int("node_id", |row| row.record.node_id().map(u64::cast_signed)),
        Column::Text("node", |row| row.record.node()),
        Column::Int("fence", |row| row.record.fence().map(u64::cast_signed)),
        Column::Content("earlier_error", |row| {
            Some(row.record.run.earlier_error.as_ref()?.message())
        }),
        Column::Int("parent_key", |row| Some(row.record.info().nested_in()?.0.job.cast_signed())),
        Column::Int("parent_number", |row| {
            Some(row.record.info().nested_in()?.0.number.cast_signed())
        }),
        Column::Text("step", |row| Some(row.record.info().nested_in()?.1)),
        Column::Text("handler", |row| row.record.handler()),
        Column::Text("group_name", |row| row.record.group()),
    ]
}

/// How many columns [`selection`] has.
pub(super) const WIDTH: usize = 22;

/// The columns of the history `h` that [`read`] expects.
pub(super) fn selection() -> String {
    format!(
        "{}, (SELECT w.is_open FROM scheduler_workflows w WHERE w.job_key = h.job_key AND w.number = h.number)",
        names_in("h", &[&columns()])
    )
}

pub(super) fn read(row: &Row) -> Result<RunRecord, Error> {
    let (started_at, ended_at) = (row.maybe_int(5)?, row.int(6)?);
    let info = RunInfo {
        id: row.run_id(1)?,
        job_id: row.text(0)?,
        trigger_id: row.maybe_text(3)?,
        scheduled_at: to_instant(row.int(4)?),
        parent: match row.maybe_text(18)? {
            Some(step) => Some(Parent::new(row.run_id(16)?, step, Relation::Nested)),
            None => None,
        },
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
        is_workflow: row.maybe_int(WIDTH - 1)?.is_some(),
    };
    let lease = row.maybe_int(12)?.zip(row.maybe_text(13)?).zip(row.maybe_int(14)?);
    let lease = lease.map(|((id, name), fence)| (NodeId(id), name, fence.cast_unsigned()));
    let (handler, group) = (row.maybe_text(19)?, row.maybe_text(20)?);
    Ok(RunRecord { handler, group, ..RunRecord::new(run, ended_at, lease) })
}

impl Session<'_> {
    /// Moves runs from the queue to the history, each only if it still has its fence. Gives the
    /// fences of those that it has moved.
    pub fn end_runs<'a>(
        &mut self,
        exits: impl Iterator<Item = &'a RunExit>,
    ) -> Pending<HashSet<u64>> {
        let rows = exits.map(|exit @ RunExit { record, .. }| RowToWrite {
            record,
            exit,
            is_recorded: self.store.keeps_history || exit.recording != Recording::IfWanted,
            outcome: record.outcome().into(),
            output: record.output().map(ToString::to_string),
        });
        let (queued, mut others): (Vec<_>, Vec<_>) = rows.partition(|row| row.exit.has_row);
        others.retain(|row| row.is_recorded);
        let (all, retry) = (
            columns(),
            [Column::Int("retry", |row: &RowToWrite<'_>| Some(row.exit.retry.cast_signed()))],
        );
        _ = self.insert_rows("scheduler_runs", &others, &[&all, &retry], "", Ok);

        let read = |rows: Rows| {
            Ok(rows
                .0
                .iter()
                .filter_map(|row| Some(row.maybe_int(0).ok()??.cast_unsigned()))
                .collect())
        };
        let mut moved = Pending::empty(read);
        if queued.is_empty() {
            return moved;
        }
        let terms =
            [Column::Int("is_recorded", |row: &RowToWrite<'_>| Some(row.is_recorded.into()))];
        // What the queue's row has already isn't sent again.
        let copied = "namespace, job_id, trigger_id, scheduled_at, handler, group_name, definition, data, \
                      parent_key, parent_number, step";
        let sent = Vec::from_iter(
            all.into_iter().filter(|own| !copied.split(", ").any(|name| name == own.name())),
        );
        let mut params = self.params();
        let statements = (self.dialect().move_runs)(&Move {
            r: &params.table(&queued, &[&sent, &retry, &terms]),
            condition: &format!(
                "{} AND COALESCE(q.fence = r.fence, r.fence IS NULL)",
                self.is_that_queued_run()
            ),
            columns: (
                &format!("{copied}, {}", names(&[&sent, &retry])),
                &format!("q.{}, {}", copied.replace(", ", ", q."), names_in("r", &[&sent, &retry])),
            ),
            is_recorded: "r.is_recorded = 1 OR q.is_watched = 1",
        });
        for (sql, params) in statements.iter().zip(std::iter::repeat_n(params, statements.len())) {
            moved = self.ask(sql.clone(), params, read);
        }
        moved
    }

    /// Looks these runs up in the history, oldest end first. One that was retried may be there several times.
    pub fn find_runs(&mut self, runs: &[RunId]) -> Pending<Vec<RunRecord>> {
        let mut params = self.params();
        let sql = format!(
            "SELECT {} FROM {} CROSS JOIN scheduler_runs h
             WHERE {} AND h.namespace || '' = $1 ORDER BY h.ended_at + 0, h.retry",
            selection(),
            params.table(runs, &[KEY]),
            self.is_that_run("h")
        );
        self.ask(sql, params, |rows| rows.map(read))
    }

    /// Deletes some of the runs that ended before `before`, and returns how many.
    pub async fn expire_runs(&mut self, before: Micros, limit: usize) -> Result<usize, Error> {
        Ok(self.expire("scheduler_runs", "ended_at", before, limit, "1").await?.0.len())
    }
}
