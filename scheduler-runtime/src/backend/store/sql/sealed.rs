//! The application's own pools and transactions.

use super::database::Database;
use super::session::{Held, Link};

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

macro_rules! accept {
    ($feature:literal, $database:ident, $constructor:ident) => {
        #[cfg(feature = $feature)]
        impl StorePool for sqlx::Pool<sqlx::$database> {
            fn into_database(self) -> Database {
                Database::$constructor(self)
            }
        }

        #[cfg(feature = $feature)]
        impl StoreTransaction for sqlx::Transaction<'_, sqlx::$database> {
            fn lend(&mut self) -> Link<'_> {
                Link::$database(Held::Lent(&mut **self))
            }
        }
    };
}

accept!("postgres", Postgres, postgres);
accept!("sqlite", Sqlite, sqlite);
