//! One transaction, or one lone query, on either database.
//!
//! Nothing outlasts a session on its connection: no setting, lock or prepared statement. A session
//! that isn't ended has its connection closed, since that may be dead or in mid-statement.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use scheduler_core::internal::Micros;
use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Executor};
use tokio::sync::OwnedMutexGuard;

use super::Store;
use super::database::Pool;
use super::row::{Row, Rows};
use super::schema::{OLDEST_READER, check_format};
use super::statement::{Arguments, Dialect, Params};
use crate::model::error::Error;
use crate::support::connecting::explain;

/// How long the database has to answer one statement. Large jobs of work are done in batches.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Session<'a> {
    pub(super) store: &'a Store,
    link: Link<'a>,
    /// The connection is fit for its next user.
    is_settled: bool,
    _turn: Option<OwnedMutexGuard<()>>,
    #[cfg(feature = "_store-in-virtual-time")]
    _stillness: Option<super::virtual_time::Stillness>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Snapshot,
    Write,
}

/// A session, and the answer to its first statement.
pub(super) struct Begun<'a>(pub Session<'a>, Rows);

pub enum Link<'a> {
    #[cfg(feature = "postgres")]
    Postgres(Held<'a, sqlx::Postgres>),
    #[cfg(feature = "sqlite")]
    Sqlite(Held<'a, sqlx::Sqlite>),
}

pub enum Held<'a, DB: sqlx::Database> {
    Pooled(PoolConnection<DB>),
    /// In a transaction that the application will end.
    Lent(&'a mut DB::Connection),
}

impl Store {
    /// A transaction that may write.
    pub(crate) async fn write(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Write, &format!("; {OLDEST_READER}")).await?.checked()
    }

    pub(crate) async fn read(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Read, &format!("; {OLDEST_READER}")).await?.checked()
    }

    /// As `read`, for a caller that waits no longer than `limit`, so that the server needn't either.
    pub(super) async fn read_within(&self, limit: Duration) -> Result<Session<'_>, Error> {
        let limit = format!(
            "; SET LOCAL lock_timeout = {0}; SET LOCAL statement_timeout = {0}",
            limit.as_millis()
        );
        let limit = self.database.dialect().choose(&*limit, "");
        self.begin(Access::Read, &format!("{limit}; {OLDEST_READER}")).await?.checked()
    }

    /// As `read`, and all of its statements see the same moment. On SQLite they always do.
    pub(crate) async fn snapshot(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Snapshot, &format!("; {OLDEST_READER}")).await?.checked()
    }

    /// `then` goes in the same exchange as the transaction's beginning.
    pub(super) async fn begin(&self, access: Access, then: &str) -> Result<Begun<'_>, Error> {
        let may_write = access == Access::Write;
        self.database.has_written.fetch_or(may_write, Relaxed);
        let mut session = self.connect(may_write).await?;
        let begin = match session.dialect() {
            Dialect::Postgres => self.begin_postgres(access),
            Dialect::Sqlite => if may_write { "BEGIN IMMEDIATE" } else { "BEGIN" }.to_owned(),
        };
        let rows = session.run_plain(begin + then).await?;
        Ok(Begun(session, rows))
    }

    /// The timeouts free the rows of a node that freezes in mid-transaction. Every statement is
    /// meant to follow an index, whatever the statistics say of a table that has just filled.
    fn begin_postgres(&self, access: Access) -> String {
        let level = if access == Access::Snapshot { "REPEATABLE READ" } else { "READ COMMITTED" };
        let (idle, busy) =
            ((self.lease / 2).clamp(PATIENCE / 4, PATIENCE).as_millis(), PATIENCE.as_millis());
        format!(
            "BEGIN ISOLATION LEVEL {level};
             SELECT set_config('idle_in_transaction_session_timeout', '{idle}', true),
                    set_config('tcp_user_timeout', '{busy}', true),
                    set_config('statement_timeout', '{busy}', true),
                    set_config('lock_timeout', '{busy}', true),
                    set_config('jit', 'off', true),
                    set_config('enable_seqscan', 'off', true),
                    set_config('enable_bitmapscan', 'off', true),
                    set_config('enable_hashjoin', 'off', true),
                    set_config('enable_mergejoin', 'off', true)"
        )
    }

    /// Runs a query that has no parameters, in one exchange and no transaction. `sql` is given
    /// the SQL for the time.
    pub(super) async fn ask(
        &self,
        may_write: bool,
        sql: impl FnOnce(&str) -> String,
    ) -> Result<Rows, Error> {
        let mut session = self.connect(may_write).await?;
        // The statements of one exchange are one transaction. PostgreSQL 12 applies a new
        // `statement_timeout` only from the next exchange, and `lock_timeout` at once.
        let limits = format!(
            "SELECT set_config('statement_timeout', '{0}', true), set_config('lock_timeout', '{0}', true);",
            PATIENCE.as_millis()
        );
        let sql = format!("{} {}", session.dialect().choose(&*limits, ""), sql(&session.now_sql()));
        let rows = session.run_plain(sql).await?;
        session.is_settled = true;
        Ok(rows)
    }

    /// Copies what this process has written from SQLite's write-ahead log into the database's file,
    /// so that the file is whole by itself. If that can't be done, the log still has it.
    pub(crate) async fn checkpoint(&self) {
        if self.database.dialect() != Dialect::Sqlite || !self.database.has_written.load(Relaxed) {
            return;
        }
        let copying = async {
            let mut session = self.connect(true).await?;
            let frames = session.run_plain("PRAGMA wal_checkpoint(PASSIVE)").await?.only()?;
            session.is_settled = frames.int(0)? == 0 && frames.int(1)? == frames.int(2)?;
            if !session.is_settled {
                // This waits for readers while it holds up writers, so it mustn't wait for long.
                // The connection is closed afterwards, with its setting.
                session.run_plain("PRAGMA busy_timeout = 500; PRAGMA wal_checkpoint(FULL)").await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = copying.await {
            tracing::debug!(%error, "the write-ahead log could not be copied into the file");
        }
    }

    /// Works inside the application's transaction.
    pub(crate) async fn join<'a>(&'a self, link: Link<'a>) -> Result<Session<'a>, Error> {
        if link.dialect() != self.database.dialect() {
            let name = &self.database.name;
            return Err(Error::invalid(format!("the transaction is not on the store, {name}")));
        }
        let mut session = Session {
            store: self,
            link,
            is_settled: false,
            _turn: None,
            #[cfg(feature = "_store-in-virtual-time")]
            _stillness: None,
        };
        // SQLite refuses the write lock to a transaction that has read, if anyone wrote meanwhile.
        let first = session.dialect().choose("", "UPDATE scheduler_fence SET next = next;");
        let rows = session.run_plain(format!("{first} {OLDEST_READER}")).await?;
        Begun(session, rows).checked()
    }

    async fn connect(&self, may_write: bool) -> Result<Session<'_>, Error> {
        #[cfg(feature = "_store-in-virtual-time")]
        let _stillness = self.keep_still().await;
        let _turn = match self.database.turn.clone().filter(|_| may_write) {
            Some(turn) => Some(turn.lock_owned().await),
            None => None,
        };
        let link = match &self.database.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => {
                if let Some(model) = &self.database.model {
                    pool.set_connect_options((*model.connect_options()).clone());
                }
                pool.acquire().await.map(Held::Pooled).map(Link::Postgres)
            }
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(pool) => pool.acquire().await.map(Held::Pooled).map(Link::Sqlite),
        };
        Ok(Session {
            store: self,
            link: link.map_err(|error| self.failure(&explain(&error)).caused_by(error))?,
            is_settled: false,
            _turn,
            #[cfg(feature = "_store-in-virtual-time")]
            _stillness,
        })
    }

    pub(super) fn failure(&self, why: &str) -> Error {
        Error::store(format!("{}: {why}", self.database.name))
    }
}

