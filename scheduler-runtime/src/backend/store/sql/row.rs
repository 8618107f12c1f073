//! The rows that a statement returns.

use crate::model::run::RunId;
use std::borrow::Cow;

use serde::de::DeserializeOwned;

pub(super) use super::registry::Row;
use crate::model::error::Error;

#[derive(Default)]
pub(super) struct Rows(pub Vec<Row>);

impl Row {
    pub fn maybe_int(&self, column: usize) -> Result<Option<i64>, Error> {
        self.decode_int(column).map_err(unexpected)
    }

    /// Returns an owned text only if it had to replace bytes that aren't UTF-8.
    pub fn lossy(&self, column: usize) -> Result<Option<Cow<'_, str>>, Error> {
        self.decode_text(column).map_err(unexpected)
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

    pub fn is_set(&self, column: usize) -> Result<bool, Error> {
        Ok(self.maybe_int(column)? == Some(1))
    }

    /// The run whose `job_key` is in this column, and whose `number` is in the next.
    pub fn run_id(&self, column: usize) -> Result<RunId, Error> {
        Ok(RunId {
            job: self.int(column)?.cast_unsigned(),
            number: self.int(column + 1)?.cast_unsigned(),
        })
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
