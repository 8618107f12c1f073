//! Writes the rows of jobs.
//!
//! The two JSON columns are a job's source of truth. The others are derived from them at each
//! write, for the indexes.
//!
//! A claim is *quiet* if the job needs nothing more until its runs end. It then only sets
//! `quiet_until`, and changes no indexed column, which is several times cheaper. Such rows still look
//! due in the index, but there are few: most runs end quickly, and maintenance tidies the rest.

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::locking::{ALL_ROUTES, NEVER, RowId};
use super::row::Rows;
use super::session::{Pending, Session};
use super::statement::{Column, assignments, names};
use crate::model::error::Error;
use crate::model::info::JobState;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// A state that follows from the job's row alone.
    Active(JobState),
    /// The row stays until its runs have ended, or while its source needs it.
    Removed,
}

/// Something that needs a node's or a person's attention.
#[derive(Clone, Copy)]
pub(crate) enum Alert {
    /// A plan has yet to be marked as handled.
    Unmarked,
    /// It is failing.
    Failing,
}

/// The columns that change as a job runs.
pub(crate) struct Status {
    pub phase: Phase,
    pub is_paused: bool,
    pub alert: Option<Alert>,
    /// Set even when a more urgent alert takes the place of `Failing`.
    pub is_failing: bool,
    /// When a node next has to process the job.
    pub wake_at: Option<Micros>,
    /// Its runs wait in a lane, so its `wake_at` is only for its slots.
    pub has_lane: bool,
    /// When its retention began.
    pub finished_at: Option<Micros>,
    /// From when it is overdue, and whether it has been alerted for.
    pub success_due: Option<(Micros, bool)>,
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
    /// The version of the object that it follows, and the hash of its source's settings.
    pub followed: Option<(i64, i64)>,
    pub definition: String,
}

/// `Quiet` is for a row that was due, and whose only change is that runs were leased.
pub(crate) enum Write {
    Insert { id: SmolStr, key: u64, described: Described, status: Status },
    Update { place: RowId, described: Option<Described>, status: Status },
    Quiet { place: RowId, status: Status },
    Delete(RowId),
    SetAside(RowId),
}

/// The values of a row to write.
struct RowToWrite {
    id: SmolStr,
    folded_id: Option<String>,
    key: u64,
    described: Option<Described>,
    status: Status,
}

const STATUS: &[Column<RowToWrite>] = &[
    Column::Text("phase", |row| Some(row.status.phase.word())),
    Column::Int("is_paused", |row| Some(row.status.is_paused.into())),
    Column::Text("alert", |row| row.status.alert.map(Alert::word)),
    Column::Int("is_failing", |row| row.status.is_failing.then_some(1)),
    Column::Int("wake_at", |row| row.status.wake_at),
    Column::Int("lane_at", |row| row.status.wake_at.filter(|_| row.status.has_lane)),
    Column::Int("finished_at", |row| row.status.finished_at),
    Column::Int("success_due_at", |row| Some(row.status.success_due?.0)),
    Column::Int("has_alerted", |row| Some(row.status.success_due?.1.into())),
    Column::Content("progress", |row| Some(&row.status.progress)),
];

const QUIET: &[Column<RowToWrite>] = &[
    Column::Int("quiet_until", |_| Some(NEVER)),
    Column::Content("progress", |row| Some(&row.status.progress)),
];

const DESCRIBED: &[Column<RowToWrite>] = &[
    Column::Text("route", |row| Some(&row.described.as_ref()?.route)),
    Column::Text("handler", |row| row.described.as_ref()?.handler.as_deref()),
    Column::Text("group_name", |row| row.described.as_ref()?.group.as_deref()),
    Column::Int("declaration", |row| row.described.as_ref()?.declaration),
    Column::Int("is_exact", |row| Some(row.described.as_ref()?.is_exact.into())),
    Column::Int("object_version", |row| Some(row.described.as_ref()?.followed?.0)),
    Column::Int("recipe", |row| Some(row.described.as_ref()?.followed?.1)),
    Column::Content("definition", |row| Some(&row.described.as_ref()?.definition)),
];

const IDENTITY: &[Column<RowToWrite>] = &[
    Column::Text("id", |row| Some(&row.id)),
    Column::Text("folded_id", |row| row.folded_id.as_deref()),
    Column::Int("job_key", |row| Some(row.key.cast_signed())),
];

/// In an update, `id` holds the row's address.
const ROW_ID: &[Column<RowToWrite>] = &[Column::Text("place", |row| Some(&row.id))];

impl Phase {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Active(JobState::Waiting) => "waiting",
            Self::Active(JobState::Running) => "running",
            Self::Active(JobState::OnRequest) => "on_request",
            Self::Active(JobState::Finished) => "finished",
            Self::Active(_) => "scheduled",
            Self::Removed => "removed",
        }
    }
}

impl Alert {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unmarked => "unmarked",
            Self::Failing => "failing",
        }
    }
}

