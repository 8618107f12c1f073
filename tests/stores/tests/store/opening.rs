//! What `Store::open` and `Store::from_pool` accept, and what they say when they refuse.

use scheduler_runtime::ErrorKind::{self, Invalid};
use scheduler_runtime::sqlx::pool::PoolOptions;
use scheduler_runtime::{Job, Store, sqlx};
use scheduler_store_tests::free_port;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::support::*;

on_both_stores!(in_real_time:
    the_scheme_may_be_in_upper_case_and_the_url_in_spaces,
    many_nodes_open_an_empty_database_at_once,
    a_pool_of_one_connection_is_enough,
);

pub async fn assert_runs_a_job(store: Store) {
    let node = Database::node_on(store).start().await.unwrap();
    node.replace(Job::for_handler("job", "idle")).await.unwrap();
    assert!(node.run_now("job").await.unwrap().await.outcome().is_success());
    assert!(node.shutdown().await.is_clean());
}

#[tokio::test]
async fn a_bad_url_is_refused_with_the_reason() {
    let host = format!("127.0.0.1:{}", free_port());
    for (url, words) in [
        ("", "looks like `sqlite:jobs.db`"),
        ("jobs.db", "looks like `sqlite:jobs.db`"),
        (&format!("mysql://{host}/jobs"), "looks like `sqlite:jobs.db`"),
        (&format!("postgres:{host}"), "lacks `//`"),
        ("postgres://127.0.0.1:99999/jobs", "port"),
        (&format!("postgres://{host}/jobs?sslmode=sometimes"), "sometimes"),
        ("sqlite:", "names no file"),
        ("sqlite://", "names no file"),
        ("sqlite::memory:?mode=sideways", "sideways"),
    ] {
        assert_refused(Store::open(url).await, Invalid, words);
    }
}

#[tokio::test]
async fn a_refused_connection_names_the_server() {
    let host = format!("127.0.0.1:{}", free_port());
    let opened = Store::open(format!("postgres://me@{host}/jobs")).await;
    assert_refused(opened, ErrorKind::Store, &format!("{host}: Connection refused"));
}

#[tokio::test]
async fn a_file_that_is_no_database_is_left_untouched() {
    let directory = TempDir::new().unwrap();
    let (file, text) = (directory.path().join("notes.txt"), "Buy milk.\n".repeat(100));
    std::fs::write(&file, &text).unwrap();

    let opened = Store::open(format!("sqlite:{}", file.display())).await;

    assert_refused(opened, ErrorKind::Store, "notes.txt\": file is not a database");
    assert_eq!(std::fs::read_to_string(file).unwrap(), text);
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_missing_file_is_made_but_not_a_missing_directory() {
    let directory = TempDir::new().unwrap();
    let open = |name: &str| Store::open(format!("sqlite:{}/{name}", directory.path().display()));
    assert_refused(open("missing/jobs.db").await, ErrorKind::Store, "missing/jobs.db");
    assert_refused(open("jobs.db?mode=rw").await, ErrorKind::Store, "jobs.db");
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);

    assert_runs_a_job(open("my jobs.db").await.unwrap()).await;
    assert!(directory.path().join("my jobs.db").exists());
}

#[tokio::test]
async fn a_database_in_memory_lasts_as_long_as_its_store_and_is_its_alone() {
    let has_job =
        async |store| exists(&Database::node_on(store).start().await.unwrap(), "job").await;
    let store = Store::open("sqlite::memory:").await.unwrap();
    patiently(assert_runs_a_job(store.clone())).await;
    assert!(!has_job(Store::open("sqlite::memory:").await.unwrap()).await);
    assert!(has_job(store).await);
}

/// That is how applications' own tests use SQLite. The database ends with its last connection.
#[tokio::test]
async fn the_applications_database_in_memory_survives_a_shutdown() {
    let pool = PoolOptions::<sqlx::Sqlite>::new().max_connections(1);
    let pool = pool.connect("sqlite::memory:").await.unwrap();
    sqlx::raw_sql("CREATE TABLE customers (id INTEGER)").execute(&pool).await.unwrap();
    // Each round stops the node at another point in its first queries.
    for round in 0..20 {
        let store = Store::from_pool(pool.clone()).await.unwrap();
        let node = Database::node_on(store).start().await.unwrap();
        tokio::time::sleep(secs(round) / 2000).await;
        node.shutdown().await;
        sqlx::raw_sql("SELECT * FROM customers").execute(&pool).await.unwrap();
    }
}

async fn the_scheme_may_be_in_upper_case_and_the_url_in_spaces(database: &Database) {
    let (scheme, rest) = database.url.split_once(':').unwrap();
    let url = format!("  {}:{rest} \n", scheme.to_uppercase());
    assert_runs_a_job(Store::open(url).await.unwrap()).await;
    assert_eq!(database.sql("SELECT id FROM scheduler_jobs").await, ["job"]);
}

async fn many_nodes_open_an_empty_database_at_once(database: &Database) {
    let start = |url: String| async move {
        let declared = Job::for_handler("declared", "idle");
        Database::node_on(Store::open(url).await?).job(declared).start().await
    };
    let starting = JoinSet::from_iter((0..8).map(|_| start(database.url.clone())));
    let nodes = Vec::from_iter(starting.join_all().await.into_iter().map(Result::unwrap));

    assert_eq!(nodes[0].nodes().await.unwrap().len(), 8);
    assert_eq!(database.sql("SELECT id FROM scheduler_jobs").await, ["declared"]);
    assert_eq!(database.sql("SELECT 'row' FROM scheduler_format").await, ["row"]);
}

async fn a_pool_of_one_connection_is_enough(database: &Database) {
    async fn pool<DB: sqlx::Database>(url: &str) -> sqlx::Pool<DB> {
        PoolOptions::new().max_connections(1).connect(url).await.unwrap()
    }
    let store = match database.backend {
        Backend::Sqlite => Store::from_pool(pool::<sqlx::Sqlite>(&database.url).await).await,
        #[cfg(feature = "servers")]
        Backend::Postgres => Store::from_pool(pool::<sqlx::Postgres>(&database.url).await).await,
    };
    assert_runs_a_job(store.unwrap()).await;
}
