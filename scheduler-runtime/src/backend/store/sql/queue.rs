//! The rows of `scheduler_queue`, one for each run that hasn't ended, and how they are written.
//!
//! A run that has no job is guarded by its own row's lock. A job's run is guarded by the job's, and
//! only its lease's end and `is_watched` change without that.
//!
//! Leasing a run that has no job changes no indexed column. Its row still looks due in the index until
//! it ends or its first renewal moves `wake_at`.

use std::collections::{HashMap, HashSet};

use scheduler_core::internal::{Micros, Payload, Slot};
use smol_str::SmolStr;

use super::dialect::Dialect;
use super::locking::{INLINE_BYTES, RowId};
use super::row::{Row, Rows};
use super::session::{Pending, Session};
use super::statement::{Column, assignments, names, names_in};
use crate::model::error::Error;
use crate::model::node::NodeId;
use crate::model::run::RunId;

/// The route of the runs of jobs. They are started through their job's row, so all that a node finds
/// there are leases that have run out, which takes no code. No handler can have this name.
pub(crate) const ANY_NODE: &str = "\x1f";

#[derive(Clone)]
pub(crate) struct RunRow {
    pub id: RunId,
    /// Present if this transaction has locked the row.
    pub place: Option<RowId>,
    pub kind: RunKind,
    /// Its job's id, the id that it was enqueued with, or its workflow's.
    pub job_id: SmolStr,
    pub slot: Slot,
    pub trigger_key: Option<u32>,
    pub trigger_id: Option<SmolStr>,
    /// A step's position in its graph, or the number that places a workflow's retry in its job's queue.
    pub position: Option<u64>,
    /// A step's name, and the run of its workflow.
    pub step: Option<SmolStr>,
    pub parent: Option<RunId>,
    /// No other enqueued run may have its `job_id`.
    pub is_unique: bool,
    /// The name under which nodes register a step's code, if it needs some.
    pub holding: Option<SmolStr>,
    pub group: Option<SmolStr>,
    /// The JSON of its policies and steps, if it has no job and any of those.
    pub definition: Option<SmolStr>,
    pub data: RunData,
    pub state: RunColumns,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunKind {
    Recurring,
    OneShot,
    CatchUp,
    Manual,
    Enqueued,
    Step,
    /// Someone else wrote it.
    Unknown,
}

#[derive(Clone, Default)]
pub(crate) enum RunData {
    #[default]
    None,
    /// It has this many bytes, which haven't been read.
    Unread(usize),
    Json(Payload, usize),
    Invalid,
}

/// The columns that change while a run is in the queue.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct RunColumns {
    /// The handler that a node needs, [`OWN_ROUTE`](super::locking::OWN_ROUTE) or [`ANY_NODE`].
    pub route: SmolStr,
    pub handler: Option<SmolStr>,
    /// When a node next has something to do for it.
    pub wake_at: Option<Micros>,
    pub started_at: Option<Micros>,
    pub retry_at: Option<Micros>,
    pub lease: Option<Lease>,
    /// The node that has its lease, or that had it last.
    pub node: Option<SmolStr>,
    /// The attempt that is running, or that comes next.
    pub attempt: u32,
    pub losses: u32,
    pub crashes: u32,
    pub flags: RunFlags,
    pub is_cancelling: bool,
    /// It is enqueued, and a pause has taken it out of the way of claims.
    pub is_paused: bool,
    /// The JSON of how its latest attempt to fail ended.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lease {
    pub fence: u64,
    pub node_id: NodeId,
    pub until: Micros,
}

