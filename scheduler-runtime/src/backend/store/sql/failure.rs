//! Classifies the database's errors by what can be done about them.

use std::error::Error as _;

use sqlx::error::DatabaseError;

use super::dialect::Dialect;
use super::registry::DIALECTS;
use crate::model::error::Error;

impl Error {
    fn database_error(&self) -> Option<&dyn DatabaseError> {
        self.source()?.downcast_ref::<sqlx::Error>()?.as_database_error()
    }

    /// Whether the database was reached, and answered with this error.
    pub(crate) fn is_from_database(&self) -> bool {
        self.database_error().is_some()
    }

    pub(super) fn is_deadlock(&self, dialect: &Dialect) -> bool {
        let code = self.database_error().and_then(DatabaseError::code);
        code.is_some() && code.as_deref() == dialect.deadlock_code
    }

    /// Whether a wait for a lock ran out.
    pub(crate) fn is_lock_timeout(&self) -> bool {
        let code = self.database_error().and_then(DatabaseError::code);
        code.is_some() && DIALECTS.iter().any(|own| own.lock_timeout_code == code.as_deref())
    }

    /// The database's message, if it refused something in the rows that it was given, as a
    /// constraint or a trigger does. The same statement may then succeed for other rows.
    pub(crate) fn row_refusal(&self) -> Option<&str> {
        let error = self.database_error()?;
        DIALECTS.iter().any(|dialect| (dialect.is_row_error)(error)).then(|| error.message())
    }
}
