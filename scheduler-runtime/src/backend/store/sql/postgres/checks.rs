//! Queries that find out what a role lacks, so that an error can say how to grant it.

/// Locking a row takes `UPDATE`.
pub(super) const MISSING_GRANTS: &str = "
    SELECT 'GRANT ' || missing || ' TO ' || quote_ident(current_user) || ';' FROM (
        SELECT string_agg(privilege, ', ') || ' ON ' || name AS missing
        FROM (VALUES
            ('scheduler_handlers scheduler_limits', 'SELECT INSERT UPDATE'),
            ('scheduler_holdings scheduler_plans scheduler_lists', 'SELECT INSERT DELETE'),
            ('scheduler_jobs scheduler_queue scheduler_runs', 'SELECT INSERT UPDATE DELETE'),
            ('scheduler_workflows scheduler_lanes scheduler_rates', 'SELECT INSERT UPDATE DELETE'),
            ('scheduler_items scheduler_expired_steps scheduler_signals', 'SELECT INSERT UPDATE DELETE'),
            ('scheduler_attempts scheduler_progress scheduler_logs', 'SELECT INSERT UPDATE DELETE'),
            ('scheduler_lost_leases', 'INSERT'),
            ('scheduler_steps scheduler_nodes scheduler_pauses', 'SELECT INSERT UPDATE DELETE')
        ) AS needs (names, rights),
        unnest(string_to_array(names, ' ')) AS name, unnest(string_to_array(rights, ' ')) AS privilege
        WHERE NOT has_table_privilege(name, privilege) GROUP BY name
        UNION ALL SELECT 'USAGE ON SEQUENCE scheduler_fence'
        WHERE NOT has_sequence_privilege('scheduler_fence', 'USAGE, UPDATE')) AS r";

pub(super) const ACCESS_ADVICE: &str = r#"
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
