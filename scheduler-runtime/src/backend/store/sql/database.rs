//! Connecting. No message from here holds a password, so none quotes a URL.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::FutureExt;
use sqlx::ConnectOptions;
use sqlx::pool::PoolOptions;
use tokio::sync::Mutex;

use super::failure::is_busy;
use super::session::PATIENCE;
use super::statement::Dialect;
use crate::model::error::Error;
use crate::model::notification::Notification;
use crate::support::connecting::explain;

const BUSY_WAIT: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Database {
    pub(super) pool: Pool,
    /// Names it in messages.
    pub(super) name: Arc<str>,
    /// SQLite has one writer at a time. Waiting here is quicker and fairer than its own retries.
    pub(super) turn: Option<Arc<Mutex<()>>>,
    /// A SQLite database in memory lasts only as long as some connection to it, and the pool's
    /// are closed at any mishap.
    _anchor: Option<Arc<dyn Send + Sync>>,
    /// A transaction that may write has been begun through this handle or a clone of it.
    pub(super) has_written: Arc<AtomicBool>,
    #[cfg(feature = "postgres")]
    pub(super) extras: crate::support::postgres_url::UrlSettings,
    /// The pool whose options this one follows, since the application may change its password.
    #[cfg(feature = "postgres")]
    pub(super) model: Option<sqlx::PgPool>,
}

#[derive(Clone)]
pub(super) enum Pool {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
}

impl Database {
    #[cfg_attr(not(feature = "sqlite"), expect(unused_variables))]
    pub(super) fn from_url(url: &str, may_create: bool) -> Result<Self, Error> {
        crate::api::startup::current_runtime()?;
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        let missing = |feature| {
            Error::invalid(format!("this URL needs the `{feature}` feature of scheduler-runtime"))
        };
        match scheme.to_lowercase().as_str() {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Self::postgres_at(url),
            #[cfg(feature = "sqlite")]
            "sqlite" | "sqlite3" => Self::sqlite_at(rest, may_create),
            scheme if scheme.starts_with("postgres") && cfg!(not(feature = "postgres")) => {
                Err(missing("postgres"))
            }
            scheme if scheme.starts_with("sqlite") && cfg!(not(feature = "sqlite")) => {
                Err(missing("sqlite"))
            }
            _ => Err(Error::invalid(
                "a store's URL looks like `sqlite:jobs.db` or `postgres://user:password@host/database`",
            )),
        }
    }

    #[cfg(feature = "postgres")]
    fn postgres_at(url: &str) -> Result<Self, Error> {
        let (options, extras) = crate::support::postgres_url::parse(url)?;
        let pool =
            PoolOptions::new().acquire_timeout(extras.connect_timeout.unwrap_or(PATIENCE / 2));
        Ok(Self { extras, ..Self::postgres(pool.connect_lazy_with(options)) })
    }

    #[cfg(feature = "sqlite")]
    fn sqlite_at(rest: &str, may_create: bool) -> Result<Self, Error> {
        use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

        let refuse = |why: &str| Error::invalid(format!("the SQLite URL is not valid: {why}"));
        let options: SqliteConnectOptions = format!("sqlite:{rest}")
            .parse()
            .map_err(|error: sqlx::Error| refuse(&error.to_string()))?;
        // SQLite would make a temporary database for each connection.
        if options.get_filename().as_os_str().is_empty() {
            return Err(refuse("it names no file"));
        }
        let options = options.synchronous(SqliteSynchronous::Full).disable_statement_logging();
        // The journal's mode is kept in the file, which may not be a store's.
        let options = match may_create {
            true => options
                .create_if_missing(!rest.contains("mode=rw") || rest.contains("mode=rwc"))
                .journal_mode(SqliteJournalMode::Wal),
            false => options.create_if_missing(false),
        };
        let is_in_memory = rest.contains(":memory:") || rest.contains("mode=memory");
        // SQLite would say only that it is unable to open it. It reads a `file:` name as a URI.
        let file = options.get_filename();
        if !may_create
            && !is_in_memory
            && !rest.contains("file:")
            && file.try_exists().is_ok_and(|is| !is)
        {
            let name = sqlite_name(file);
            return Err(Error::store(format!("can't open {name}: there is no such file")));
        }
        // Connections to a database in memory share its table locks, and could deadlock.
        let pool = PoolOptions::new()
            .max_connections(if is_in_memory { 1 } else { 4 })
            .acquire_timeout(PATIENCE)
            .connect_lazy_with(options);
        Ok(Self::sqlite(pool))
    }

