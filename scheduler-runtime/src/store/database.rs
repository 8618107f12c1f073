//! Connecting. No message from here holds a password, so none quotes a URL.

use std::sync::Arc;
#[cfg(feature = "postgres")]
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::pool::PoolOptions;
use tokio::sync::Mutex;

use super::session::PATIENCE;
use super::statement::Dialect;
use crate::error::Error;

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
}

#[derive(Clone)]
pub(super) enum Pool {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
}

impl Database {
    pub(super) fn from_url(url: &str) -> Result<Self, Error> {
        crate::startup::current_runtime()?;
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        let missing = |feature| {
            Error::invalid(format!("this URL needs the `{feature}` feature of scheduler-runtime"))
        };
        match scheme.to_lowercase().as_str() {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Self::postgres_at(rest),
            #[cfg(feature = "sqlite")]
            "sqlite" | "sqlite3" => Self::sqlite_at(rest),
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
    fn postgres_at(rest: &str) -> Result<Self, Error> {
        use sqlx::postgres::PgConnectOptions;

        let refuse = |why: &str| Error::invalid(format!("the PostgreSQL URL is not valid: {why}"));
        let rest = rest.strip_prefix("//").ok_or_else(|| refuse("it lacks `//`"))?;
        // Otherwise part of a password could pass for a host or a database, and be printed.
        let beyond_host = rest.split_once(['/', '?', '#']).unwrap_or_default().1;
        if beyond_host.contains('@') {
            return Err(refuse("percent-encode any `/`, `?`, `#` or `@` in a name or password"));
        }
        // sqlx would log a parameter that it doesn't know, and that could be a password.
        const KNOWN: &str = "application_name dbname host hostaddr options password port ssl-ca \
            ssl-cert ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert \
            statement-cache-capacity user";
        let pairs = rest.split_once('?').unwrap_or_default().1.split_terminator('&');
        let mut keys = pairs.filter_map(|pair| pair.split(['=', '[']).next());
        if keys.any(|key| !KNOWN.split(' ').any(|known| known == key)) {
            return Err(refuse(&format!("it has a parameter that is none of these: {KNOWN}")));
        }
        let options: PgConnectOptions = format!("postgres://{rest}")
            .parse()
            .map_err(|error: sqlx::Error| refuse(&error.to_string()))?;
        // PgBouncer refuses a connection that sets this.
        let options = options.extra_float_digits(None).disable_statement_logging();
        let pool = PoolOptions::new().acquire_timeout(PATIENCE / 2).connect_lazy_with(options);
        Ok(Self::postgres(pool))
    }

    #[cfg(feature = "sqlite")]
    fn sqlite_at(rest: &str) -> Result<Self, Error> {
        use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

        let refuse = |why: &str| Error::invalid(format!("the SQLite URL is not valid: {why}"));
        let options: SqliteConnectOptions = format!("sqlite:{rest}")
            .parse()
            .map_err(|error: sqlx::Error| refuse(&error.to_string()))?;
        // SQLite would make a temporary database for each connection.
        if options.get_filename().as_os_str().is_empty() {
            return Err(refuse("it names no file"));
        }
        let options = options
            .create_if_missing(!rest.contains("mode=rw") || rest.contains("mode=rwc"))
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .disable_statement_logging();
        // Connections to a database in memory share its table locks, and could deadlock.
        let is_in_memory = rest.contains(":memory:") || rest.contains("mode=memory");
        let pool = PoolOptions::new()
            .max_connections(if is_in_memory { 1 } else { 4 })
            .acquire_timeout(PATIENCE)
            .connect_lazy_with(options);
        Ok(Self::sqlite(pool))
    }

    /// Makes a first connection, for a clear error if none can be made.
    #[cfg_attr(not(feature = "sqlite"), expect(unused_mut))]
    pub(super) async fn greet(mut self) -> Result<Self, Error> {
        match self.pool.clone() {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                _ = sqlx::Connection::close(self.try_once(&*pool.connect_options()).await?).await;
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(pool) => {
                self._anchor =
                    Some(Arc::new(Mutex::new(self.try_once(&*pool.connect_options()).await?)));
            }
        }
        Ok(self)
    }

    /// A pool would try again and again, and then report only that it had timed out.
    async fn try_once<O: ConnectOptions<Connection: Sized>>(
        &self,
        options: &O,
    ) -> Result<O::Connection, Error> {
        let refuse = |why: String| Error::store(format!("can't open {}: {why}", self.name));
        tokio::time::timeout(PATIENCE, options.connect())
            .await
            .map_err(|_| refuse(format!("no answer in {PATIENCE:?}")))?
            .map_err(|error| refuse(explain(&error)))
    }

    #[cfg(feature = "postgres")]
    pub(super) fn postgres(pool: sqlx::PgPool) -> Self {
        let options = pool.connect_options();
        let socket = options.get_socket().map(|path| path.display().to_string());
        let host = socket.as_deref().unwrap_or(options.get_host());
        let name = format!("PostgreSQL at {}:{}", host.escape_debug(), options.get_port());
        Self { pool: Pool::Postgres(pool), name: name.into(), turn: None, _anchor: None }
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn sqlite(pool: sqlx::SqlitePool) -> Self {
        let name = format!("the SQLite database {:?}", pool.connect_options().get_filename());
        Self {
            pool: Pool::Sqlite(pool),
            name: name.into(),
            turn: Some(Arc::default()),
            _anchor: None,
        }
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
    pub(super) async fn listen(&self, channel: &str, hear: impl Fn(&str)) {
        match &self.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                // A connection of its own, since the application's pool may have few to spare.
                let options = Arc::unwrap_or_clone(pool.connect_options());
                let pool = PoolOptions::new().max_connections(1).connect_lazy_with(options);
                loop {
                    let listening = async {
                        let mut listener = sqlx::postgres::PgListener::connect_with(&pool).await?;
                        listener.listen(channel).await?;
                        loop {
                            hear(listener.recv().await?.payload());
                        }
                    };
                    let Err::<std::convert::Infallible, sqlx::Error>(error) = listening.await;
                    tracing::debug!(error = explain(&error), "can't listen; polling goes on");
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(_) => {}
        }
    }
}

pub(super) fn explain(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::PoolTimedOut => {
            "no connection could be had in time; it is down, or the pool is in use".to_owned()
        }
        error => error.to_string(),
    }
}
