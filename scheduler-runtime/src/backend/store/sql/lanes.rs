//! The rows of `scheduler_lanes`, by which claims find the runs that have limits or a priority.
//!
//! Such a run waits in the queue with its [lane's](crate::state::lane) name as its route, out of the way of
//! all others. An *entry* here says when to look at a lane next, which is also its turn. A *class* is all
//! the lanes that differ only in their keys, so that a claim can pass over all those of a limit that is full.
//!
//! What always holds:
//!
//! 1. A transaction that puts a run in a lane also adds an entry. That never waits, as a lane may have many.
//! 2. Only a claim that has the [lock](lock) deletes entries. It then reads the lane's runs, and adds one
//!    entry if any is left. So a run that waits always has an entry, and an empty lane soon has none.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use scheduler_core::internal::{LimitKeys, Micros, is_default};
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::nodes::live_registrations;
use super::row::{Row, Rows};
use super::session::{Pending, Session};
use super::statement::Column;
use crate::model::error::Error;
use crate::model::node::NodeId;
use crate::state::lane::Lane;

/// What a lane's name begins with. No handler's name can.
pub(crate) const LANE_PREFIX: char = '\x1d';

/// How many of one lane's entries a claim deletes, at most.
const DELETED_AT_ONCE: usize = 1 << 16;

/// Rises, so that entries with the same time keep their order. It starts at random in each process.
static NEXT_ID: LazyLock<AtomicI64> =
    LazyLock::new(|| (RandomState::new().hash_one(()) >> 2).cast_signed().into());

/// A lane, whose `handler` is the route that its runs would otherwise have.
pub(crate) struct StoredLane {
    pub lane: Lane,
    /// A hash, since keys can be too long for an index.
    pub name: SmolStr,
    /// The name under which nodes register its runs' code, if they need some.
    holding: Option<SmolStr>,
    definition: String,
}

#[derive(Serialize, Deserialize)]
struct Definition {
    route: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    limits: LimitKeys,
    #[serde(skip_serializing_if = "Option::is_none")]
    holding: Option<SmolStr>,
}

#[derive(Clone)]
pub(crate) struct LaneEntry {
    pub lane: Arc<StoredLane>,
    pub turn: Turn,
    /// Its time is that at which a rate has room again.
    pub is_throttled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub at: Micros,
    id: i64,
}

pub(crate) struct Class {
    pub id: i64,
    /// Any one of its lanes.
    pub example: Lane,
    /// The time of its earliest entry.
    pub first_at: Micros,
    /// The time of its first entry that isn't due.
    pub next_at: Option<Micros>,
}

impl StoredLane {
    /// `None` for runs that have no limit or priority, which need no lane.
    #[inline]
    pub fn new(lane: Lane, holding: Option<&SmolStr>) -> Option<Arc<Self>> {
        if lane.priority == 0 && lane.limits.is_empty() {
            return None;
        }
        let (Lane { handler: route, priority, limits }, holding) = (lane.clone(), holding.cloned());
        let definition = Definition { route, priority, limits, holding: holding.clone() };
        let definition = serde_json::to_string(&definition).unwrap_or_default();
        let name = format_smolstr!("{LANE_PREFIX}{:022x}", xxh3_128(definition.as_bytes()) >> 40);
        Some(Arc::new(Self { lane, name, holding, definition }))
    }

    /// `None` if it isn't what this release writes.
    fn read(name: SmolStr, definition: String) -> Option<Self> {
        let Definition { route, priority, limits, holding } =
            serde_json::from_str(&definition).ok()?;
        Some(Self { lane: Lane { handler: route, priority, limits }, name, holding, definition })
    }

    fn class(&self) -> i64 {
        let Lane { handler, priority, limits } = &self.lane;
        let limits = Vec::from_iter(limits.iter().map(|own| (&own.limit, own.key.is_some())));
        xxh3_64(&serde_json::to_vec(&(handler, priority, limits)).unwrap_or_default()).cast_signed()
    }
}

impl Turn {
    pub const FIRST: Self = Self { at: Micros::MIN, id: i64::MIN };

    /// Behind all that this process has made for the same time.
    pub fn new(at: Micros) -> Self {
        Self { at, id: NEXT_ID.fetch_add(1, Relaxed) }
    }
}