bitflags::bitflags! {
    /// Bits that this release doesn't know are kept.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub(crate) struct RunFlags: i64 {
        /// Its trigger finds its next slot when it ends.
        const AWAITED = 1;
        const DEFIES_PAUSE = 1 << 1;
        /// It retries a workflow's run that had ended.
        const RETRY = 1 << 2;
        /// Its data is its trigger's, which is stored only with the job.
        const TRIGGER_DATA = 1 << 3;
        /// Its job or its group was removed. Any job that now has the same id is another.
        const ORPHANED = 1 << 4;
        /// Its job has been given data since its attempt began.
        const OUTDATED = 1 << 5;
        /// Its node has shut down without being able to stop it, so its lease's expiry is no crash.
        const ABANDONED = 1 << 6;
        /// It has a row among the workflows' runs.
        const WORKFLOW = 1 << 7;
        /// It goes into the history, whatever its node's setting.
        const RECORDED = 1 << 8;
    }
}

pub(crate) enum RunWrite {
    Insert(RunRow),
    /// The data is written only if it has been read.
    Update(RunRow),
    /// The row is locked, and all that has changed is that it is leased.
    Lease(RowId, RunColumns),
    Delete(RunId),
    /// Deletes all runs of the job with this key.
    DeleteAll(u64),
}

const KINDS: [(&str, RunKind); 6] = [
    ("enqueued", RunKind::Enqueued),
    ("one_shot", RunKind::OneShot),
    ("recurring", RunKind::Recurring),
    ("step", RunKind::Step),
    ("manual", RunKind::Manual),
    ("catch_up", RunKind::CatchUp),
];

/// A row, with the text of its data.
struct RowToWrite<'a>(&'a RunRow, Option<std::borrow::Cow<'a, str>>);

const fn set(is_set: bool) -> Option<i64> {
    if is_set { Some(1) } else { None }
}

fn count(count: u32) -> Option<i64> {
    (count > 0).then_some(count.into())
}

pub(super) const KEY: &[Column<RunId>] = &[
    Column::Key("job_key", |run| Some(run.job.cast_signed())),
    Column::Key("number", |run| Some(run.number.cast_signed())),
];

fn key_columns<'a>() -> [Column<RowToWrite<'a>>; 2] {
    [
        Column::Key("job_key", |row| Some(row.0.id.job.cast_signed())),
        Column::Key("number", |row| Some(row.0.id.number.cast_signed())),
    ]
}

/// In the order that [`RunRow::read`] expects, as are the next two.
fn fixed_columns<'a>() -> [Column<RowToWrite<'a>>; 14] {
    [
        Column::Text("kind", |row| KINDS.iter().find(|own| own.1 == row.0.kind).map(|own| own.0)),
        Column::Text("job_id", |row| Some(&row.0.job_id)),
        Column::Int("scheduled_at", |row| Some(row.0.slot.scheduled)),
        Column::Int("due_at", |row| Some(row.0.slot.due)),
        Column::Int("trigger_key", |row| row.0.trigger_key.map(Into::into)),
        Column::Text("trigger_id", |row| row.0.trigger_id.as_deref()),
        Column::Int("position", |row| row.0.position.map(u64::cast_signed)),
        Column::Text("step", |row| row.0.step.as_deref()),
        Column::Int("parent_key", |row| Some(row.0.parent?.job.cast_signed())),
        Column::Int("parent_number", |row| Some(row.0.parent?.number.cast_signed())),
        Column::Int("is_unique", |row| set(row.0.is_unique)),
        Column::Text("holding", |row| row.0.holding.as_deref()),
        Column::Text("group_name", |row| row.0.group.as_deref()),
        Column::Content("definition", |row| row.0.definition.as_deref()),
    ]
}

/// What a claim sets.
fn lease_columns<T: AsRef<RunColumns>>() -> [Column<T>; 7] {
    [
        Column::Int("fence", |row| Some(row.as_ref().lease?.fence.cast_signed())),
        Column::Int("node_id", |row| Some(row.as_ref().lease?.node_id.0)),
        Column::Text("node", |row| row.as_ref().node.as_deref()),
        Column::Int("started_at", |row| row.as_ref().started_at),
        Column::Int("retry_at", |row| row.as_ref().retry_at),
        Column::Int("attempt", |row| Some(row.as_ref().attempt.into())),
        Column::Int("lease_until", |row| Some(row.as_ref().lease?.until)),
    ]
}

