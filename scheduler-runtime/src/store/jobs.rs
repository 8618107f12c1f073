//! Locking and writing the rows of jobs.
//!
//! A job's truth is its two JSON columns. The others are worked out from those at each write, so
//! that indexes can find it.
//!
//! A claim that leaves nothing to do before its lease ends is *quiet*: it puts that time in
//! `quiet_until` and leaves the indexed columns alone, which makes it several times cheaper. Most
//! runs end within moments, and any other is soon renewed, so few such rows lie in the way.

use std::borrow::Cow;
use std::collections::HashSet;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::nodes::NodeId;
use super::pauses::EVERY_GROUP;
use super::row::Row;
use super::session::Session;
use super::statement::{Column, Dialect, assignments, names};
use crate::error::Error;

/// The route of the jobs that only the nodes which hold them can run. Any other route is the name
/// of a handler, which is never blank.
pub(crate) const OWN_ROUTE: &str = "";

/// The step of the sequence `scheduler_fence`.
pub(crate) const FENCES_PER_CLAIM: usize = 1024;

/// A job's row as it was read.
pub(crate) struct JobRow {
    pub place: Place,
    pub id: SmolStr,
    pub key: u64,
    pub group: Option<SmolStr>,
    pub wake_at: Option<Micros>,
    pub is_set_aside: bool,
    row: Row,
}

/// Where a row lies, for as long as it is locked. It spares each write a look-up.
#[derive(Clone)]
pub(crate) struct Place(SmolStr);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Scheduled,
    Waiting,
    Running,
    OnRequest,
    Finished,
    /// It is kept until its runs have ended.
    Removed,
}

/// The columns that change as a job runs.
pub(crate) struct Status {
    pub phase: Phase,
    pub is_paused: bool,
    pub is_cancelling: bool,
    /// When a node next has something to do for it.
    pub wake_at: Option<Micros>,
    /// When its retention began.
    pub finished_at: Option<Micros>,
    pub progress: String,
}

/// The columns that change only when a job is defined.
pub(crate) struct Described {
    pub route: SmolStr,
    pub handler: Option<SmolStr>,
    pub group: Option<SmolStr>,
    pub declaration: Option<i64>,
    /// Only a node with the very same declaration can run it.
    pub is_exact: bool,
    pub definition: String,
}

pub(crate) enum Write {
    Insert {
        id: SmolStr,
        key: u64,
        described: Described,
        status: Status,
    },
    Update {
        place: Place,
        key: u64,
        described: Option<Described>,
        status: Status,
    },
    /// For a row that was due, and has only had runs leased.
    Quiet {
        place: Place,
        status: Status,
    },
    Delete(Place),
    SetAside(Place),
}

/// Which rows to lock.
pub(crate) enum Selection<'a> {
    /// Waits for any that are locked.
    Ids(&'a [SmolStr]),
    /// Leaves out any that are locked.
    FreeIds(&'a [SmolStr]),
    /// The job that has a run going or waiting under this key, unless only a quiet claim gave it one.
    Active(u64),
    /// The same among the quiet jobs, which takes a pass over all that are due.
    Quiet(u64),
    /// The next jobs by id, in a group or in [`EVERY_GROUP`].
    Page { group: &'a str, after: &'a str, limit: usize },
    /// Jobs that `node` has something to do for, trying the routes in order.
    Due { node: NodeId, routes: &'a [SmolStr], limit: usize },
}

/// What decisions about locked rows rest on. It is read after they are locked, so that no pause
/// can be lifted, and no lease given, between the two.
pub(crate) struct Bearings {
    pub now: Micros,
    paused: HashSet<SmolStr>,
}

/// A row to write, as its columns are read off it.
struct Written {
    id: SmolStr,
    folded_id: Option<String>,
    key: u64,
    described: Option<Described>,
    status: Status,
}

const STATUS: &[Column<Written>] = &[
    Column::Text("phase", |row| Some(row.status.phase.word())),
    Column::Int("is_paused", |row| Some(row.status.is_paused.into())),
    Column::Text("alert", |row| row.status.is_cancelling.then_some("cancelling")),
    Column::Int("wake_at", |row| row.status.wake_at),
    Column::Int("active_key", |row| row.status.phase.has_runs().then_some(row.key.cast_signed())),
    Column::Int("finished_at", |row| row.status.finished_at),
    Column::Text("progress", |row| Some(&row.status.progress)),
];

const QUIET: &[Column<Written>] = &[
    Column::Int("quiet_until", |row| row.status.wake_at),
    Column::Text("progress", |row| Some(&row.status.progress)),
];

const DESCRIBED: &[Column<Written>] = &[
    Column::Text("route", |row| Some(&row.described.as_ref()?.route)),
    Column::Text("handler", |row| row.described.as_ref()?.handler.as_deref()),
    Column::Text("group_name", |row| row.described.as_ref()?.group.as_deref()),
    Column::Int("declaration", |row| row.described.as_ref()?.declaration),
    Column::Int("is_exact", |row| Some(row.described.as_ref()?.is_exact.into())),
    Column::Text("definition", |row| Some(&row.described.as_ref()?.definition)),
];

const IDENTITY: &[Column<Written>] = &[
    Column::Text("id", |row| Some(&row.id)),
    Column::Text("folded_id", |row| row.folded_id.as_deref()),
    Column::Int("job_key", |row| Some(row.key.cast_signed())),
];

/// In an update, `id` holds the place.
const PLACE: &[Column<Written>] = &[Column::Text("place", |row| Some(&row.id))];

impl Phase {
    fn has_runs(self) -> bool {
        matches!(self, Self::Waiting | Self::Running | Self::Removed)
    }

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::OnRequest => "on_request",
            Self::Finished => "finished",
            Self::Removed => "removed",
        }
    }
}