impl Session<'_> {
    /// Gives how many rows were inserted. One that another transaction has just made is left out.
    pub fn write_jobs(&mut self, writes: Vec<Write>) -> Pending<usize> {
        let [mut inserted, mut redefined, mut advanced, mut claimed] = [const { Vec::new() }; 4];
        let [mut deleted, mut set_aside] = [const { Vec::new() }; 2];
        let row =
            |id, key, described, status| RowToWrite { id, folded_id: None, key, described, status };
        for write in writes {
            match write {
                Write::Insert { id, key, described, status } => {
                    // SQL's `lower` folds only ASCII here.
                    let folded_id = (!id.is_ascii()).then(|| id.to_lowercase());
                    inserted
                        .push(RowToWrite { folded_id, ..row(id, key, Some(described), status) });
                }
                Write::Update { place, described, status } => {
                    let list = if described.is_some() { &mut redefined } else { &mut advanced };
                    list.push(row(place.0, 0, described, status));
                }
                Write::Quiet { place, status } => claimed.push(row(place.0, 0, None, status)),
                Write::Delete(place) => deleted.push(place),
                Write::SetAside(place) => set_aside.push(place),
            }
        }
        let awake = "quiet_until = NULL, parked_wake_at = NULL";
        self.update(&claimed, &[QUIET], "phase = 'running'");
        self.update(&advanced, &[STATUS], awake);
        self.update(&redefined, &[STATUS, DESCRIBED], awake);
        self.apply_to_rows(&deleted, "DELETE FROM scheduler_jobs");
        self.apply_to_rows(
            &set_aside,
            &format!(
                "UPDATE scheduler_jobs
                 SET phase = 'unreadable', alert = 'unreadable', wake_at = NULL, lane_at = NULL,
                     finished_at = NULL, success_due_at = NULL, {awake}"
            ),
        );
        let (columns, suffix) =
            (&[IDENTITY, DESCRIBED, STATUS], "ON CONFLICT DO NOTHING RETURNING 1");
        self.insert_rows("scheduler_jobs", &inserted, columns, suffix, |rows| Ok(rows.0.len()))
    }

    /// Inserts `rows` in the store's namespace. SQLite needs a `WHERE` before an `ON CONFLICT`.
    pub(super) fn insert_rows<T, R>(
        &mut self,
        table: &str,
        rows: &[T],
        columns: &[&[Column<T>]],
        suffix: &str,
        read: fn(Rows) -> Result<R, Error>,
    ) -> Pending<R> {
        if rows.is_empty() {
            return Pending::empty(read);
        }
        let (mut params, names) = (self.params(), names(columns));
        let r = params.table(rows, columns);
        let sql = format!(
            "INSERT INTO {table} (namespace, {names}) SELECT $1, {names} FROM {r} WHERE true {suffix}"
        );
        self.ask(sql, params, read)
    }

    fn update(&mut self, rows: &[RowToWrite], set: &[&[Column<RowToWrite>]], and_set: &str) {
        if rows.is_empty() {
            return;
        }
        let mut params = self.params();
        let (place, cast) = self.dialect().row_id;
        let sql = format!(
            "UPDATE scheduler_jobs AS j SET {}, {and_set} FROM {}
             WHERE j.{place} = CAST(r.place AS {cast}) AND j.namespace || '' = $1",
            assignments(set),
            params.table(rows, &[&[ROW_ID], set].concat())
        );
        self.queue(sql, params);
    }

    fn apply_to_rows(&mut self, places: &[RowId], action: &str) {
        if places.is_empty() {
            return;
        }
        let mut params = self.params();
        let (place, cast) = self.dialect().row_id;
        let sql = format!(
            "{action} WHERE {place} IN (SELECT CAST(place AS {cast}) FROM {}) AND namespace || '' = $1",
            params.table(places, &[&[Column::Text("place", |place| Some(&place.0))]])
        );
        self.queue(sql, params);
    }

    /// Takes the jobs that were claimed quietly before `before` out of the way of claims.
    pub fn tidy_quiet_jobs(&mut self, before: Micros) {
        let (dialect, mut params) = (self.dialect(), self.params());
        let (place, _) = dialect.row_id;
        let search = format!(
            "j.namespace = $1 AND j.route = r.value AND j.wake_at < {} AND j.quiet_until = {NEVER}
             ORDER BY j.wake_at",
            params.int(before)
        );
        let lock = (dialect.row_lock)("FOR UPDATE SKIP LOCKED");
        let quiet = (dialect.search_each)(
            &format!("j.{place}"),
            ALL_ROUTES,
            ("scheduler_jobs", "j"),
            &search,
            lock,
        );
        let sql = format!(
            "UPDATE scheduler_jobs SET wake_at = NULL, quiet_until = NULL WHERE {place} {}",
            (dialect.one_of)(&quiet)
        );
        self.queue(sql, params);
    }

    /// Deletes some of the jobs that finished before `before`, and returns how many.
    pub async fn expire_jobs(&mut self, before: Micros, limit: usize) -> Result<usize, Error> {
        Ok(self.expire("scheduler_jobs", "finished_at", before, limit, "1").await?.0.len())
    }

    pub(super) async fn expire(
        &mut self,
        table: &str,
        column: &str,
        before: Micros,
        limit: usize,
        returning: &str,
    ) -> Result<Rows, Error> {
        let mut params = self.params();
        let (place, _) = self.dialect().row_id;
        let sql = format!(
            "DELETE FROM {table} WHERE {place} IN (
                SELECT {place} FROM {table} WHERE namespace = $1 AND {column} < {}
                ORDER BY {column} LIMIT {limit} {})
             RETURNING {returning}",
            params.int(before),
            (self.dialect().row_lock)("FOR UPDATE SKIP LOCKED")
        );
        self.run(sql, params).await
    }
}
