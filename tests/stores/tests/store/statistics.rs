//! What an application's `ANALYZE` leaves for SQLite's planner.

use scheduler_runtime::{Job, sqlx};
use sqlx::{Connection, Row};

use crate::support::*;

#[test]
fn statistics_of_a_small_table_do_not_last_to_when_it_is_large() {
    in_virtual_time(Backend::Sqlite, async |world| {
        let (node, database) = (world.start().await, world.database);
        node.add(Job::new("only", || async {})).await.unwrap();
        world.pass(1).await;
        database.sql("CREATE TABLE own (id); INSERT INTO own VALUES (1); ANALYZE").await;
        let mut connection = still(sqlx::SqliteConnection::connect(&database.url)).await.unwrap();
        let mut plan = async || {
            // `EXPLAIN` alone wouldn't notice a change to the schema.
            let sql = "SELECT 1 FROM scheduler_jobs WHERE 0;
                       EXPLAIN QUERY PLAN DELETE FROM scheduler_jobs WHERE rowid IN (SELECT id FROM own)";
            let rows = still(sqlx::raw_sql(sql).fetch_all(&mut connection)).await.unwrap();
            rows[0].get::<String, _>("detail")
        };
        assert_eq!(plan().await, "SCAN scheduler_jobs");

        world.pass(61).await;
        assert_eq!(plan().await, "SEARCH scheduler_jobs USING INTEGER PRIMARY KEY (rowid=?)");
        assert_eq!(database.sql("SELECT tbl FROM sqlite_stat1 WHERE tbl = 'own'").await, ["own"]);
    });
}