impl Bearings {
    pub fn pauses(&self, group: Option<&SmolStr>) -> bool {
        self.paused.contains(EVERY_GROUP) || group.is_some_and(|group| self.paused.contains(group))
    }
}

impl JobRow {
    /// The columns of the job `j` that [`read`](Self::read) takes.
    pub(super) fn columns(dialect: Dialect) -> String {
        let place = dialect.choose("j.ctid", "j.rowid");
        format!(
            "CAST({place} AS text), j.id, j.job_key, j.group_name, {WAKE_AT}, j.alert, j.definition, j.progress"
        )
    }

    pub(super) const WIDTH: usize = 8;

    pub(super) fn read(row: Row) -> Result<Self, Error> {
        Ok(Self {
            place: Place(row.text(0)?),
            id: row.text(1)?,
            key: row.int(2)?.cast_unsigned(),
            group: row.maybe_text(3)?,
            wake_at: row.maybe_int(4)?,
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

/// The routes `r` of all of the namespace's jobs.
pub(super) const ALL_ROUTES: &str =
    "(SELECT name AS value FROM scheduler_handlers WHERE namespace = $1 UNION ALL SELECT '') r";

/// Whether the node `node` may run the job `j`, given that it serves the job's route. The offset
/// keeps PostgreSQL from reading all that the node holds in order to test one job.
pub(super) fn may_run(node: &str) -> String {
    format!(
        "(j.route <> '' OR EXISTS (
            SELECT 1 FROM scheduler_holdings h
            WHERE h.node_id = {node} AND h.job_id = j.id
              AND (j.is_exact = 0 OR h.declaration = j.declaration)
            LIMIT 1 OFFSET 0))"
    )
}

impl Session<'_> {
    /// Ids must be in order, and each given once, so that no two transactions deadlock.
    pub async fn lock_jobs(&mut self, selection: Selection<'_>) -> Result<Vec<JobRow>, Error> {
        let (dialect, mut params) = (self.dialect(), self.params());
        let columns = JobRow::columns(dialect);
        let (wait, skip) = dialect.choose(("FOR UPDATE", "FOR UPDATE SKIP LOCKED"), ("", ""));
        // Searches the jobs once for each row of `r`, in order, which leaves the planner no choice.
        let for_each = |r: &str, search: &str, lock: &str| {
            match dialect {
            Dialect::Postgres => format!(
                "SELECT found.* FROM {r}, LATERAL (
                    SELECT {columns} FROM scheduler_jobs j WHERE j.namespace = $1 AND {search} {lock}
                 ) found"
            ),
            Dialect::Sqlite => format!(
                "SELECT {columns} FROM {r} CROSS JOIN scheduler_jobs j WHERE j.rowid IN (
                    SELECT j.rowid FROM scheduler_jobs j WHERE j.namespace = $1 AND {search})"
            ),
        }
        };
        let now = self.now_sql();
        let sql = match selection {
            Selection::Ids(ids) => for_each(&params.texts(ids), "j.id = r.value", wait),
            Selection::FreeIds(ids) => for_each(&params.texts(ids), "j.id = r.value", skip),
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
                     WHERE j.namespace = $1 {in_group} AND j.id > {} ORDER BY j.id LIMIT {limit} {wait}",
                    params.text(after)
                )
            }
            Selection::Due { node, routes, limit } => {
                let search = format!(
                    "j.route = r.value AND j.wake_at <= {now} AND {WAKE_AT} <= {now} AND {}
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
        let among = params.among(ids);
        let sql = format!("SELECT id FROM scheduler_jobs WHERE namespace = $1 AND id {among}");
        self.run(sql, params).await?.map(|row| row.text(0))
    }

    /// Of the pauses, it reads only those that could apply to `rows` or to `groups`.
    pub async fn bearings(
        &mut self,
        rows: &[JobRow],
        mut groups: HashSet<SmolStr>,
    ) -> Result<Bearings, Error> {
        groups.extend(rows.iter().filter_map(|row| row.group.clone()));
        groups.insert(EVERY_GROUP.into());
        let mut params = self.params();
        let sql = format!(
            "SELECT {}, {} FROM scheduler_pauses
             WHERE namespace = $1 AND lifted_at IS NULL AND group_name {}",
            self.now_sql(),
            self.dialect().gathered("group_name"),
            params.among(&Vec::from_iter(groups))
        );
        let row = self.run(sql, params).await?.only()?;
        Ok(Bearings { now: row.int(0)?, paused: row.json(1)? })
    }

    /// The first of [`FENCES_PER_CLAIM`] numbers, all higher than any drawn before.
    pub async fn draw_fences(&mut self) -> Result<u64, Error> {
        let sql = match self.dialect() {
            Dialect::Postgres => "SELECT nextval('scheduler_fence')".to_owned(),
            Dialect::Sqlite => format!(
                "UPDATE scheduler_fence SET next = next + {FENCES_PER_CLAIM}
                 RETURNING next - {FENCES_PER_CLAIM}"
            ),
        };
        Ok(self.run_plain(sql).await?.only()?.int(0)?.cast_unsigned())
    }

    /// Returns whether every insert went in. One doesn't if another transaction has just made
    /// that row.
    pub async fn write_jobs(&mut self, writes: Vec<Write>) -> Result<bool, Error> {
        let [mut inserted, mut redefined, mut advanced, mut claimed] = [const { Vec::new() }; 4];
        let [mut deleted, mut set_aside] = [const { Vec::new() }; 2];
        for write in writes {
            match write {
                Write::Insert { id, key, described, status } => {
                    // Both databases fold the case of ASCII alone.
                    let folded_id = (!id.is_ascii()).then(|| id.to_lowercase());
                    inserted.push(Written {
                        id,
                        folded_id,
                        key,
                        described: Some(described),
                        status,
                    });
                }
                Write::Update { place: Place(id), key, described, status } => {
                    let list = if described.is_some() { &mut redefined } else { &mut advanced };
                    list.push(Written { id, folded_id: None, key, described, status });
                }
                Write::Quiet { place: Place(id), status } => {
                    claimed.push(Written { id, folded_id: None, key: 0, described: None, status });
                }
                Write::Delete(place) => deleted.push(place),
                Write::SetAside(place) => set_aside.push(place),
            }
        }
        self.update(&claimed, &[QUIET], "phase = 'running'").await?;
        self.update(&advanced, &[STATUS], "quiet_until = NULL").await?;
        self.update(&redefined, &[STATUS, DESCRIBED], "quiet_until = NULL").await?;
        self.act_on(&deleted, "DELETE FROM scheduler_jobs").await?;
        self.act_on(
            &set_aside,
            "UPDATE scheduler_jobs
             SET phase = 'unreadable', alert = 'unreadable', wake_at = NULL, quiet_until = NULL,
                 finished_at = NULL",
        )
        .await?;
        self.insert(&inserted).await
    }

    async fn insert(&mut self, rows: &[Written]) -> Result<bool, Error> {
        if rows.is_empty() {
            return Ok(true);
        }
        let (mut params, columns) = (self.params(), &[IDENTITY, DESCRIBED, STATUS]);
        let sql = format!(
            "INSERT INTO scheduler_jobs (namespace, {0}) SELECT $1, {0} FROM {1} WHERE true
             ON CONFLICT DO NOTHING RETURNING 1",
            names(columns),
            params.table(rows, columns)
        );
        Ok(self.run(sql, params).await?.0.len() == rows.len())
    }

    async fn update(
        &mut self,
        rows: &[Written],
        set: &[&[Column<Written>]],
        and_set: &str,
    ) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut params = self.params();
        let (place, cast) = self.place_and_type();
        let sql = format!(
            "UPDATE scheduler_jobs AS j SET {}, {and_set} FROM {}
             WHERE j.{place} = CAST(r.place AS {cast}) AND j.namespace || '' = $1",
            assignments(set),
            params.table(rows, &[&[PLACE], set].concat())
        );
        self.run(sql, params).await.map(drop)
    }

    async fn act_on(&mut self, places: &[Place], action: &str) -> Result<(), Error> {
        if places.is_empty() {
            return Ok(());
        }
        let mut params = self.params();
        let (place, cast) = self.place_and_type();
        let sql = format!(
            "{action} WHERE {place} IN (SELECT CAST(place AS {cast}) FROM {}) AND namespace || '' = $1",
            params.table(places, &[&[Column::Text("place", |place| Some(&place.0))]])
        );
        self.run(sql, params).await.map(drop)
    }

    fn place_and_type(&self) -> (&'static str, &'static str) {
        self.dialect().choose(("ctid", "tid"), ("rowid", "INTEGER"))
    }

    /// Deletes some of the jobs that finished before `before`, and returns how many.
    pub async fn expire_jobs(&mut self, before: Micros, limit: usize) -> Result<usize, Error> {
        self.expire("scheduler_jobs", "finished_at", before, limit).await
    }

    pub(super) async fn expire(
        &mut self,
        table: &str,
        column: &str,
        before: Micros,
        limit: usize,
    ) -> Result<usize, Error> {
        let mut params = self.params();
        let (place, _) = self.place_and_type();
        let sql = format!(
            "DELETE FROM {table} WHERE {place} IN (
                SELECT {place} FROM {table} WHERE namespace = $1 AND {column} < {}
                ORDER BY {column} LIMIT {limit} {})
             RETURNING 1",
            params.int(before),
            self.dialect().choose("FOR UPDATE SKIP LOCKED", "")
        );
        Ok(self.run(sql, params).await?.0.len())
    }
}
