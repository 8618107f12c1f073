//! What a database has to provide. Each one implements these three in its own folder, and is
//! listed in [`registry`](super::registry).

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use smol_str::SmolStr;
use sqlx::error::DatabaseError;
use tokio::sync::OwnedMutexGuard;

use super::Store;
use super::database::Database;
use super::schema::VERSION;
use super::session::{Access, Link, Session};
use super::statement::{Bound, Column};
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
    pub begin: fn(Access, lease: Duration) -> String,
    /// Statements, each ending in `;`, to run first in the application's transaction.
    pub join: &'static str,
    /// Statements, each ending in `;`, that limit how long the rest of the transaction waits.
    pub timeouts: fn(Duration) -> String,
    /// The current time, in microseconds.
    pub now: fn() -> String,
    /// The column that holds a row's physical address, and its type.
    pub row_id: (&'static str, &'static str),
    /// Returns a `FOR UPDATE` clause as it is, or nothing if a writer locks the whole database.
    pub row_lock: fn(&'static str) -> &'static str,
    /// Forces the use of an index, if the planner needs that.
    pub index_hint: fn(index: &str) -> String,
    /// Selects `columns` from `jobs` (a `FROM` clause for `j`) once for each row of `r`, in order.
    pub search_each: fn(columns: &str, r: &str, jobs: &str, lock: &str) -> String,
    /// The function that returns the position of a substring.
    pub strpos: &'static str,
    /// The text with these hexadecimal UTF-8 bytes.
    pub from_hex: fn(&str) -> String,
    /// Aggregates a text column into a JSON array.
    pub json_array: fn(&str) -> String,
    /// A table of the texts in a JSON array, in the column `value`.
    pub json_elements: fn(&str) -> String,
    /// Reserves a block of fencing numbers, and returns the first.
    pub draw_fences: fn() -> String,
    /// Sends `$1` to the subscribers when the transaction commits.
    pub notify: Option<&'static str>,
    pub deadlock_code: Option<&'static str>,
    /// Whether an error is this database's, and is about the rows of the statement.
    pub is_row_error: fn(&dyn DatabaseError) -> bool,
}

/// A connection pool, and the operations that only some databases need.
#[async_trait]
pub(super) trait Driver: Send + Sync {
    /// Makes a first connection, and refuses a database that is unsuitable.
    async fn check_database(&self, store: &Store) -> Result<(), Error>;

    /// Returns a connection, with any lock that has to be held while it is in use.
    async fn acquire(&self, may_write: bool) -> sqlx::Result<(Link<'static>, Option<WriteLock>)>;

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

/// How text is read and how lists are bound. It is implemented for sqlx's type for the database.
pub(super) trait Codec: sqlx::Database {
    /// Returns an owned text only if it had to replace bytes that aren't UTF-8.
    fn text(row: &Self::Row, column: usize) -> sqlx::Result<Option<Cow<'_, str>>>;

    /// Binds a table named `r`, with a row for each item.
    fn table<T>(arguments: &mut Self::Arguments, items: &[T], columns: &[&[Column<T>]]) -> Bound;

    /// Binds `values`, and returns what follows a column to test that it is one of them.
    fn one_of(arguments: &mut Self::Arguments, values: &[SmolStr]) -> Bound;
}