fn state_columns<'a>() -> [Column<RowToWrite<'a>>; 9] {
    [
        Column::Int("wake_at", |row| row.0.state.wake_at),
        Column::Text("route", |row| Some(&row.0.state.route)),
        Column::Text("handler", |row| row.0.state.handler.as_deref()),
        Column::Int("losses", |row| count(row.0.state.losses)),
        Column::Int("crashes", |row| count(row.0.state.crashes)),
        Column::Int("flags", |row| Some(row.0.state.flags.bits())),
        Column::Int("is_cancelling", |row| set(row.0.state.is_cancelling)),
        Column::Int("is_paused", |row| set(row.0.state.is_paused)),
        Column::Content("failure", |row| row.0.state.failure.as_deref()),
    ]
}

fn data_column<'a>() -> [Column<RowToWrite<'a>>; 1] {
    [Column::Content("data", |row| row.1.as_deref())]
}

impl AsRef<RunColumns> for RowToWrite<'_> {
    fn as_ref(&self) -> &RunColumns {
        &self.0.state
    }
}

struct LeaseToWrite(RowId, RunColumns);

impl AsRef<RunColumns> for LeaseToWrite {
    fn as_ref(&self) -> &RunColumns {
        &self.1
    }
}

impl<'a> RowToWrite<'a> {
    fn new(row: &'a RunRow) -> Self {
        Self(row, row.data.payload().map(Payload::to_text))
    }
}

impl RunKind {
    /// Whether a job's row accounts for it.
    pub fn is_of_job(self) -> bool {
        matches!(self, Self::Recurring | Self::OneShot | Self::CatchUp | Self::Manual)
    }
}

impl RunData {
    pub fn new(data: Option<&Payload>) -> Self {
        let Some(data) = data else { return Self::None };
        let text = data.to_text();
        let stored = data.stored_text().map_or_else(|| Payload::parse(&text), |_| Ok(data.clone()));
        stored.map_or(Self::Invalid, |stored| Self::Json(stored, text.len()))
    }

    pub(super) fn parse(text: &str) -> Self {
        Payload::parse(text).map_or(Self::Invalid, |data| Self::Json(data, text.len()))
    }

    pub fn payload(&self) -> Option<&Payload> {
        if let Self::Json(data, _) = self { Some(data) } else { None }
    }

    pub fn bytes(&self) -> usize {
        if let Self::Unread(bytes) | Self::Json(_, bytes) = self { *bytes } else { 0 }
    }
}

impl RunRow {
    /// A run that waits for nothing yet.
    pub fn new(id: RunId, kind: RunKind, job_id: SmolStr, slot: Slot) -> Self {
        let (place, trigger_key, trigger_id, position, step, parent) = Default::default();
        let (holding, group, definition, data) = Default::default();
        let state = RunColumns { attempt: 1, ..RunColumns::default() };
        Self {
            id,
            place,
            kind,
            job_id,
            slot,
            trigger_key,
            trigger_id,
            position,
            step,
            parent,
            is_unique: false,
            holding,
            group,
            definition,
            data,
            state,
        }
    }

    /// The size of its JSON.
    pub fn bytes(&self) -> usize {
        self.data.bytes() + self.definition.as_ref().map_or(0, |json| json.len())
    }

    /// The columns of the run `q` that [`read`](Self::read) expects.
    pub(super) fn columns(dialect: &Dialect, is_locked: bool) -> String {
        format!(
            "{}, CAST(octet_length(q.data) AS bigint), {}",
            names_in("q", &[&key_columns(), &fixed_columns(), &lease_columns(), &state_columns()]),
            match is_locked {
                true => format!(
                    "CAST(q.{} AS text), CASE WHEN octet_length(q.data) <= {INLINE_BYTES} THEN q.data END",
                    dialect.row_id.0
                ),
                false => "CAST(NULL AS text), CAST(NULL AS text)".into(),
            }
        )
    }

