//! A SQLite store's file, as other programs find it.

use std::time::Duration;

use scheduler_runtime::sqlx::{self, Connection, SqliteConnection};
use scheduler_runtime::{Job, JobFilter, Scheduler, Store};
use tempfile::TempDir;

use crate::opening::assert_runs_a_job;
use crate::support::*;

/// SQLite doesn't wait for a lock as it turns WAL mode on, so this is what one process meets when
/// another has just begun to make the same file.
#[test]
fn opening_waits_for_another_process_that_is_making_the_file() {
    in_real_time(Backend::Sqlite, async |database| {
        let mut other = SqliteConnection::connect(&database.url).await.unwrap();
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
        let mut opening = Box::pin(Store::open(&database.url));
        let early = tokio::time::timeout(Duration::from_millis(300), &mut opening).await;
        assert!(early.is_err(), "{early:?}");

        other.close().await.unwrap();
        assert_runs_a_job(opening.await.unwrap()).await;
    });
}

async fn jobs_in_a_copy(database: &Database) -> usize {
    let directory = TempDir::new().unwrap();
    let copy = directory.path().join("copy.db");
    std::fs::copy(database.file(), &copy).unwrap();
    let store = Store::open_existing(format!("sqlite:{}", copy.display())).await.unwrap();
    look_at(&store, async |tool| tool.count_jobs(JobFilter::new()).await.unwrap()).await
}

#[test]
fn the_file_alone_is_whole_after_a_clean_shutdown() {
    in_real_time(Backend::Sqlite, async |database| {
        let store = database.open().await;
        assert_eq!(jobs_in_a_copy(database).await, 0);
        for round in 1..=8 {
            let scheduler = match round % 2 {
                1 => Database::node_on(store.clone()).start().await.unwrap(),
                _ => Scheduler::attach(store.clone()).await.unwrap(),
            };
            scheduler.add(Job::for_handler(round.to_string(), "idle")).await.unwrap();
            scheduler.shutdown().await;
            assert_eq!(jobs_in_a_copy(database).await, round);
        }
    });
}