    /// Makes a first connection, for a clear error if none can be made.
    #[cfg_attr(not(feature = "sqlite"), expect(unused_mut))]
    pub(super) async fn connect_first(mut self) -> Result<Self, Error> {
        match self.pool.clone() {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                let patience = self.extras.connect_timeout.unwrap_or(PATIENCE);
                let connection = self.connect_alone(&*pool.connect_options(), patience).await?;
                _ = sqlx::Connection::close(connection).await;
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(pool) => {
                let connection = self.connect_alone(&*pool.connect_options(), PATIENCE).await?;
                self._anchor = Some(Arc::new(Mutex::new(connection)));
            }
        }
        Ok(self)
    }

    /// A pool would try again and again, and then report only that it had timed out.
    async fn connect_alone<O: ConnectOptions<Connection: Sized>>(
        &self,
        options: &O,
        patience: Duration,
    ) -> Result<O::Connection, Error> {
        let connecting = async {
            loop {
                match options.connect().await {
                    // SQLite doesn't wait for a lock as it turns WAL mode on in a new file.
                    Err(error) if is_busy(&error) => tokio::time::sleep(BUSY_WAIT).await,
                    result => return result,
                }
            }
        };
        let refuse = |why: String| Error::store(format!("can't open {}: {why}", self.name));
        // A panic is the only way in which Tokio tells that a driver is missing.
        tokio::time::timeout(patience, AssertUnwindSafe(connecting).catch_unwind())
            .await
            .map_err(|_| refuse(format!("no answer in {patience:?}")))?
            .map_err(|_| Error::no_driver("I/O driver", "enable_io"))?
            .map_err(|error| refuse(explain(&error)).caused_by(error))
    }

    #[cfg(feature = "postgres")]
    pub(super) fn postgres(pool: sqlx::PgPool) -> Self {
        let name = crate::support::connecting::postgres_name(&pool.connect_options());
        Self {
            pool: Pool::Postgres(pool),
            name: name.into(),
            turn: None,
            _anchor: None,
            has_written: Arc::default(),
            extras: Default::default(),
            model: None,
        }
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn sqlite(pool: sqlx::SqlitePool) -> Self {
        let name = sqlite_name(pool.connect_options().get_filename());
        Self {
            pool: Pool::Sqlite(pool),
            name: name.into(),
            turn: Some(Arc::default()),
            _anchor: None,
            has_written: Arc::default(),
            #[cfg(feature = "postgres")]
            extras: Default::default(),
            #[cfg(feature = "postgres")]
            model: None,
        }
    }

    /// The same database, on PostgreSQL through a few connections that nobody else can take.
    pub(super) fn reserved(&self) -> Self {
        match &self.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                let own = pool.options().clone().min_connections(0).max_connections(3);
                let own = own.acquire_timeout(self.extras.connect_timeout.unwrap_or(PATIENCE / 2));
                let own = own.connect_lazy_with((*pool.connect_options()).clone());
                Self { pool: Pool::Postgres(own), model: Some(pool.clone()), ..self.clone() }
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(_) => self.clone(),
        }
    }

    /// Closes the connections that `apart` made, and never the application's.
    pub(super) async fn close_reserved(&self) {
        #[cfg(feature = "postgres")]
        if let (Pool::Postgres(own), Some(_)) = (&self.pool, &self.model) {
            own.close().await;
        }
    }

    /// Whether its URL says that a pooler in transaction mode stands before it.
    pub(super) fn is_pooled(&self) -> bool {
        #[cfg(feature = "postgres")]
        return self.extras.is_pooled;
        #[cfg(not(feature = "postgres"))]
        false
    }

    pub(super) fn dialect(&self) -> Dialect {
        match self.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(_) => Dialect::Postgres,
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// Calls `hear` with each notification on `channel`. It returns only if there can be none.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub(super) async fn listen(&self, channel: &str, hear: impl Fn(Notification)) {
        match &self.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                use futures::StreamExt;

                if let Ok(subscriber) = crate::PostgresSubscriber::from_pool(pool, channel) {
                    subscriber.map(hear).collect().await
                }
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(_) => {}
        }
    }
}

#[cfg(feature = "sqlite")]
fn sqlite_name(file: &std::path::Path) -> String {
    format!("the SQLite database {file:?}")
}
