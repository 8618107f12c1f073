//! The application's own pools and transactions.

use super::database::Database;
use super::session::Link;

/// A pool that [`Store::from_pool`](super::Store::from_pool) takes: sqlx's `PgPool` or
/// `SqlitePool`. It can't be implemented outside this crate.
pub trait StorePool {
    #[doc(hidden)]
    fn into_database(self) -> Database;
}

/// A transaction in which jobs can be added and removed: sqlx's `Transaction`, on the store's
/// database. It can't be implemented outside this crate.
pub trait StoreTransaction: Send {
    #[doc(hidden)]
    fn lend(&mut self) -> Link<'_>;
}
