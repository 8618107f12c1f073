use std::fmt;

use scheduler_runtime::Store;
use scheduler_runtime::sqlx::{self, Connection, SqliteConnection};
use scheduler_store_tests::Postgres;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

/// A database, and the test's own way into it, which no proxy is in.
pub struct Database {
    pub url: String,
    pub store: Store,
    pub runtime: Runtime,
    /// Holds the file, for SQLite.
    directory: Option<TempDir>,
}

impl Database {
    pub fn at(url: String) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        // Dozens of a test's threads share this pool, and on a busy machine wait long for their turns.
        let own = match url.starts_with("postgres") {
            true => {
                let separator = if url.contains('?') { '&' } else { '?' };
                format!("{url}{separator}connect_timeout={}", super::PATIENCE.as_secs())
            }
            false => url.clone(),
        };
        let store = runtime.block_on(Store::open(own)).unwrap();
        Self { url, store, runtime, directory: None }
    }

    pub fn sqlite() -> Self {
        let directory = TempDir::new().unwrap();
        let url = format!("sqlite:{}", directory.path().join("jobs.db").display());
        Self { directory: Some(directory), ..Self::at(url) }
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
