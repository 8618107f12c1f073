//! SQLite's SQL, error codes and parameters.

mod pool;

use std::borrow::Cow;

use smol_str::SmolStr;
use sqlx::Row as _;
use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteArguments, SqliteError, SqliteRow};

pub(super) use self::pool::from_pool;
use super::dialect::{Codec, Dialect};
use super::locking::FENCES_PER_CLAIM;
use super::session::Access;
use super::statement::{Bound, Column, VALUE, bind, comma_separated, storable};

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
    begin: |access, _| if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" }.into(),
    // Takes the write lock now. SQLite refuses it after a read, if anyone has written since.
    join: "UPDATE scheduler_fence SET next = next;",
    timeouts: |_| String::new(),
    now: || chrono::Utc::now().timestamp_micros().to_string(),
    row_id: ("rowid", "INTEGER"),
    row_lock: |_| "",
    // With no statistics, the planner would go through every job by its primary key.
    index_hint: |index| format!("INDEXED BY {index}"),
    search_each: |columns, r, jobs, _| {
        format!(
            "SELECT {columns} FROM {r} CROSS JOIN scheduler_jobs j
             WHERE j.rowid IN (SELECT j.rowid {jobs})"
        )
    },
    strpos: "instr",
    from_hex: |hex| format!("CAST(x'{hex}' AS text)"),
    json_array: |column| format!("json_group_array({column})"),
    json_elements: |array| format!("json_each({array})"),
    draw_fences: || {
        format!(
            "UPDATE scheduler_fence SET next = next + {FENCES_PER_CLAIM}
             RETURNING next - {FENCES_PER_CLAIM}"
        )
    },
    notify: None,
    deadlock_code: None,
    is_row_error: |error| primary_code(error).is_some_and(|code| ABOUT_A_ROW.contains(&code)),
};

fn primary_code(error: &dyn DatabaseError) -> Option<u8> {
    let extended: u16 = error.try_downcast_ref::<SqliteError>()?.code()?.parse().ok()?;
    Some(extended as u8)
}

/// A table is bound as one JSON array of rows.
impl Codec for sqlx::Sqlite {
    /// SQLite keeps whatever bytes it was given, and one bad row must not fail its batch.
    fn text(row: &SqliteRow, column: usize) -> sqlx::Result<Option<Cow<'_, str>>> {
        row.try_get_unchecked(column).map(|bytes: Option<&[u8]>| bytes.map(String::from_utf8_lossy))
    }

    fn table<T>(arguments: &mut SqliteArguments, items: &[T], columns: &[&[Column<T>]]) -> Bound {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        enum Cell<'a> {
            Int(Option<i64>),
            Text(Option<Cow<'a, str>>),
        }
        let each = || columns.iter().copied().flatten();
        let row = |item| {
            Vec::from_iter(each().map(|column| match column {
                Column::Int(_, get) => Cell::Int(get(item)),
                Column::Text(_, get) => Cell::Text(get(item).map(storable)),
            }))
        };
        let rows = bind(arguments, serde_json::to_string(&Vec::from_iter(items.iter().map(row)))?)?;
        let fields =
            each().enumerate().map(|(at, own)| format!("value ->> {at} AS {}", own.name()));
        Ok(format!("(SELECT {} FROM json_each({rows})) AS r", comma_separated(fields)))
    }

    fn one_of(arguments: &mut SqliteArguments, values: &[SmolStr]) -> Bound {
        Ok(format!("IN (SELECT value FROM {})", Self::table(arguments, values, &[&[VALUE]])?))
    }
}
