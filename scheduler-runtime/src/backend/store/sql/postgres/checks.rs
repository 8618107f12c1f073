//! Whether a PostgreSQL database and role will do. What is found out at the start would otherwise
//! show only once jobs had stopped running.

use super::session::Session;
use super::statement::Dialect;
use crate::model::error::Error;

/// The rights that a node needs on each table. Locking a row takes `UPDATE`.
const RIGHTS: [(&str, &str); 9] = [
    ("scheduler_handlers", "SELECT INSERT"),
    ("scheduler_holdings", "SELECT INSERT DELETE"),
    ("scheduler_plans", "SELECT INSERT DELETE"),
    ("scheduler_jobs", ALL),
    ("scheduler_runs", ALL),
    ("scheduler_workflows", ALL),
    ("scheduler_steps", ALL),
    ("scheduler_nodes", ALL),
    ("scheduler_pauses", ALL),
];
const ALL: &str = "SELECT INSERT UPDATE DELETE";

#[cfg(feature = "postgres")]
impl super::Store {
    /// Refuses a database that can't hold all text, or that isn't of the kind that the URL asks for.
    pub(super) async fn check_server(&self) -> Result<(), Error> {
        if self.database.dialect() != Dialect::Postgres {
            return Ok(());
        }
        let (target, test) = self.database.extras.target.unwrap_or(("any", "true"));
        let sql = format!("SELECT current_setting('server_encoding'), CAST(({test}) AS text)");
        let row = self.ask(false, |_| sql).await?.only()?;
        let (encoding, is_target): (String, String) = (row.text(0)?, row.text(1)?);
        // `SQL_ASCII` means that the server keeps whatever bytes it is given.
        if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
            return Err(self.failure(&format!(
                "its encoding is {encoding}, which can't hold every id, error and piece of data; \
                 use a database made with `CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0`, \
                 and move any jobs to it with pg_dump"
            )));
        } else if is_target != "true" {
            return Err(
                self.failure(&format!("it is not `{target}`, as `target_session_attrs` asks"))
            );
        }
        Ok(())
    }
}

/// What would let this role find and read the scheduler's tables, if anything would.
const ACCESS_ADVICE: &str = r#"
    WITH path AS (
        SELECT oid, nspname, has_schema_privilege(oid, 'USAGE') AS is_usable FROM pg_namespace
        WHERE ARRAY[CAST(nspname AS text), quote_ident(nspname)] && regexp_split_to_array(
            replace(current_setting('search_path'), '"$user"', current_user), '\s*,\s*'))
    SELECT format('as the schema''s owner, run: GRANT USAGE ON SCHEMA %I TO %I;', nspname, current_user)
    FROM path WHERE NOT is_usable
    UNION ALL
    SELECT format('as the tables'' owner, run: GRANT SELECT ON %I.%I TO %I;', nspname, relname, current_user)
    FROM path JOIN pg_class c ON c.relnamespace = path.oid
    WHERE relname = 'scheduler_format' AND NOT has_table_privilege(c.oid, 'SELECT')
    UNION ALL
    SELECT 'no schema on the `search_path` exists, so correct it or run `CREATE SCHEMA`'
    WHERE current_schema() IS NULL AND NOT EXISTS (SELECT 1 FROM path)"#;

impl super::Store {
    /// Adds the cure to an error from opening the tables, if the role can't see them.
    pub(super) async fn with_access_advice(&self, error: Error) -> Error {
        if self.database.dialect() != Dialect::Postgres {
            return error;
        }
        let rows = self.ask(false, |_| ACCESS_ADVICE.into()).await;
        // The first row is the answer to the statement that sets the timeouts.
        let advice = rows.and_then(|rows| rows.map::<String, Vec<_>>(|row| row.text(0)));
        match advice.unwrap_or_default().get(1..) {
            None | Some([]) => error,
            Some(advice) => error.adding(&advice.join(" ")),
        }
    }
}

impl Session<'_> {
    /// Refuses a role that lacks a right which a node needs, and says how to grant it.
    pub async fn check_rights(&mut self) -> Result<(), Error> {
        if self.dialect() != Dialect::Postgres {
            return Ok(());
        }
        let row = |(table, rights)| format!("('{table}', '{rights}')");
        let sql = format!(
            "SELECT 'GRANT ' || missing || ' TO ' || quote_ident(current_user) || ';' FROM (
                SELECT string_agg(privilege, ', ') || ' ON ' || name AS missing
                FROM (VALUES {}) AS needs (name, rights), unnest(string_to_array(rights, ' ')) AS privilege
                WHERE NOT has_table_privilege(name, privilege) GROUP BY name
                UNION ALL SELECT 'USAGE ON SEQUENCE scheduler_fence'
                WHERE NOT has_sequence_privilege('scheduler_fence', 'USAGE, UPDATE')) AS r",
            RIGHTS.map(row).join(", ")
        );
        let grants: Vec<String> = self.run_plain(sql).await?.map(|row| row.text(0))?;
        if grants.is_empty() {
            return Ok(());
        }
        let grants = grants.join(" ");
        Err(self.store.failure(&format!(
            "permission denied for what a node has to do; as the tables' owner, run: {grants}"
        )))
    }
}
