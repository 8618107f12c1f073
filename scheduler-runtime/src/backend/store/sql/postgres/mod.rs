//! PostgreSQL's SQL, error codes and parameters.

mod checks;
mod pool;

use std::borrow::Cow;
use std::time::Duration;

use smol_str::SmolStr;
use sqlx::Row as _;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgArguments, PgDatabaseError, PgRow};

pub(super) use self::pool::from_pool;
use super::dialect::{Codec, Dialect};
use super::session::{Access, TIMEOUT};
use super::statement::{Bound, Column, VALUE, bind, names, storable};

pub(super) static DIALECT: Dialect = Dialect {
    url_schemes: &["postgres", "postgresql"],
    open: |url, _| pool::open(url),
    migrations: [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")],
    // The key is "schedule" in ASCII.
    migration_lock: Some("SELECT 1 FROM pg_advisory_xact_lock(8314604121742470245)"),
    // Unlike `to_regclass`, this sees a table that was created while it waited for the lock.
    has_tables: "SELECT 1 FROM pg_tables WHERE tablename = 'scheduler_format'
                   AND schemaname = ANY (current_schemas(false))",
    access_advice: Some(checks::ACCESS_ADVICE),
    missing_grants: Some(checks::MISSING_GRANTS),
    begin,
    join: "",
    // PostgreSQL 12 applies `statement_timeout` only from the next round trip, and `lock_timeout`
    // at once.
    timeouts: |limit| {
        format!(
            "SELECT set_config('statement_timeout', '{0}', true), set_config('lock_timeout', '{0}', true);",
            limit.as_millis()
        )
    },
    now: || "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)".into(),
    row_id: ("ctid", "tid"),
    row_lock: |clause| clause,
    index_hint: |_| String::new(),
    search_each: |columns, r, jobs, lock| {
        format!("SELECT found.* FROM {r}, LATERAL (SELECT {columns} {jobs} {lock}) found")
    },
    strpos: "strpos",
    from_hex: |hex| format!("convert_from(decode('{hex}', 'hex'), 'UTF8')"),
    json_array: |column| format!("COALESCE(json_agg({column}), '[]')::text"),
    json_elements: |array| format!("json_array_elements_text({array}::json)"),
    draw_fences: || "SELECT nextval('scheduler_fence')".into(),
    notify: Some("SELECT 1 FROM pg_notify('scheduler', $1)"),
    deadlock_code: Some("40P01"),
    is_row_error,
};

/// The timeouts release the rows of a node that freezes in a transaction. The planner settings keep
/// every statement on an index, even if the statistics of a table that has just filled are stale.
fn begin(access: Access, lease: Duration) -> String {
    let level = if access == Access::Snapshot { "REPEATABLE READ" } else { "READ COMMITTED" };
    let (idle, busy) = ((lease / 2).clamp(TIMEOUT / 4, TIMEOUT).as_millis(), TIMEOUT.as_millis());
    format!(
        "BEGIN ISOLATION LEVEL {level};
         SELECT set_config('idle_in_transaction_session_timeout', '{idle}', true),
                set_config('tcp_user_timeout', '{busy}', true),
                set_config('statement_timeout', '{busy}', true),
                set_config('lock_timeout', '{busy}', true),
                set_config('jit', 'off', true),
                set_config('enable_seqscan', 'off', true),
                set_config('enable_bitmapscan', 'off', true),
                set_config('enable_hashjoin', 'off', true),
                set_config('enable_mergejoin', 'off', true)"
    )
}

fn is_row_error(error: &dyn DatabaseError) -> bool {
    /// The SQLSTATE classes of the connection, the transaction, the role, the schema and the server.
    const GENERAL: [&str; 11] = ["08", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58"];
    error.try_downcast_ref::<PgDatabaseError>().is_some_and(|error| {
        error.code().get(..2).is_some_and(|class| !GENERAL.contains(&class))
            // A row security policy or a trigger function can refuse one row with any SQLSTATE.
            || matches!(error.routine(), Some("ExecWithCheckOptions" | "exec_stmt_raise"))
            || error.code().starts_with("42") && error.r#where().is_some()
    })
}

/// A table is bound as one array for each column.
impl Codec for sqlx::Postgres {
    fn text(row: &PgRow, column: usize) -> sqlx::Result<Option<Cow<'_, str>>> {
        row.try_get_unchecked(column).map(|text: Option<&str>| text.map(Cow::Borrowed))
    }

    fn table<T>(arguments: &mut PgArguments, items: &[T], columns: &[&[Column<T>]]) -> Bound {
        let arrays = columns.iter().copied().flatten().map(|own| array(arguments, items, own));
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?.join(", ");
        Ok(format!("unnest({arrays}) AS r ({})", names(columns)))
    }

    fn one_of(arguments: &mut PgArguments, values: &[SmolStr]) -> Bound {
        Ok(format!("= ANY ({})", array(arguments, values, &VALUE)?))
    }
}

fn array<T>(arguments: &mut PgArguments, items: &[T], column: &Column<T>) -> Bound {
    match column {
        Column::Int(_, get) => bind(arguments, Vec::from_iter(items.iter().map(get))),
        Column::Text(_, get) => {
            bind(arguments, Vec::from_iter(items.iter().map(|item| get(item).map(storable))))
        }
    }
}
