//! Finds and locks the rows of jobs.

use std::borrow::Cow;
use std::collections::HashSet;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::dialect::Dialect;
use super::pauses::EVERY_GROUP;
use super::row::Row;
use super::session::Session;
use super::statement::Params;
use crate::model::error::Error;
use crate::model::node::NodeId;

/// The route of a job that only the nodes which registered its code can run. Any other route is the
/// name of a handler, which is never blank.
pub(crate) const OWN_ROUTE: &str = "";

/// Starts the id of a step's job, and separates the job from the step in a registration's name. No
/// user's id can contain it.
pub(crate) const SEPARATOR: char = '\x1f';

/// The name under which nodes register the code of the job `j`.
pub(super) const REGISTERED_AS: &str = "COALESCE(j.holding, j.id)";

/// The increment of the sequence `scheduler_fence`.
pub(crate) const FENCES_PER_CLAIM: usize = 1024;

/// A job's row as it was read.
pub(crate) struct JobRow {
    pub place: RowId,
    pub id: SmolStr,
    pub key: u64,
    pub group: Option<SmolStr>,
    pub wake_at: Option<Micros>,
    pub finished_at: Option<Micros>,
    pub alert: Option<SmolStr>,
    pub is_set_aside: bool,
    row: Row,
}

/// A row's physical address, valid while the row is locked. It saves each write an index lookup.
#[derive(Clone)]
pub(crate) struct RowId(pub(super) SmolStr);

/// Which rows to lock.
pub(crate) enum Selection<'a> {
    /// Waits for rows that are already locked.
    Ids(&'a [SmolStr]),
    /// Skips rows that are already locked.
    FreeIds(&'a [SmolStr]),
    /// Reads the rows without locking them.
    Unlocked(&'a [SmolStr]),
    /// The job with this key, if it has an `active_key`. A quiet claim sets none.
    Active(u64),
    /// The job with this key among the quietly claimed ones. It scans all due jobs.
    Quiet(u64),
    /// The next jobs by id, in a group or in [`EVERY_GROUP`].
    Page { group: &'a str, after: &'a str, limit: usize },
    /// Due jobs that `node` can run, from each route in order.
    Due { node: NodeId, routes: &'a [SmolStr], except: &'a [SmolStr], limit: usize },
}

/// The time and the pauses that apply to locked rows. They are read after the rows are locked, so
/// that no pause can be lifted, and no lease granted, in between.
pub(crate) struct TransactionContext {
    pub now: Micros,
    paused: HashSet<SmolStr>,
}

impl TransactionContext {
    pub fn pauses(&self, group: Option<&SmolStr>) -> bool {
        self.paused.contains(EVERY_GROUP) || group.is_some_and(|group| self.paused.contains(group))
    }
}

impl JobRow {
    /// The columns of the job `j` that [`read`](Self::read) expects.
    pub(super) fn columns(dialect: &Dialect) -> String {
        let (row_id, _) = dialect.row_id;
        format!(
            "CAST(j.{row_id} AS text), j.id, j.job_key, j.group_name, {WAKE_AT}, j.alert, j.definition, j.progress,
             j.finished_at"
        )
    }

    pub(super) const WIDTH: usize = 9;

    pub(super) fn read(row: Row) -> Result<Self, Error> {
        Ok(Self {
            place: RowId(row.text(0)?),
            id: row.text(1)?,
            key: row.int(2)?.cast_unsigned(),
            group: row.maybe_text(3)?,
            wake_at: row.maybe_int(4)?,
            finished_at: row.maybe_int(8)?,
            alert: row.maybe_text(5)?,
            is_set_aside: row.lossy(5)?.as_deref() == Some("unreadable"),
            row,
        })
    }

    /// Empty if it isn't UTF-8.
    pub fn definition(&self) -> &str {
        self.json(6)
    }

    pub fn progress(&self) -> &str {
        self.json(7)
    }

    fn json(&self, column: usize) -> &str {
        if let Ok(Some(Cow::Borrowed(text))) = self.row.lossy(column) { text } else { "" }
    }
}

/// When a node next has something to do for the job `j`.
pub(super) const WAKE_AT: &str = "COALESCE(j.quiet_until, j.wake_at)";

/// Tests that the id of `j` is after `after`, is not before `first`, and is not a step's. It emits
/// only the highest of these bounds, because SQLite may otherwise start its scan at the lowest.
pub(super) fn listed_from(first: &str, after: &str, params: &mut Params) -> String {
    let first = first.max(" ");
    let (test, bound) = if after < first { (">=", first) } else { (">", after) };
    format!("j.id {test} {}", params.text(bound))
}

/// A table `r` of all the routes in the namespace.
pub(super) const ALL_ROUTES: &str =
    "(SELECT name AS value FROM scheduler_handlers WHERE namespace = $1 UNION ALL SELECT '') r";

/// Tests that `node`, which serves the route of `j`, has the job's code. A removed job needs none,
/// as all that is left is to end its runs. The offset keeps PostgreSQL from reading all of the
/// node's registrations to test one job.
pub(super) fn may_run(node: &str) -> String {
    format!(
        "(j.route <> '' OR j.phase = 'removed' OR EXISTS (
            SELECT 1 FROM scheduler_holdings h
            WHERE h.node_id = {node} AND h.job_id = {REGISTERED_AS}
              AND (j.is_exact = 0 OR h.declaration = j.declaration)
            LIMIT 1 OFFSET 0))"
    )
}

