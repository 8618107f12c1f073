//! The list of databases, and the enums that hold sqlx's types for whichever is in use.

use std::borrow::Cow;

use smol_str::SmolStr;
use sqlx::{Arguments as _, AssertSqlSafe, Executor, Row as _};

use super::database::Database;
use super::dialect::{Codec, Dialect};
use super::row::Rows;
use super::sealed::{StorePool, StoreTransaction};
use super::session::Connection;
use super::statement::{Bound, Column, bind};

/// Takes each database's Cargo feature, its module, and sqlx's type for it.
macro_rules! databases {
    ($(($feature:literal, $module:ident, $db:ident)),*) => {
        pub(super) static DIALECTS: &[&Dialect] =
            &[$(#[cfg(feature = $feature)] &super::$module::DIALECT),*];

        /// Each database's feature, and whether it is enabled.
        pub(super) const FEATURES: &[(&str, bool)] = &[$(($feature, cfg!(feature = $feature))),*];

        /// A connection to any of the databases.
        pub enum Link<'a> { $(#[cfg(feature = $feature)] $db(Connection<'a, sqlx::$db>)),* }

        pub(super) enum Row { $(#[cfg(feature = $feature)] $db(<sqlx::$db as sqlx::Database>::Row)),* }

        pub(super) enum Arguments {
            $(#[cfg(feature = $feature)] $db(<sqlx::$db as sqlx::Database>::Arguments)),*
        }

        impl Link<'_> {
            pub(super) fn dialect(&self) -> &'static Dialect {
                match self { $(#[cfg(feature = $feature)] Self::$db(_) => &super::$module::DIALECT),* }
            }

            pub(super) fn is_borrowed(&self) -> bool {
                match self { $(#[cfg(feature = $feature)] Self::$db(own) => own.is_borrowed()),* }
            }

            pub(super) fn discard(&mut self) {
                match self { $(#[cfg(feature = $feature)] Self::$db(own) => own.discard()),* }
            }

            pub(super) fn arguments(&self) -> Arguments {
                match self {
                    $(#[cfg(feature = $feature)] Self::$db(_) => Arguments::$db(Default::default())),*
                }
            }

            /// Without arguments, `sql` may hold several statements.
            pub(super) async fn fetch(&mut self, sql: String, arguments: Arguments) -> sqlx::Result<Rows> {
                let sql = AssertSqlSafe(sql);
                match (self, arguments) {
                    $(#[cfg(feature = $feature)]
                    (Self::$db(own), Arguments::$db(arguments)) => {
                        let rows = match arguments.len() {
                            0 => own.get().fetch_all(sqlx::raw_sql(sql)),
                            _ => own.get().fetch_all(sqlx::query_with(sql, arguments).persistent(false)),
                        };
                        Ok(Rows(rows.await?.into_iter().map(Row::$db).collect()))
                    })*
                    #[allow(unreachable_patterns, reason = "a build may have only one database")]
                    _ => Err(sqlx::Error::Encode("the parameters are for another database".into())),
                }
            }
        }

        impl Row {
            pub fn decode_int(&self, column: usize) -> sqlx::Result<Option<i64>> {
                match self { $(#[cfg(feature = $feature)] Self::$db(row) => row.try_get_unchecked(column)),* }
            }

            pub fn decode_text(&self, column: usize) -> sqlx::Result<Option<Cow<'_, str>>> {
                match self { $(#[cfg(feature = $feature)] Self::$db(row) => sqlx::$db::text(row, column)),* }
            }
        }

        impl Arguments {
            pub fn int(&mut self, value: i64) -> Bound {
                match self { $(#[cfg(feature = $feature)] Self::$db(own) => bind(own, value)),* }
            }

            pub fn text(&mut self, value: &str) -> Bound {
                match self { $(#[cfg(feature = $feature)] Self::$db(own) => bind(own, value)),* }
            }

            pub fn table<T>(&mut self, items: &[T], columns: &[&[Column<T>]]) -> Bound {
                match self {
                    $(#[cfg(feature = $feature)] Self::$db(own) => sqlx::$db::table(own, items, columns)),*
                }
            }

            pub fn one_of(&mut self, values: &[SmolStr]) -> Bound {
                match self { $(#[cfg(feature = $feature)] Self::$db(own) => sqlx::$db::one_of(own, values)),* }
            }
        }

        $(#[cfg(feature = $feature)]
        impl StorePool for sqlx::Pool<sqlx::$db> {
            fn into_database(self) -> Database {
                super::$module::from_pool(self)
            }
        }

        #[cfg(feature = $feature)]
        impl StoreTransaction for sqlx::Transaction<'_, sqlx::$db> {
            fn lend(&mut self) -> Link<'_> {
                Link::$db(Connection::Borrowed(&mut **self))
            }
        })*
    };
}

databases!(("postgres", postgres, Postgres), ("sqlite", sqlite, Sqlite));
