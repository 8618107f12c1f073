//! PostgreSQL's SQL, error codes and parameters.

mod checks;
mod pool;
mod values;

use std::borrow::Cow;
use std::time::Duration;

use sqlx::Row as _;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgDatabaseError, PgRow};

pub(super) use self::pool::from_pool;
use super::dialect::{Codec, Dialect, Move};
use super::session::{Access, TIMEOUT};

/// The key is "schedule" in ASCII.
const MIGRATION_LOCK: &str = "SELECT 1 FROM pg_advisory_xact_lock(8314604121742470245)";

pub(super) static DIALECT: Dialect = Dialect {
    url_schemes: &["postgres", "postgresql"],
    open: |url, _| pool::open(url),
    migrations: [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")],
    migration_lock: Some(MIGRATION_LOCK),
    // Unlike `to_regclass`, this sees a table that was created while it waited for the lock.
    has_tables: "SELECT 1 FROM pg_tables WHERE tablename = 'scheduler_format'
                   AND schemaname = ANY (current_schemas(false))",
    access_advice: Some(checks::ACCESS_ADVICE),
    missing_grants: Some(checks::MISSING_GRANTS),
    begin,
    join: None,
    // PostgreSQL 12 applies `statement_timeout` only from the next round trip, and `lock_timeout`
    // at once.
    timeouts: |limit| {
        Some(format!(
            "SELECT set_config('statement_timeout', '{0}', true), set_config('lock_timeout', '{0}', true)",
            limit.as_millis()
        ))
    },
    idle_timeout: |limit| {
        Some(format!(
            "SELECT set_config('idle_in_transaction_session_timeout', '{}', true)
             WHERE current_setting('idle_in_transaction_session_timeout') = '0'",
            limit.as_millis().min(i32::MAX as u128)
        ))
    },
    literal: Some(values::literal),
    table: values::table,
    one_of: |query| format!("= ANY (ARRAY({query}))"),
    now: || "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)".into(),
    clock: || "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)".into(),
    row_id: ("ctid", "tid"),
    row_lock: |clause| clause,
    advisory_lock: Some(["pg_advisory_xact_lock", "pg_try_advisory_xact_lock"]),
    index_hint: |_| String::new(),
    search_each: |columns, r, (table, alias), search, lock| {
        format!(
            "SELECT found.* FROM {r},
               LATERAL (SELECT {columns} FROM {table} {alias} WHERE {search} {lock}) found"
        )
    },
    // A queue is often empty when it is analysed. Given a plain `=`, the planner would then read all
    // of it for each batch, however full it had become.
    look_up: |key, wanted| format!("{key} = ANY (ARRAY[{wanted}])"),
    delete_runs: |r, condition| {
        format!("DELETE FROM scheduler_queue q USING {r} WHERE {condition} RETURNING q.fence")
    },
    move_runs,
    strpos: "strpos",
    json_array: |column| format!("COALESCE(json_agg({column}), '[]')::text"),
    json_elements: |array| format!("json_array_elements_text({array}::json)"),
    draw_fences: || "SELECT nextval('scheduler_fence')".into(),
    // The lock is the migrations'. The clock counts sixteen to the microsecond from 2026, which is
    // faster than claims use numbers up.
    lift_fences: Some([
        MIGRATION_LOCK,
        "SELECT setval('scheduler_fence', $1 + greatest(0, 16 * (
            CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint) - 1767225600000000)))
         WHERE CASE WHEN has_sequence_privilege('scheduler_fence', 'UPDATE')
               THEN nextval('scheduler_fence') < $1 END",
    ]),
    transaction_id: "txid_current()",
    has_ended: "txid_status(r.value) IS DISTINCT FROM 'in progress'",
    lock_timeout_code: Some("55P03"),
    notify: Some("SELECT 1 FROM pg_notify('scheduler', $1)"),
    deadlock_code: Some("40P01"),
    is_row_error,
};

/// The timeouts release the rows of a node that freezes in a transaction. The planner settings keep
/// every statement on an index, even if the statistics of a table that has just filled are stale.
fn begin(access: Access, lease: Duration) -> Vec<String> {
    let level = if access == Access::Snapshot { "REPEATABLE READ" } else { "READ COMMITTED" };
    let (idle, busy) = ((lease / 2).clamp(TIMEOUT / 4, TIMEOUT).as_millis(), TIMEOUT.as_millis());
    let settings = format!(
        "SELECT set_config('idle_in_transaction_session_timeout', '{idle}', true),
                set_config('tcp_user_timeout', '{busy}', true),
                set_config('statement_timeout', '{busy}', true),
                set_config('lock_timeout', '{busy}', true),
                set_config('jit', 'off', true),
                set_config('enable_seqscan', 'off', true),
                set_config('enable_bitmapscan', 'off', true),
                set_config('enable_hashjoin', 'off', true),
                set_config('enable_mergejoin', 'off', true)"
    );
    vec![format!("BEGIN ISOLATION LEVEL {level}"), settings]
}

/// A caller that waits for one of the runs is notified.
fn move_runs(
    &Move { r, condition, columns: (names, values), is_recorded }: &Move<'_>,
) -> Vec<String> {
    vec![format!(
        "WITH ended ({names}, is_recorded, is_watched) AS (
            DELETE FROM scheduler_queue q USING {r} WHERE {condition}
            RETURNING {values}, {is_recorded}, q.is_watched
         ), recorded AS (
            INSERT INTO scheduler_runs ({names}) SELECT {names} FROM ended WHERE is_recorded
         )
         SELECT fence, CASE WHEN is_watched = 1 THEN CAST(pg_notify('scheduler', $1) AS text) END
         FROM ended"
    )]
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

impl Codec for sqlx::Postgres {
    fn text(row: &PgRow, column: usize) -> sqlx::Result<Option<Cow<'_, str>>> {
        row.try_get_unchecked(column).map(|text: Option<&str>| text.map(Cow::Borrowed))
    }
}
