//! Telling the database's errors apart by what can be done about them.

use std::error::Error as _;

use sqlx::error::DatabaseError;

use crate::model::error::Error;

/// The classes of SQLSTATE that say nothing of the rows being written: those of the connection,
/// the transaction, the role, the schema and the server.
const GENERAL_CLASSES: [&str; 11] =
    ["08", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58"];

/// SQLite's primary result codes.
const BUSY: u8 = 5;
const ABOUT_A_ROW: [u8; 3] = [18, 19, 20];

/// SQLite's codes are numbers of up to four digits, and PostgreSQL's have five characters.
fn sqlite_code(error: &dyn DatabaseError) -> Option<u8> {
    let extended: u16 = error.code().filter(|code| code.len() < 5)?.parse().ok()?;
    Some(extended as u8)
}

/// Whether the error comes from a row security policy or from a function, such as a trigger's. Those
/// can refuse one row with any SQLSTATE.
#[cfg(feature = "postgres")]
fn is_owners_rule(error: &dyn DatabaseError) -> bool {
    error.try_downcast_ref::<sqlx::postgres::PgDatabaseError>().is_some_and(|error| {
        matches!(error.routine(), Some("ExecWithCheckOptions" | "exec_stmt_raise"))
            || error.code().starts_with("42") && error.r#where().is_some()
    })
}

#[cfg(not(feature = "postgres"))]
fn is_owners_rule(_: &dyn DatabaseError) -> bool {
    false
}

pub(super) fn is_busy(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(sqlite_code) == Some(BUSY)
}

impl Error {
    fn database_error(&self) -> Option<&dyn DatabaseError> {
        self.source()?.downcast_ref::<sqlx::Error>()?.as_database_error()
    }

    /// Whether the database was reached, and answered with this error.
    pub(crate) fn is_from_database(&self) -> bool {
        self.database_error().is_some()
    }

    pub(super) fn is_deadlock(&self) -> bool {
        self.database_error().and_then(DatabaseError::code).is_some_and(|code| code == "40P01")
    }

    /// The database's words, if it refused something in the rows that it was given, as a constraint
    /// or a trigger does. The same statement may then succeed for other rows.
    pub(crate) fn row_refusal(&self) -> Option<&str> {
        let error = self.database_error()?;
        let is_about_a_row = match sqlite_code(error) {
            Some(code) => ABOUT_A_ROW.contains(&code),
            None => !GENERAL_CLASSES.contains(&error.code()?.get(..2)?) || is_owners_rule(error),
        };
        is_about_a_row.then(|| error.message())
    }
}
