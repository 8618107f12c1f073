//! The rows that either database answers with.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use sqlx::Row as _;

use crate::model::error::Error;

pub(super) enum Row {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgRow),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteRow),
}

pub(super) struct Rows(pub Vec<Row>);

impl Row {
    pub fn maybe_int(&self, column: usize) -> Result<Option<i64>, Error> {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(row) => row.try_get_unchecked(column),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(row) => row.try_get_unchecked(column),
        }
        .map_err(unexpected)
    }

    /// SQLite keeps whatever bytes it was given, and one bad row must not fail its batch. A text
    /// that is owned has had bytes that aren't UTF-8 replaced.
    pub fn lossy(&self, column: usize) -> Result<Option<Cow<'_, str>>, Error> {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(row) => {
                row.try_get_unchecked(column).map(|text: Option<&str>| text.map(Cow::Borrowed))
            }
            #[cfg(feature = "sqlite")]
            Self::Sqlite(row) => row
                .try_get_unchecked(column)
                .map(|bytes: Option<&[u8]>| bytes.map(String::from_utf8_lossy)),
        }
        .map_err(unexpected)
    }

    pub fn maybe_text<T: for<'a> From<&'a str>>(&self, column: usize) -> Result<Option<T>, Error> {
        Ok(self.lossy(column)?.map(|text| T::from(&text)))
    }

    pub fn int(&self, column: usize) -> Result<i64, Error> {
        self.maybe_int(column)?.ok_or_else(|| unexpected("a number is null"))
    }

    pub fn text<T: for<'a> From<&'a str>>(&self, column: usize) -> Result<T, Error> {
        self.maybe_text(column)?.ok_or_else(|| unexpected("a text is null"))
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, Error> {
        serde_json::from_str(&self.lossy(column)?.unwrap_or_default()).map_err(unexpected)
    }
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn only(mut self) -> Result<Row, Error> {
        self.0.pop().ok_or_else(|| unexpected("a row is missing"))
    }

    pub fn map<T, C: FromIterator<T>>(
        self,
        read: impl Fn(&Row) -> Result<T, Error>,
    ) -> Result<C, Error> {
        self.0.iter().map(read).collect()
    }
}

fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::store(format!("the store's tables are not as the scheduler left them: {what}"))
}