impl Session<'_> {
    /// Ids must be sorted and unique, so that no two transactions deadlock.
    pub async fn lock_jobs(&mut self, selection: Selection<'_>) -> Result<Vec<JobRow>, Error> {
        let (dialect, mut params) = (self.dialect(), self.params());
        let columns = JobRow::columns(dialect);
        let [wait, skip] = ["FOR UPDATE", "FOR UPDATE SKIP LOCKED"].map(dialect.row_lock);
        // One search for each row of `r`, in order, leaves the planner no choice.
        let for_each = |r: &str, search: &str, lock: &str| {
            let jobs = format!("FROM scheduler_jobs j WHERE j.namespace = $1 AND {search}");
            (dialect.search_each)(&columns, r, &jobs, lock)
        };
        let now = self.now_sql();
        let sql = match selection {
            Selection::Ids(ids) => for_each(&params.texts(ids), "j.id = r.value", wait),
            Selection::FreeIds(ids) => for_each(&params.texts(ids), "j.id = r.value", skip),
            Selection::Unlocked(ids) => for_each(&params.texts(ids), "j.id = r.value", ""),
            // The namespace is tested in a way that keeps the primary key out of the plan.
            Selection::Active(key) => format!(
                "SELECT {columns} FROM scheduler_jobs j
                 WHERE j.active_key = {} AND j.namespace || '' = $1 {wait}",
                params.int(key.cast_signed())
            ),
            Selection::Quiet(key) => {
                let key = params.int(key.cast_signed());
                let search = format!(
                    "j.route = r.value AND j.wake_at IS NOT NULL AND j.wake_at <= {now} AND j.job_key = {key}
                     ORDER BY j.wake_at"
                );
                for_each(ALL_ROUTES, &search, wait)
            }
            Selection::Page { group, after, limit } => {
                let in_group = match group {
                    EVERY_GROUP => String::new(),
                    group => format!("AND j.group_name = {}", params.text(group)),
                };
                format!(
                    "SELECT {columns} FROM scheduler_jobs j
                     WHERE j.namespace = $1 {in_group} AND {}
                     ORDER BY j.id LIMIT {limit} {wait}",
                    listed_from("", after, &mut params)
                )
            }
            Selection::Due { node, routes, except, limit } => {
                let except = match except {
                    [] => String::new(),
                    ids => format!("AND NOT (j.id {})", params.one_of(ids)),
                };
                let search = format!(
                    "j.route = r.value AND j.wake_at <= {now} AND {WAKE_AT} <= {now} AND {} {except}
                     ORDER BY j.wake_at LIMIT {limit}",
                    may_run(&params.int(node.0))
                );
                format!("{} LIMIT {limit}", for_each(&params.texts(routes), &search, skip))
            }
        };
        self.run(sql, params).await?.0.into_iter().map(JobRow::read).collect()
    }

    /// Which of these jobs have a row, locked or not.
    pub async fn existing_jobs(&mut self, ids: &[SmolStr]) -> Result<HashSet<SmolStr>, Error> {
        let mut params = self.params();
        let one_of = params.one_of(ids);
        let sql = format!("SELECT id FROM scheduler_jobs WHERE namespace = $1 AND id {one_of}");
        self.run(sql, params).await?.map(|row| row.text(0))
    }

    /// Reads the time, and the pauses that could apply to `rows` or to `groups`.
    pub async fn context(
        &mut self,
        rows: &[JobRow],
        mut groups: HashSet<SmolStr>,
    ) -> Result<TransactionContext, Error> {
        groups.extend(rows.iter().filter_map(|row| row.group.clone()));
        groups.insert(EVERY_GROUP.into());
        let mut params = self.params();
        let sql = format!(
            "SELECT {}, {} FROM scheduler_pauses
             WHERE namespace = $1 AND lifted_at IS NULL AND group_name {}",
            self.now_sql(),
            (self.dialect().json_array)("group_name"),
            params.one_of(&Vec::from_iter(groups))
        );
        let row = self.run(sql, params).await?.only()?;
        Ok(TransactionContext { now: row.int(0)?, paused: row.json(1)? })
    }

    /// Reserves [`FENCES_PER_CLAIM`] numbers above all earlier ones, and returns the first.
    pub async fn draw_fences(&mut self) -> Result<u64, Error> {
        let sql = (self.dialect().draw_fences)();
        Ok(self.run_plain(sql).await?.only()?.int(0)?.cast_unsigned())
    }
}
