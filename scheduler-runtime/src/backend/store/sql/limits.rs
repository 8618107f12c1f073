//! Limits, and what has been used of them.
//!
//! Permits have no rows. They are counted from the leases of the runs, so none can outlive its lease.

use scheduler_core::Limit;
use scheduler_core::internal::{LimitKey, LimitKeys, Micros, Starts, to_duration, to_micros};

use super::queue::ANY_NODE;
use super::row::{Row, Rows};
use super::session::{Pending, Session};
use super::statement::{Column, assignments, names};
use crate::model::error::Error;
use crate::model::node::NodeId;

/// All of a namespace's limits.
pub(crate) struct StoredLimits {
    pub limits: Vec<Limit>,
    /// Rises with each change.
    pub version: i64,
}

/// The leased runs of one node that are under the same limits.
pub(crate) struct Leased {
    pub limits: LimitKeys,
    pub node: NodeId,
    pub count: u32,
}

/// The [`version`](StoredLimits::version) of the namespace `$1`.
pub(super) const VERSION: &str =
    "SELECT CAST(COALESCE(sum(version), 0) AS bigint) FROM scheduler_limits WHERE namespace = $1";

/// A limit, with the JSON of its numbers.
type LimitToWrite = (Limit, String);

const NUMBERS: &[Column<LimitToWrite>] = &[
    Column::Int("concurrency", |(limit, _)| limit.max_concurrent().map(Into::into)),
    Column::Int("rate", |(limit, _)| Some(limit.max_rate()?.0.into())),
    Column::Int("period", |(limit, _)| Some(to_micros(limit.max_rate()?.1))),
    Column::Int("is_per_node", |(limit, _)| Some(limit.is_per_node().into())),
];

const NAME: &[Column<LimitToWrite>] = &[Column::Text("name", |(limit, _)| Some(limit.name()))];

/// No key is blank, so a blank stands for none.
fn key_columns<'a, T>() -> [Column<(&'a LimitKey, T)>; 2] {
    [
        Column::Text("limit_name", |(key, _)| Some(&key.limit)),
        Column::Text("limit_key", |(key, _)| Some(key.key.as_deref().unwrap_or_default())),
    ]
}

pub(crate) fn read(session: &mut Session<'_>) -> Pending<StoredLimits> {
    let sql = format!(
        "SELECT name, {}, version FROM scheduler_limits WHERE namespace = $1",
        names(&[NUMBERS])
    );
    session.ask(sql, session.params(), |rows| {
        let count = |number: i64| number.clamp(0, u32::MAX.into()) as u32;
        let read = |row: &Row| {
            let mut limit = Limit::new(row.text::<String>(0)?);
            if let Some(runs) = row.maybe_int(1)? {
                limit = limit.concurrency(count(runs));
            }
            if let Some((starts, period)) = row.maybe_int(2)?.zip(row.maybe_int(3)?) {
                limit = limit.rate(count(starts), to_duration(period));
            }
            Ok((if row.is_set(4)? { limit.per_node() } else { limit }, row.int(5)?))
        };
        let (limits, versions): (_, Vec<i64>) = rows.map(read)?;
        Ok(StoredLimits { limits, version: versions.into_iter().fold(0, i64::saturating_add) })
    })
}

/// Writes those of these limits whose numbers aren't the last that were declared, and gives their names.
pub(crate) fn declare(session: &mut Session<'_>, limits: &[Limit]) -> Pending<Vec<String>> {
    let numbers = |limit: &Limit| {
        let rate = limit.max_rate().map(|(starts, period)| (starts, to_micros(period)));
        serde_json::json!([limit.max_concurrent(), rate, limit.is_per_node()]).to_string()
    };
    let rows = Vec::from_iter(limits.iter().map(|limit| (limit.clone(), numbers(limit))));
    let declared: &[Column<LimitToWrite>] = &[Column::Text("declared", |(_, json)| Some(json))];
    let suffix = format!(
        "ON CONFLICT (namespace, name) DO UPDATE SET {}, version = scheduler_limits.version + 1
         WHERE scheduler_limits.declared <> excluded.declared RETURNING name",
        assignments(&[NUMBERS, declared]).replace("= r.", "= excluded.")
    );
    let read = |rows: Rows| rows.map(|row| row.text(0));
    session.insert_rows("scheduler_limits", &rows, &[NAME, NUMBERS, declared], &suffix, read)
}

