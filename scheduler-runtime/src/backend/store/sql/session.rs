//! One transaction, or one query outside a transaction.
//!
//! A session leaves no setting, lock or prepared statement on its connection. If it is dropped
//! before it ends, its connection is closed, since that may be dead or in mid-statement.

use std::time::Duration;

use sqlx::pool::PoolConnection;

use super::Store;
use super::dialect::{Dialect, WriteLock};
pub(crate) use super::registry::Link;
use super::row::Rows;
use super::schema::{OLDEST_READER, check_format};
use super::statement::Params;
use super::virtual_time::ClockGuard;
use crate::model::error::Error;
use crate::support::connecting::explain;

/// How long the database has to answer one statement. Large operations run in batches.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Session<'a> {
    pub(super) store: &'a Store,
    link: Link<'a>,
    /// The connection can go back to the pool.
    pub(super) is_reusable: bool,
    _guards: (Option<WriteLock>, Option<ClockGuard>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Snapshot,
    Write,
}

pub enum Connection<'a, DB: sqlx::Database> {
    Pooled(PoolConnection<DB>),
    /// In a transaction that the application will end.
    Borrowed(&'a mut DB::Connection),
}

impl Store {
    /// Begins a transaction that may write.
    pub(crate) async fn write(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Write, "").await
    }

    pub(crate) async fn read(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Read, "").await
    }

    /// As `read`, but the server gives up on a statement after `limit`.
    pub(super) async fn read_within(&self, limit: Duration) -> Result<Session<'_>, Error> {
        self.begin(Access::Read, &(self.database.dialect.timeouts)(limit)).await
    }

    /// As `read`, but all of its statements see one snapshot.
    pub(crate) async fn snapshot(&self) -> Result<Session<'_>, Error> {
        self.begin(Access::Snapshot, "").await
    }

    /// Sends the statements in `setup` in the same round trip as `BEGIN`.
    async fn begin(&self, access: Access, setup: &str) -> Result<Session<'_>, Error> {
        let mut session = self.connect(access == Access::Write).await?;
        let begin = (session.dialect().begin)(access, self.lease);
        session.check_format_after(&format!("{begin}; {setup}")).await.map(|()| session)
    }

    /// Begins a transaction on tables that may not exist yet.
    pub(super) async fn begin_unchecked(&self, access: Access) -> Result<Session<'_>, Error> {
        let mut session = self.connect(access == Access::Write).await?;
        session.run_plain((session.dialect().begin)(access, self.lease)).await.map(|_| session)
    }

    /// Runs SQL without parameters, in one round trip. `sql` is given the expression for the time.
    pub(super) async fn query_once(
        &self,
        may_write: bool,
        sql: impl FnOnce(&str) -> String,
    ) -> Result<Rows, Error> {
        let mut session = self.connect(may_write).await?;
        // The statements of one round trip are one transaction, so the timeouts end with it.
        let sql = (session.dialect().timeouts)(TIMEOUT) + &sql(&session.now_sql());
        let rows = session.run_plain(sql).await?;
        session.is_reusable = true;
        Ok(rows)
    }

    /// Works inside the application's transaction.
    pub(crate) async fn join<'a>(&'a self, link: Link<'a>) -> Result<Session<'a>, Error> {
        if !std::ptr::eq(link.dialect(), self.database.dialect) {
            let name = &self.database.name;
            return Err(Error::invalid(format!("the transaction is not on the store, {name}")));
        }
        let mut session = Session { store: self, link, is_reusable: false, _guards: (None, None) };
        session.check_format_after(session.dialect().join).await.map(|()| session)
    }

    pub(super) async fn connect(&self, may_write: bool) -> Result<Session<'_>, Error> {
        let clock = self.hold_clock().await;
        let acquired = self.database.driver.acquire(may_write).await;
        let (link, lock) =
            acquired.map_err(|error| self.failure(&explain(&error)).caused_by(error))?;
        Ok(Session { store: self, link, is_reusable: false, _guards: (lock, clock) })
    }

    pub(super) fn failure(&self, why: &str) -> Error {
        Error::store(format!("{}: {why}", self.database.name))
    }
}

impl Session<'_> {
    /// Every transaction checks the format, as a later release may upgrade the tables at any time.
    async fn check_format_after(&mut self, statements: &str) -> Result<(), Error> {
        check_format(self.run_plain(format!("{statements} {OLDEST_READER}")).await?.only()?.int(0)?)
    }

    pub async fn commit(self) -> Result<(), Error> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) {
        _ = self.end("ROLLBACK").await;
    }

    async fn end(mut self, word: &str) -> Result<(), Error> {
        if !self.link.is_borrowed() {
            self.run_plain(word).await?;
        }
        self.is_reusable = true;
        Ok(())
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        self.store.database.dialect
    }

    /// Starts a list of parameters with the namespace as `$1`.
    pub(super) fn params(&self) -> Params {
        let mut params = self.no_params();
        params.text(&self.store.namespace);
        params
    }

    pub(super) fn no_params(&self) -> Params {
        Params { arguments: self.link.arguments(), error: None }
    }

    /// The SQL for the current time on the database's clock.
    pub(super) fn now_sql(&self) -> String {
        let simulated = self.store.virtual_now().map(|now| format!("CAST({now} AS bigint)"));
        simulated.unwrap_or_else(self.dialect().now)
    }

    pub(super) async fn run_plain(&mut self, sql: impl Into<String>) -> Result<Rows, Error> {
        self.run(sql.into(), self.no_params()).await
    }

    /// If the database refuses a row, this rolls back at once. The caller is about to retry some of
    /// the rows, and must not find them still locked.
    pub(super) async fn run(&mut self, sql: String, params: Params) -> Result<Rows, Error> {
        let result = self.fetch(sql, params).await;
        if !self.link.is_borrowed()
            && result.as_ref().is_err_and(|error| error.row_refusal().is_some())
        {
            self.is_reusable = self.fetch("ROLLBACK".into(), self.no_params()).await.is_ok();
        }
        result
    }

    async fn fetch(&mut self, sql: String, params: Params) -> Result<Rows, Error> {
        let timeout = if self.link.is_borrowed() { Duration::MAX } else { TIMEOUT };
        let fetching = async {
            params.error.map_or(Ok(()), |error| Err(sqlx::Error::Encode(error)))?;
            self.link.fetch(sql, params.arguments).await
        };
        tokio::time::timeout(timeout, fetching)
            .await
            .map_err(|_| self.store.failure(&format!("no answer in {TIMEOUT:?}")))?
            .map_err(|error| self.store.failure(&explain(&error)).caused_by(error))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.is_reusable {
            self.link.discard();
        }
    }
}

impl<DB: sqlx::Database> Connection<'_, DB> {
    pub(super) fn is_borrowed(&self) -> bool {
        matches!(self, Self::Borrowed(_))
    }

    pub(super) fn get(&mut self) -> &mut DB::Connection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Borrowed(connection) => connection,
        }
    }

    pub(super) fn discard(&mut self) {
        if let Self::Pooled(connection) = self {
            connection.close_on_drop();
        }
    }
}