impl<'a> Begun<'a> {
    /// Every transaction checks, as a later release may upgrade the tables at any time.
    fn checked(self) -> Result<Session<'a>, Error> {
        check_format(self.1.only()?.int(0)?).map(|()| self.0)
    }
}

impl Session<'_> {
    pub async fn commit(self) -> Result<(), Error> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) {
        _ = self.end("ROLLBACK").await;
    }

    async fn end(mut self, word: &str) -> Result<(), Error> {
        if !self.link.is_lent() {
            self.run_plain(word).await?;
        }
        self.is_settled = true;
        Ok(())
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.link.dialect()
    }

    /// No parameters but the namespace, as `$1`.
    pub(super) fn params(&self) -> Params {
        let mut params = self.no_params();
        params.text(&self.store.namespace);
        params
    }

    pub(super) fn no_params(&self) -> Params {
        Params::new(match self.link {
            #[cfg(feature = "postgres")]
            Link::Postgres(_) => Arguments::Postgres(Default::default()),
            #[cfg(feature = "sqlite")]
            Link::Sqlite(_) => Arguments::Sqlite(Default::default()),
        })
    }

    /// The time by the database's clock, which for SQLite is this machine's.
    pub(super) fn now_sql(&self) -> String {
        #[cfg(feature = "_store-in-virtual-time")]
        if let Some(now) = self.store.virtual_now() {
            return format!("CAST({now} AS bigint)");
        }
        match self.dialect() {
            Dialect::Postgres => {
                "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)".into()
            }
            Dialect::Sqlite => Micros::to_string(&chrono::Utc::now().timestamp_micros()),
        }
    }

    pub(super) async fn run_plain(&mut self, sql: impl Into<String>) -> Result<Rows, Error> {
        self.run(sql.into(), self.no_params()).await
    }

    /// A transaction whose rows are refused is rolled back at once, since its caller is about to
    /// try some of them again, and must not find them still locked.
    pub(super) async fn run(&mut self, sql: String, params: Params) -> Result<Rows, Error> {
        let result = self.fetch(sql, params).await;
        if !self.link.is_lent() && result.as_ref().is_err_and(|error| error.row_refusal().is_some())
        {
            self.is_settled = self.fetch("ROLLBACK".into(), self.no_params()).await.is_ok();
        }
        result
    }

    async fn fetch(&mut self, sql: String, params: Params) -> Result<Rows, Error> {
        let is_plain = params.is_empty();
        macro_rules! fetch {
            ($held:expr, $arguments:expr, $row:path) => {{
                let (connection, sql) = ($held.connection(), AssertSqlSafe(sql));
                let rows = match is_plain {
                    true => connection.fetch_all(sqlx::raw_sql(sql)).await,
                    false => {
                        connection
                            .fetch_all(sqlx::query_with(sql, $arguments).persistent(false))
                            .await
                    }
                };
                rows.map(|rows| Rows(rows.into_iter().map($row).collect()))
            }};
        }
        let patience = if self.link.is_lent() { Duration::MAX } else { PATIENCE };
        let fetching = async {
            params.error.map_or(Ok(()), |error| Err(sqlx::Error::Encode(error)))?;
            match (&mut self.link, params.arguments) {
                #[cfg(feature = "postgres")]
                (Link::Postgres(held), Arguments::Postgres(own)) => {
                    fetch!(held, own, Row::Postgres)
                }
                #[cfg(feature = "sqlite")]
                (Link::Sqlite(held), Arguments::Sqlite(own)) => fetch!(held, own, Row::Sqlite),
                #[cfg(all(feature = "postgres", feature = "sqlite"))]
                _ => Err(sqlx::Error::Encode("the parameters are for another database".into())),
            }
        };
        tokio::time::timeout(patience, fetching)
            .await
            .map_err(|_| self.store.failure(&format!("no answer in {PATIENCE:?}")))?
            .map_err(|error| self.store.failure(&explain(&error)).caused_by(error))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        match &mut self.link {
            _ if self.is_settled => {}
            #[cfg(feature = "postgres")]
            Link::Postgres(held) => held.discard(),
            #[cfg(feature = "sqlite")]
            Link::Sqlite(held) => held.discard(),
        }
    }
}

impl Link<'_> {
    fn dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Dialect::Postgres,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Dialect::Sqlite,
        }
    }

    fn is_lent(&self) -> bool {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(held) => matches!(held, Held::Lent(_)),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(held) => matches!(held, Held::Lent(_)),
        }
    }
}

impl<DB: sqlx::Database> Held<'_, DB> {
    fn connection(&mut self) -> &mut DB::Connection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Lent(connection) => connection,
        }
    }

    fn discard(&mut self) {
        if let Self::Pooled(connection) = self {
            connection.close_on_drop();
        }
    }
}
