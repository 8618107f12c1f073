//! Finding and locking the rows of jobs.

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

/// The route of the jobs that only the nodes which hold them can run. Any other route is the name
/// of a handler, which is never blank.
pub(crate) const OWN_ROUTE: &str = "";

/// Begins the id of a step's job, and parts a job from its step in the name of a holding. No id
/// can contain it.
pub(crate) const SEPARATOR: char = '\x1f';

/// The name under which nodes hold the code of the job `j`.
pub(super) const REGISTERED_AS: &str = "COALESCE(j.holding, j.id)";

/// The step of the sequence `scheduler_fence`.
pub(crate) const FENCES_PER_CLAIM: usize = 1024;

/// A job's row as it was read.
pub(crate) struct JobRow {
    pub place: Place,
    pub id: SmolStr,
    pub key: u64,
    pub group: Option<SmolStr>,
    pub wake_at: Option<Micros>,
    pub finished_at: Option<Micros>,
    pub alert: Option<SmolStr>,
    pub is_set_aside: bool,
    row: Row,
}

/// Where a row lies, for as long as it is locked. It spares each write a look-up.
#[derive(Clone)]
pub(crate) struct Place(pub(super) SmolStr);

/// Which rows to lock.
pub(crate) enum Selection<'a> {
    /// Waits for any that are locked.
    Ids(&'a [SmolStr]),
    /// Leaves out any that are locked.
    FreeIds(&'a [SmolStr]),
    /// Only reads them.
    Unlocked(&'a [SmolStr]),
    /// The job with this key, if it has runs that a quiet claim didn't give it.
    Active(u64),
    /// The same one_of the quiet jobs, which takes a pass over all that are due.
    Quiet(u64),
    /// The next jobs by id, in a group or in [`EVERY_GROUP`].
    Page { group: &'a str, after: &'a str, limit: usize },
    /// Jobs that `node` has something to do for, trying the routes in order.
    Due { node: NodeId, routes: &'a [SmolStr], except: &'a [SmolStr], limit: usize },
}

/// What decisions about locked rows rest on. It is read after they are locked, so that no pause
/// can be lifted, and no lease given, between the two.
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
    /// The columns of the job `j` that [`read`](Self::read) takes.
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
            place: Place(row.text(0)?),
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

/// Whether the id of the job `j` comes after `after` and not before `first`, and is no step's: every
/// other begins with a printable character. Given several bounds, SQLite may start from the lowest.
pub(super) fn listed_from(first: &str, after: &str, params: &mut Params) -> String {
    let first = first.max(" ");
    let (test, bound) = if after < first { (">=", first) } else { (">", after) };
    format!("j.id {test} {}", params.text(bound))
}

/// The routes `r` of all of the namespace's jobs.
pub(super) const ALL_ROUTES: &str =
    "(SELECT name AS value FROM scheduler_handlers WHERE namespace = $1 UNION ALL SELECT '') r";

/// Whether the node `node` may run the job `j`, given that it serves the job's route. A removed
/// job needs no code, only its runs ending. The offset keeps PostgreSQL from reading all that the
/// node holds in order to test one job.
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
    /// Ids must be in order, and each given once, so that no two transactions deadlock.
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

    /// Of the pauses, it reads only those that could apply to `rows` or to `groups`.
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

    /// The first of [`FENCES_PER_CLAIM`] numbers, all higher than any drawn before.
    pub async fn draw_fences(&mut self) -> Result<u64, Error> {
        let sql = (self.dialect().draw_fences)();
        Ok(self.run_plain(sql).await?.only()?.int(0)?.cast_unsigned())
    }
}
