//! What a database has to provide. Each one implements these three in its own folder, and is
//! listed in [`registry`](super::registry).

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use sqlx::error::DatabaseError;
use tokio::sync::OwnedMutexGuard;

use super::Store;
use super::database::Database;
use super::schema::VERSION;
use super::session::{Access, Link, Session};
use super::statement::{Params, Table, Value};
use crate::model::error::Error;
use crate::model::notification::Notification;

/// The SQL and the error codes that differ between databases.
pub(super) struct Dialect {
    pub url_schemes: &'static [&'static str],
    /// Makes a pool for a URL, without connecting.
    pub open: fn(url: &str, may_create: bool) -> Result<Database, Error>,
    /// Each ends by setting `scheduler_format`. A released migration is never edited.
    pub migrations: [&'static str; VERSION as usize],
    /// Keeps other migrations out, if a write transaction alone doesn't.
    pub migration_lock: Option<&'static str>,
    /// Returns a row if `scheduler_format` exists.
    pub has_tables: &'static str,
    /// Returns a sentence for each thing that keeps this role from seeing the tables.
    pub access_advice: Option<&'static str>,
    /// Returns a `GRANT` statement for each table on which this role lacks what a node needs.
    pub missing_grants: Option<&'static str>,
    /// The statements that begin a transaction.
    pub begin: fn(Access, lease: Duration) -> Vec<String>,
    /// A statement to run first in the application's transaction.
    pub join: Option<&'static str>,
    /// A statement that limits how long the rest of the transaction waits. Zero means no limit.
    pub timeouts: fn(Duration) -> Option<String>,
    /// A statement that limits how long the rest of the transaction may be idle, if nothing does yet.
    pub idle_timeout: fn(Duration) -> Option<String>,
    /// Present if the database is across a network. Statements then go several to a round trip, and
    /// this writes their values.
    pub literal: Option<fn(&Value, &mut String)>,
    /// Passes rows to a statement, as a table named `r`.
    pub table: fn(&Table<'_>, &mut Params) -> String,
    /// What follows a column to test that it is among the results of a query.
    pub one_of: fn(query: &str) -> String,
    /// The time in microseconds. It is the same throughout a round trip, so an index can use it.
    pub now: fn() -> String,
    /// The time in microseconds, after any wait for a lock earlier in the round trip.
    pub clock: fn() -> String,
    /// The column that holds a row's physical address, and its type.
    pub row_id: (&'static str, &'static str),
    /// Returns a `FOR UPDATE` clause as it is, or nothing if a writer locks the whole database.
    pub row_lock: fn(&'static str) -> &'static str,
    /// The functions that take a numbered lock until the transaction ends: one that waits, and one that
    /// returns whether it was free. Absent if a writer locks the whole database.
    pub advisory_lock: Option<[&'static str; 2]>,
    /// Forces the use of an index, if the planner needs that.
    pub index_hint: fn(index: &str) -> String,
    /// Selects `columns` from the rows that `search` finds in `table`, once for each row of `r`, in order.
    pub search_each: fn(columns: &str, r: &str, table: Aliased, search: &str, lock: &str) -> String,
    /// Tests that two keys are equal, in a way that makes a join look the first up by the second.
    pub look_up: fn(&str, &str) -> String,
    /// Given a table `r` and a condition, deletes the rows `q` of the queue that meet it, and returns their
    /// fences.
    pub delete_runs: fn(&str, &str) -> String,
    /// The statements that move runs from the queue to the history. The last returns their fences.
    pub move_runs: fn(&Move<'_>) -> Vec<String>,
    /// The function that returns the position of a substring.
    pub strpos: &'static str,
    /// Aggregates a column into a JSON array.
    pub json_array: fn(&str) -> String,
    /// A table of the texts in a JSON array, in the column `value`.
    pub json_elements: fn(&str) -> String,
    /// Reserves a block of fencing numbers, and returns the first.
    pub draw_fences: fn() -> String,
    /// Moves the fencing numbers above any that another copy of the tables can have given out, if
    /// they start below [`LIFTED`](super::fences::LIFTED). Absent if they are kept in a table.
    pub lift_fences: Option<[&'static str; 2]>,
    /// The current transaction's number.
    pub transaction_id: &'static str,
    /// Tests, in a write transaction, that the one with the number `r.value` has ended.
    pub has_ended: &'static str,
    /// Sends `$1` to the subscribers when the transaction commits.
    pub notify: Option<&'static str>,
    /// Whether an error says that a row's lock didn't come in time.
    pub lock_timeout_code: Option<&'static str>,
    pub deadlock_code: Option<&'static str>,
    /// Whether an error is this database's, and is about the rows of the statement.
    pub is_row_error: fn(&dyn DatabaseError) -> bool,
}

/// A table's name and its alias.
pub(super) type Aliased = (&'static str, &'static str);

/// What [`Dialect::move_runs`] is made from. Its expressions use the queue `q` and the table `r`.
pub(super) struct Move<'a> {
    pub r: &'a str,
    /// Matches a row of `q` to one of `r`.
    pub condition: &'a str,
    /// The history's columns, and the expression for each.
    pub columns: (&'a str, &'a str),
    /// Tests that the run goes into the history.
    pub is_recorded: &'a str,
}

/// A connection pool, and the operations that only some databases need.
#[async_trait]
pub(super) trait Driver: Send + Sync {
    /// Makes a first connection, and refuses a database that is unsuitable.
    async fn check_database(&self, store: &Store) -> Result<(), Error>;

    /// Returns a connection, with any lock that has to be held while it is in use.
    async fn acquire(&self, may_write: bool) -> sqlx::Result<(Link<'static>, Option<WriteLock>)>;

    /// Whether the pool is the application's, which may log each statement's text.
    fn may_log_statements(&self) -> bool {
        false
    }

    /// A small pool on the same database that the application can't exhaust.
    fn reserved(&self) -> Option<Arc<dyn Driver>> {
        None
    }

    /// Closes a pool that `reserved` made, and never the application's.
    async fn close_reserved(&self) {}

    /// Receives what [`Dialect::notify`] sends.
    fn subscribe(&self) -> Option<BoxStream<'static, Notification>> {
        None
    }

    /// Deletes planner statistics that would lead to table scans.
    async fn forget_statistics(&self, _: &mut Session<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Copies what this process has written from the write-ahead log into the database's file.
    async fn checkpoint(&self, _: &Store) -> Result<(), Error> {
        Ok(())
    }
}

pub(super) type WriteLock = OwnedMutexGuard<()>;

/// How text is read. It is implemented for sqlx's type for the database.
pub(super) trait Codec: sqlx::Database {
    /// Returns an owned text only if it had to replace bytes that aren't UTF-8.
    fn text(row: &Self::Row, column: usize) -> sqlx::Result<Option<Cow<'_, str>>>;
}
