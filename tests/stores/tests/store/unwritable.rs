//! A database that is read-only or full gives a clear error, and loses nothing.

use scheduler_runtime::sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use scheduler_runtime::{ErrorKind, Job, JobFilter, Store};

use crate::opening::assert_runs_a_job;
use crate::support::*;

on_both_stores!(in_real_time: a_node_does_not_start_on_a_read_only_database);

async fn a_node_does_not_start_on_a_read_only_database(database: &Database) {
    let (url, words) = match database.backend {
        Backend::Sqlite => (format!("{}?mode=ro", database.url), "readonly"),
        #[cfg(feature = "servers")]
        Backend::Postgres => (database.url_with("default_transaction_read_only%3Don"), "read-only"),
    };
    assert_refused(Store::open(&url).await, ErrorKind::Store, words);

    assert_runs_a_job(database.open().await).await;
    let started = async { Database::node_on(Store::open(&url).await?).start().await };
    assert_refused(started.await, ErrorKind::Store, words);
    assert_eq!(database.sql("SELECT id FROM scheduler_jobs").await, ["job"]);
}

#[test]
fn a_full_disk_loses_nothing_and_works_again_once_there_is_room() {
    in_real_time(Backend::Sqlite, async |database| {
        let options = |pages: &'static str| {
            SqliteConnectOptions::new().filename(database.file()).pragma("max_page_count", pages)
        };
        // The limit belongs to a connection, so none is used twice.
        let pool = SqlitePoolOptions::new().after_release(|_, _| Box::pin(async { Ok(false) }));
        let pool = pool.connect_lazy_with(options("100"));
        let store = Store::from_pool(pool.clone()).await.unwrap();
        let node = Database::node_on(store).start().await.unwrap();
        let bulky =
            |number: usize| Job::for_handler(number.to_string(), "idle").data("x".repeat(50_000));

        let mut added = 0;
        while node.add(bulky(added)).await.is_ok() {
            added += 1;
        }
        assert_refused(node.add(bulky(added)).await, ErrorKind::Store, "disk is full");
        assert!(added > 0);
        assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), added);

        pool.set_connect_options(options("100000"));
        until(async || node.add(bulky(added)).await.is_ok()).await;
        assert!(node.run_now("0").await.unwrap().await.outcome().is_success());
        assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), added + 1);
        assert_eq!(database.sql("PRAGMA integrity_check").await, ["ok"]);
    });
}