impl LaneEntry {
    pub fn new(lane: Arc<StoredLane>, at: Micros) -> Self {
        Self { lane, turn: Turn::new(at), is_throttled: false }
    }
}

/// Takes the namespace's lock on starting runs from lanes and on changing limits. Gives whether it was free.
pub(crate) fn try_lock(session: &mut Session<'_>) -> Pending<bool> {
    let Some([_, attempt]) = session.dialect().advisory_lock else {
        return Pending::empty(|_| Ok(true));
    };
    let sql = format!("SELECT 1 WHERE {attempt}({})", lock_number(session));
    session.ask(sql, session.no_params(), |rows| Ok(!rows.is_empty()))
}

/// Waits for that lock.
pub(crate) fn lock(session: &mut Session<'_>) {
    if let Some([wait, _]) = session.dialect().advisory_lock {
        session
            .queue(format!("SELECT 1 FROM {wait}({})", lock_number(session)), session.no_params());
    }
}

fn lock_number(session: &Session<'_>) -> u64 {
    xxh3_64(session.namespace.as_bytes()) >> 1
}

/// Finds each class with a few index lookups, however many lanes it has.
pub(crate) fn classes(session: &mut Session<'_>) -> Pending<Vec<Class>> {
    let first = |column: &str, test: &str| {
        format!(
            "(SELECT l.{column} FROM scheduler_lanes l WHERE l.namespace = $1 {test}
              ORDER BY l.class, l.wake_at, l.id LIMIT 1)"
        )
    };
    let sql = format!(
        "WITH RECURSIVE classes (class) AS (
            SELECT {} UNION ALL SELECT {} FROM classes c WHERE c.class IS NOT NULL)
         SELECT c.class, {}, {}, {} FROM classes c WHERE c.class IS NOT NULL",
        first("class", ""),
        first("class", "AND l.class > c.class"),
        first("definition", "AND l.class = c.class"),
        first("wake_at", "AND l.class = c.class"),
        first("wake_at", &format!("AND l.class = c.class AND l.wake_at > {}", session.now_sql())),
    );
    session.ask(sql, session.params(), |rows| {
        let read = |row: &Row| {
            let Some(example) = StoredLane::read(SmolStr::default(), row.text(1)?) else {
                return Ok(None);
            };
            let (id, first_at, next_at) = (row.int(0)?, row.int(2)?, row.maybe_int(3)?);
            Ok(Some(Class { id, example: example.lane, first_at, next_at }))
        };
        Ok(rows.map::<_, Vec<_>>(read)?.into_iter().flatten().collect())
    })
}

/// For each class, the next `limit` entries after a turn that are due by `now` and whose code `node` has
/// or, without one, any live node. Each comes with its class.
pub(crate) async fn due_entries(
    session: &mut Session<'_>,
    node: Option<NodeId>,
    classes: &[(i64, Turn)],
    now: Micros,
    limit: usize,
) -> Result<Vec<(i64, LaneEntry)>, Error> {
    let columns: &[Column<(i64, Turn)>] = &[
        Column::Key("class", |(class, _)| Some(*class)),
        Column::Int("wake_at", |(_, turn)| Some(turn.at)),
        Column::Int("id", |(_, turn)| Some(turn.id)),
    ];
    let holders = match node {
        Some(NodeId(node)) => format!(
            "SELECT 1 FROM scheduler_holdings h WHERE h.node_id = {node} AND h.job_id = l.holding"
        ),
        None => live_registrations("$1", "l.holding", &now.to_string()),
    };
    let search = format!(
        "l.namespace = $1 AND l.class = r.class AND (l.wake_at, l.id) > (r.wake_at, r.id) AND l.wake_at <= {now}
           AND (l.holding IS NULL OR EXISTS ({holders} LIMIT 1 OFFSET 0))
         ORDER BY l.wake_at, l.id LIMIT {limit}"
    );
    let mut params = session.params();
    let (r, selected) =
        (params.table(classes, &[columns]), "l.class, l.lane, l.definition, l.wake_at, l.id");
    let sql = (session.dialect().search_each)(selected, &r, ("scheduler_lanes", "l"), &search, "");
    let read = |row: &Row| {
        let (class, turn) = (row.int(0)?, Turn { at: row.int(3)?, id: row.int(4)? });
        let lane = StoredLane::read(row.text(1)?, row.text(2)?);
        Ok(lane.map(|lane| (class, LaneEntry { lane: Arc::new(lane), turn, is_throttled: false })))
    };
    Ok(session.run(sql, params).await?.map::<_, Vec<_>>(read)?.into_iter().flatten().collect())
}