/// Does nothing if there is no limit of its name.
pub(crate) fn change(session: &mut Session<'_>, limit: Limit) {
    let mut params = session.params();
    let sql = format!(
        "UPDATE scheduler_limits AS l SET {}, version = l.version + 1 FROM {}
         WHERE l.namespace = $1 AND l.name = r.name",
        assignments(&[NUMBERS]),
        params.table(&[(limit, String::new())], &[NAME, NUMBERS])
    );
    session.queue(sql, params);
}

/// A lease that has run out counts until its run is recovered, as its node may yet renew it.
pub(crate) fn leased(session: &mut Session<'_>) -> Pending<Vec<Leased>> {
    let mut params = session.params();
    let sql = format!(
        "SELECT limits, node_id, count(*) FROM scheduler_queue
         WHERE namespace = $1 AND route = {} AND wake_at IS NOT NULL AND limits IS NOT NULL AND node_id IS NOT NULL
         GROUP BY limits, node_id",
        params.text(ANY_NODE)
    );
    session.ask(sql, params, |rows| {
        rows.map(|row| {
            let limits = row.json(0).unwrap_or_default();
            Ok(Leased { limits, node: NodeId(row.int(1)?), count: row.int(2)? as u32 })
        })
    })
}

/// The recent starts under these keys or, with `None`, under each limit by the runs that give no key.
pub(crate) fn starts(
    session: &mut Session<'_>,
    keys: Option<&[&LimitKey]>,
) -> Pending<Vec<(LimitKey, Starts)>> {
    let read = |rows: Rows| {
        rows.map(|row| {
            let key = row.maybe_text::<smol_str::SmolStr>(1)?.filter(|key| !key.is_empty());
            Ok((LimitKey { limit: row.text(0)?, key }, row.json(2).unwrap_or_default()))
        })
    };
    let (mut params, columns) = (session.params(), "s.limit_name, s.limit_key, s.starts");
    let sql = match keys {
        Some([]) => return Pending::empty(read),
        Some(keys) => {
            let r =
                params.table(&Vec::from_iter(keys.iter().map(|key| (*key, ()))), &[&key_columns()]);
            let search = "s.limit_key = r.limit_key AND s.limit_name = r.limit_name AND s.namespace = $1 LIMIT 1";
            (session.dialect().search_each)(columns, &r, ("scheduler_rates", "s"), search, "")
        }
        None => format!(
            "SELECT {columns} FROM scheduler_rates s WHERE s.limit_key = '' AND s.namespace = $1"
        ),
    };
    session.ask(sql, params, read)
}

/// Each key's starts come with the time from which none of them counts.
pub(crate) fn write_starts<'a>(
    session: &mut Session<'_>,
    starts: impl Iterator<Item = (&'a LimitKey, &'a Starts, Micros)>,
) {
    let json = |starts| serde_json::to_string(starts).unwrap_or_default();
    let rows = Vec::from_iter(starts.map(|(key, starts, expiry)| (key, (json(starts), expiry))));
    let columns: &[Column<(&LimitKey, (String, Micros))>] = &[
        Column::Text("starts", |(_, own)| Some(&own.0)),
        Column::Int("expires_at", |(_, own)| Some(own.1)),
    ];
    let suffix = "ON CONFLICT (limit_key, limit_name, namespace)
                  DO UPDATE SET starts = excluded.starts, expires_at = excluded.expires_at";
    _ = session.insert_rows("scheduler_rates", &rows, &[&key_columns(), columns], suffix, Ok);
}

/// Forgets some of the keys whose starts no longer count at `now`, and returns how many.
pub(crate) async fn expire_rates(
    session: &mut Session<'_>,
    now: Micros,
    limit: usize,
) -> Result<usize, Error> {
    Ok(session.expire("scheduler_rates", "expires_at", now, limit, "1").await?.0.len())
}
