use std::fmt;
use std::sync::OnceLock;

use scheduler_runtime::Store;
use scheduler_runtime::sqlx::{self, Connection, PgConnection, SqliteConnection};
use scheduler_store_tests::Postgres;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

/// A database, and the test's own way into it, which no proxy is in.
pub struct Database {
    pub url: String,
    store: OnceLock<Store>,
    pub runtime: Runtime,
    /// Holds the file, for SQLite.
    directory: Option<TempDir>,
}

impl Database {
    pub fn at(url: String) -> Self {
        Self::unopened(url).opened()
    }

    pub fn sqlite() -> Self {
        Self::unopened_sqlite().opened()
    }

    /// The test makes no tables in it, and upgrades none, until it first looks at them.
    pub fn unopened(url: String) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { url, store: OnceLock::new(), runtime, directory: None }
    }

    pub fn unopened_sqlite() -> Self {
        let directory = TempDir::new().unwrap();
        let url = format!("sqlite:{}", directory.path().join("jobs.db").display());
        Self { directory: Some(directory), ..Self::unopened(url) }
    }

    fn opened(self) -> Self {
        self.store();
        self
    }

    pub fn is_open(&self) -> bool {
        self.store.get().is_some()
    }

    pub fn store(&self) -> &Store {
        self.store.get_or_init(|| {
            let url = &self.url;
            // Dozens of a test's threads share this pool, and on a busy machine wait long for their turns.
            let own = match url.starts_with("postgres") {
                true => {
                    let separator = if url.contains('?') { '&' } else { '?' };
                    format!("{url}{separator}connect_timeout={}", super::PATIENCE.as_secs())
                }
                false => url.clone(),
            };
            self.runtime.block_on(Store::open(own)).unwrap()
        })
    }

    /// Acts while no node has SQLite's one write lock. Nothing can take that from a frozen process.
    pub fn between_writes(&self, act: impl FnOnce()) {
        if self.directory.is_none() {
            return act();
        }
        self.runtime.block_on(async {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            let locking = sqlx::raw_sql("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE");
            locking.execute(&mut connection).await.unwrap();
            act();
            connection.close().await.unwrap();
        });
    }

    /// Runs a statement on PostgreSQL, and returns the first column, which must be text.
    pub fn postgres(&self, sql: &'static str) -> Vec<String> {
        self.runtime.block_on(async {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap()
        })
    }

    /// Crashes the server, acts, and starts it again.
    pub fn while_down<T>(server: &Postgres, act: impl FnOnce() -> T) -> T {
        server.crash();
        // This refuses connections as a free port does, but keeps other tests from being given it.
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(([127, 0, 0, 1], server.port()).into()).unwrap();
        let result = act();
        server.start();
        result
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.directory.is_some() { "SQLite" } else { "PostgreSQL" })
    }
}
