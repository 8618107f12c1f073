//! Connections to SQLite, and the upkeep of its file.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use sqlx::pool::PoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection, SqlitePool};
use tokio::sync::Mutex;

use super::{BUSY, DIALECT, primary_code};
use crate::backend::store::sql::Store;
use crate::backend::store::sql::database::Database;
use crate::backend::store::sql::dialect::{Driver, WriteLock};
use crate::backend::store::sql::session::{Connection, Link, Session, TIMEOUT};
use crate::model::error::Error;

const BUSY_WAIT: Duration = Duration::from_millis(10);

const GROWING_TABLES: &str = "'scheduler_jobs', 'scheduler_queue', 'scheduler_runs', \
    'scheduler_holdings', 'scheduler_pauses', 'scheduler_workflows', 'scheduler_plans', 'scheduler_steps'";

struct Pool {
    pool: SqlitePool,
    /// SQLite has one writer at a time. Waiting here is quicker and fairer than its own retries.
    writer: Arc<Mutex<()>>,
    /// An in-memory database lasts only while it has a connection, and the pool's are closed on errors.
    keep_alive: Mutex<Option<SqliteConnection>>,
    has_written: AtomicBool,
}

pub(super) fn open(url: &str, may_create: bool) -> Result<Database, Error> {
    let rest = url.trim().split_once(':').unwrap_or_default().1;
    let refuse = |why: &str| Error::invalid(format!("the SQLite URL is not valid: {why}"));
    let options: SqliteConnectOptions = format!("sqlite:{rest}")
        .parse()
        .map_err(|error: sqlx::Error| refuse(&error.to_string()))?;
    // SQLite would make a temporary database for each connection.
    if options.get_filename().as_os_str().is_empty() {
        return Err(refuse("it names no file"));
    }
    let options = options.synchronous(SqliteSynchronous::Full).disable_statement_logging();
    // The journal mode is saved in the file, which may not be a store's.
    let options = match may_create {
        true => options
            .create_if_missing(!rest.contains("mode=rw") || rest.contains("mode=rwc"))
            .journal_mode(SqliteJournalMode::Wal),
        false => options.create_if_missing(false),
    };
    let is_in_memory = rest.contains(":memory:") || rest.contains("mode=memory");
    // SQLite would say only that it is unable to open it. It reads a `file:` name as a URI.
    let (file, is_path) = (options.get_filename(), !is_in_memory && !rest.contains("file:"));
    if !may_create && is_path && file.try_exists().is_ok_and(|exists| !exists) {
        return Err(Error::store(format!("can't open {}: there is no such file", name(file))));
    }
    // Connections to an in-memory database share its table locks, and could deadlock.
    let pool = PoolOptions::new().max_connections(if is_in_memory { 1 } else { 4 });
    Ok(from_pool(pool.acquire_timeout(TIMEOUT).connect_lazy_with(options)))
}

pub(crate) fn from_pool(pool: SqlitePool) -> Database {
    let name = name(pool.connect_options().get_filename()).into();
    let (writer, keep_alive, has_written) = Default::default();
    let driver = Arc::new(Pool { pool, writer, keep_alive, has_written });
    Database { driver, dialect: &DIALECT, name, is_behind_pooler: false }
}

fn name(file: &Path) -> String {
    format!("the SQLite database {file:?}")
}

#[async_trait]
impl Driver for Pool {
    async fn check_database(&self, store: &Store) -> Result<(), Error> {
        let options = self.pool.connect_options();
        let connecting = async {
            loop {
                match options.connect().await {
                    // SQLite doesn't wait for a lock while it turns WAL mode on in a new file.
                    Err(sqlx::Error::Database(error)) if primary_code(&*error) == Some(BUSY) => {}
                    result => return result,
                }
                tokio::time::sleep(BUSY_WAIT).await;
            }
        };
        let connection = store.database.connect_directly(TIMEOUT, connecting).await?;
        *self.keep_alive.lock().await = Some(connection);
        Ok(())
    }

    async fn acquire(&self, may_write: bool) -> sqlx::Result<(Link<'static>, Option<WriteLock>)> {
        self.has_written.fetch_or(may_write, Relaxed);
        let lock = if may_write { Some(Arc::clone(&self.writer).lock_owned().await) } else { None };
        Ok((Link::Sqlite(Connection::Pooled(self.pool.acquire().await?)), lock))
    }

    /// If an application runs `ANALYZE` while a table has a row or two, SQLite scans that table from
    /// then on, however it grows. Without statistics, every statement here uses an index.
    async fn forget_statistics(&self, session: &mut Session<'_>) -> Result<(), Error> {
        let sql = "SELECT name FROM sqlite_schema WHERE name IN ('sqlite_stat1', 'sqlite_stat4')";
        for table in session.run_plain(sql).await?.map::<String, Vec<_>>(|row| row.text(0))? {
            let sql = format!("DELETE FROM {table} WHERE tbl IN ({GROWING_TABLES}) RETURNING 1");
            if !session.run_plain(sql).await?.is_empty() {
                // Only a schema change makes every connection reload the statistics.
                let change = "CREATE VIEW scheduler_void AS SELECT 1; DROP VIEW scheduler_void";
                session.run_plain(change).await?;
            }
        }
        Ok(())
    }

    async fn checkpoint(&self, store: &Store) -> Result<(), Error> {
        if !self.has_written.load(Relaxed) {
            return Ok(());
        }
        let mut session = store.connect(true).await?;
        let frames = session.run_plain("PRAGMA wal_checkpoint(PASSIVE)").await?.only()?;
        session.is_reusable = frames.int(0)? == 0 && frames.int(1)? == frames.int(2)?;
        if !session.is_reusable {
            // A full checkpoint blocks writers while it waits for readers, so the wait is short.
            // The connection is closed afterwards, which discards the setting.
            session.run_plain("PRAGMA busy_timeout = 500; PRAGMA wal_checkpoint(FULL)").await?;
        }
        Ok(())
    }
}
