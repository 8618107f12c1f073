//! SQLite's SQL, error codes and parameters.

mod pool;

use std::borrow::Cow;

use sqlx::Row as _;
use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteError, SqliteRow};

pub(super) use self::pool::from_pool;
use super::dialect::{Codec, Dialect, Move};
use super::fences::FENCES_PER_CLAIM;
use super::session::Access;
use super::statement::{Cell, Params, Table, Value, comma_separated, storable};

/// Primary result codes. Those about a row are `TOOBIG`, `CONSTRAINT` and `MISMATCH`.
const BUSY: u8 = 5;
const ABOUT_A_ROW: [u8; 3] = [18, 19, 20];

pub(super) static DIALECT: Dialect = Dialect {
    url_schemes: &["sqlite", "sqlite3"],
    open: pool::open,
    migrations: [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")],
    migration_lock: None,
    has_tables: "SELECT 1 FROM sqlite_schema WHERE name = 'scheduler_format'",
    access_advice: None,
    missing_grants: None,
    begin: |access, _| {
        vec![if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" }.into()]
    },
    // Takes the write lock now. SQLite refuses it after a read, if anyone has written since.
    join: Some("UPDATE scheduler_fence SET next = next"),
    timeouts: |_| None,
    idle_timeout: |_| None,
    literal: None,
    table,
    one_of: |query| format!("IN ({query})"),
    now,
    clock: now,
    row_id: ("rowid", "INTEGER"),
    row_lock: |_| "",
    advisory_lock: None,
    // With no statistics, the planner would go through every job by its primary key.
    index_hint: |index| format!("INDEXED BY {index}"),
    search_each: |columns, r, (table, alias), search, _| {
        format!(
            "SELECT {columns} FROM {r} CROSS JOIN {table} {alias}
             WHERE {alias}.rowid IN (SELECT {alias}.rowid FROM {table} {alias} WHERE {search})"
        )
    },
    look_up: |key, wanted| format!("{key} = {wanted}"),
    delete_runs: |r, condition| {
        format!(
            "DELETE FROM scheduler_queue WHERE rowid IN (
                SELECT q.rowid FROM {r} CROSS JOIN scheduler_queue q WHERE {condition})
             RETURNING fence"
        )
    },
    move_runs,
    strpos: "instr",
    json_array: |column| format!("json_group_array({column})"),
    json_elements: |array| format!("json_each({array})"),
    draw_fences: || {
        format!(
            "UPDATE scheduler_fence SET next = next + {FENCES_PER_CLAIM}
             RETURNING next - {FENCES_PER_CLAIM}"
        )
    },
    lift_fences: None,
    // There is one writer at a time.
    transaction_id: "0",
    has_ended: "true",
    lock_timeout_code: None,
    notify: None,
    deadlock_code: None,
    is_row_error: |error| primary_code(error).is_some_and(|code| ABOUT_A_ROW.contains(&code)),
};

fn primary_code(error: &dyn DatabaseError) -> Option<u8> {
    let extended: u16 = error.try_downcast_ref::<SqliteError>()?.code()?.parse().ok()?;
    Some(extended as u8)
}

impl Codec for sqlx::Sqlite {
    /// SQLite keeps whatever bytes it was given, and one bad row must not fail its batch.
    fn text(row: &SqliteRow, column: usize) -> sqlx::Result<Option<Cow<'_, str>>> {
        row.try_get_unchecked(column).map(|bytes: Option<&[u8]>| bytes.map(String::from_utf8_lossy))
    }
}

fn now() -> String {
    chrono::Utc::now().timestamp_micros().to_string()
}

/// Passes one JSON array of rows, and only one value for a column that is the same in every row.
fn table(table: &Table<'_>, params: &mut Params) -> String {
    #[derive(serde::Serialize)]
    #[serde(untagged)]
    enum Json<'a> {
        Int(Option<i64>),
        Text(Option<Cow<'a, str>>),
    }
    let (mut fields, mut varying) = (Vec::new(), Vec::new());
    for (column, name) in table.names.iter().enumerate() {
        let value = match table.constant(column) {
            None => {
                varying.push(column);
                format!("value ->> {}", varying.len() - 1)
            }
            Some(Cell::Int(Some(number))) => params.int(number),
            Some(Cell::Text(Some(text))) => params.text(text),
            Some(Cell::Int(None) | Cell::Text(None)) => "NULL".into(),
        };
        fields.push(format!("{value} AS {name}"));
    }
    let row = |row| {
        Vec::from_iter(varying.iter().map(|&column| match (table.cell)(row, column) {
            Cell::Int(number) => Json::Int(number),
            Cell::Text(text) => Json::Text(text.map(storable)),
        }))
    };
    let rows = serde_json::to_string(&Vec::from_iter((0..table.rows).map(row))).unwrap_or_default();
    let rows = params.add(Value::Text(rows));
    format!("(SELECT {} FROM json_each({rows})) AS r", comma_separated(fields.iter()))
}

fn move_runs(
    &Move { r, condition, columns: (names, values), is_recorded }: &Move<'_>,
) -> Vec<String> {
    let ended = format!("FROM {r} CROSS JOIN scheduler_queue q WHERE {condition}");
    vec![
        format!("INSERT INTO scheduler_runs ({names}) SELECT {values} {ended} AND ({is_recorded})"),
        format!(
            "DELETE FROM scheduler_queue WHERE rowid IN (SELECT q.rowid {ended}) RETURNING fence"
        ),
    ]
}
