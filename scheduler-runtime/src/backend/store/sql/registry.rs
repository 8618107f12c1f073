//! The list of databases, and the enums that hold sqlx's types for whichever is in use.

use std::borrow::Cow;

use futures::TryStreamExt;
use sqlx::{Arguments as _, AssertSqlSafe, Either, Executor, Row as _};

use super::database::Database;
use super::dialect::{Codec, Dialect};
use super::row::Rows;
use super::sealed::{StorePool, StoreTransaction};
use super::session::Connection;
use super::statement::Value;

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

            /// Adds each statement's rows to `results`, up to any that fails. Without values, `sql`
            /// may hold several statements.
            pub(super) async fn fetch(
                &mut self,
                sql: String,
                values: Vec<Value>,
                results: &mut Vec<Rows>,
            ) -> sqlx::Result<()> {
                let (sql, mut rows) = (AssertSqlSafe(sql), Vec::new());
                match self {
                    $(#[cfg(feature = $feature)]
                    Self::$db(own) => {
                        let mut arguments = <sqlx::$db as sqlx::Database>::Arguments::default();
                        for value in values {
                            match value {
                                Value::Int(value) => arguments.add(value),
                                Value::Text(value) => arguments.add(value),
                            }
                            .map_err(sqlx::Error::Encode)?;
                        }
                        let mut stream = match arguments.len() {
                            0 => own.get().fetch_many(sqlx::raw_sql(sql)),
                            _ => own.get().fetch_many(sqlx::query_with(sql, arguments).persistent(false)),
                        };
                        while let Some(item) = stream.try_next().await? {
                            match item {
                                Either::Left(_) => results.push(Rows(std::mem::take(&mut rows))),
                                Either::Right(row) => rows.push(Row::$db(row)),
                            }
                        }
                    })*
                }
                Ok(())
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