    fn read(row: &Row) -> Result<Self, Error> {
        let word = row.lossy(2)?.unwrap_or_default();
        let small = |column| Ok::<_, Error>(row.maybe_int(column)?.unwrap_or(0) as u32);
        let lease = row.maybe_int(16)?.zip(row.maybe_int(17)?).zip(row.maybe_int(22)?);
        let parent = row.maybe_int(10)?.zip(row.maybe_int(11)?);
        Ok(Self {
            id: row.run_id(0)?,
            kind: KINDS.iter().find(|own| own.0 == word).map_or(RunKind::Unknown, |own| own.1),
            job_id: row.text(3)?,
            slot: Slot { scheduled: row.int(4)?, due: row.int(5)? },
            trigger_key: row.maybe_int(6)?.map(|key| key as u32),
            trigger_id: row.maybe_text(7)?,
            position: row.maybe_int(8)?.map(i64::cast_unsigned),
            step: row.maybe_text(9)?,
            parent: parent.map(|(job, number)| RunId {
                job: job.cast_unsigned(),
                number: number.cast_unsigned(),
            }),
            is_unique: row.is_set(12)?,
            holding: row.maybe_text(13)?,
            group: row.maybe_text(14)?,
            definition: row.maybe_text(15)?,
            state: RunColumns {
                lease: lease.map(|((fence, node), until)| Lease {
                    fence: fence.cast_unsigned(),
                    node_id: NodeId(node),
                    until,
                }),
                node: row.maybe_text(18)?,
                started_at: row.maybe_int(19)?,
                retry_at: row.maybe_int(20)?,
                attempt: small(21)?,
                wake_at: row.maybe_int(23)?,
                route: row.text(24)?,
                handler: row.maybe_text(25)?,
                losses: small(26)?,
                crashes: small(27)?,
                flags: RunFlags::from_bits_retain(row.int(28)?),
                is_cancelling: row.is_set(29)?,
                is_paused: row.is_set(30)?,
                failure: row.maybe_text(31)?,
            },
            place: row.maybe_text(33)?.map(RowId),
            data: match (row.maybe_int(32)?, row.lossy(34)?) {
                (None, _) => RunData::None,
                (Some(bytes), None) => RunData::Unread(bytes as usize),
                (Some(_), Some(text)) => RunData::parse(&text),
            },
        })
    }

    pub(super) fn read_all(rows: Rows) -> Result<Vec<Self>, Error> {
        rows.map(Self::read)
    }
}

impl Session<'_> {
    /// Tests that the row `table` is that of the run in `r`.
    pub(super) fn is_that_run(&self, table: &str) -> String {
        let key = (self.dialect().look_up)(&format!("{table}.job_key"), "r.job_key");
        format!("{key} AND {table}.number = r.number")
    }

    /// The same for `q`, in this namespace. That is tested in a way that no index can serve.
    pub(super) fn is_that_queued_run(&self) -> String {
        format!("{} AND q.namespace || '' = $1", self.is_that_run("q"))
    }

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
        let rows = Vec::from_iter(inserted.iter().map(RowToWrite::new));
        let columns: &[&[_]] =
            &[&key_columns(), &fixed_columns(), &lease_columns(), &state_columns(), &data_column()];
        _ = self.insert_rows("scheduler_queue", &rows, columns, "", Ok);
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

const LEASES: &[Column<(RunId, u64)>] = &[
    Column::Key("job_key", |(run, _)| Some(run.job.cast_signed())),
    Column::Key("number", |(run, _)| Some(run.number.cast_signed())),
    Column::Int("fence", |(_, fence)| Some(fence.cast_signed())),
];