pub(crate) fn delete_entries(session: &mut Session<'_>, lanes: &[SmolStr]) {
    let (dialect, mut params) = (session.dialect(), session.params());
    let (place, _) = dialect.row_id;
    let search = format!("l.lane = r.value AND l.namespace || '' = $1 LIMIT {DELETED_AT_ONCE}");
    let r = params.texts(lanes);
    let entries =
        (dialect.search_each)(&format!("l.{place}"), &r, ("scheduler_lanes", "l"), &search, "");
    session.queue(
        format!("DELETE FROM scheduler_lanes WHERE {place} {}", (dialect.one_of)(&entries)),
        params,
    );
}

/// Gives each of these lanes its earliest entry, if it has a waiting run. An entry is no earlier than
/// the first of those. Gives the names and times of those that it has added.
pub(crate) fn add_entries(
    session: &mut Session<'_>,
    mut entries: Vec<LaneEntry>,
) -> Pending<Vec<(SmolStr, Micros)>> {
    let read = |rows: Rows| rows.map(|row| Ok((row.text(0)?, row.int(1)?)));
    if entries.is_empty() {
        return Pending::empty(read);
    }
    entries.sort_unstable_by(|a, b| (&a.lane.name, a.turn).cmp(&(&b.lane.name, b.turn)));
    entries.dedup_by(|a, b| a.lane.name == b.lane.name);
    let columns: &[Column<(LaneEntry, i64)>] = &[
        Column::Text("lane", |(entry, _)| Some(&entry.lane.name)),
        Column::Int("id", |(entry, _)| Some(entry.turn.id)),
        Column::Int("class", |(_, class)| Some(*class)),
        Column::Int("is_throttled", |(entry, _)| entry.is_throttled.then_some(1)),
        Column::Text("holding", |(entry, _)| entry.lane.holding.as_deref()),
        Column::Text("definition", |(entry, _)| Some(&entry.lane.definition)),
        Column::Int("wake_at", |(entry, _)| Some(entry.turn.at)),
    ];
    let entries =
        Vec::from_iter(entries.into_iter().map(|entry| (entry.clone(), entry.lane.class())));
    let (mut params, copied) =
        (session.params(), "lane, id, class, is_throttled, holding, definition");
    let sql = format!(
        "INSERT INTO scheduler_lanes (namespace, {copied}, wake_at)
         SELECT $1, {copied}, CASE WHEN first_at > wake_at THEN first_at ELSE wake_at END FROM (
            SELECT r.*, (SELECT q.wake_at FROM scheduler_queue q
                         WHERE q.namespace = $1 AND q.route = r.lane AND q.wake_at IS NOT NULL
                         ORDER BY q.wake_at LIMIT 1) AS first_at
            FROM {} LIMIT {}) found
         WHERE first_at IS NOT NULL RETURNING lane, wake_at",
        params.table(&entries, &[columns]),
        entries.len()
    );
    session.ask(sql, params, read)
}

/// Has claims look again at the lanes that were waiting for a rate.
pub(crate) fn wake_throttled(session: &mut Session<'_>) {
    let sql = format!(
        "UPDATE scheduler_lanes SET is_throttled = NULL, wake_at = {}
         WHERE is_throttled = 1 AND namespace || '' = $1",
        session.now_sql()
    );
    session.queue(sql, session.params());
}

/// How many runs of a class are due.
pub(crate) fn count_due(session: &mut Session<'_>, class: i64) -> Pending<usize> {
    let mut params = session.params();
    let sql = format!(
        "SELECT CAST(COALESCE(sum((SELECT count(*) FROM scheduler_queue q
                  WHERE q.namespace = $1 AND q.route = l.lane AND q.wake_at <= {})), 0) AS bigint)
         FROM (SELECT DISTINCT lane FROM scheduler_lanes WHERE namespace = $1 AND class = {}) l",
        session.now_sql(),
        params.int(class)
    );
    session.ask(sql, params, |rows| Ok(rows.only()?.int(0)? as usize))
}
