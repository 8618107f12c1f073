//! How the program ends.

use scheduler_console::__json::ErrorView;
use scheduler_runtime::{Error, ErrorKind, Outcome};

/// Scripts depend on these numbers, so none is ever given another meaning.
#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    /// The command worked, and what it has to tell is bad.
    BadNews = 1,
    Invalid = 2,
    NotFound = 3,
    Unavailable = 4,
    CutShort = 5,
    StillGoing = 6,
    Other = 7,
}

pub struct Failure {
    pub exit: Exit,
    pub error: ErrorView,
    /// Lines for people only, under the message.
    pub detail: String,
}

impl From<&Outcome> for Exit {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Done,
            Outcome::Cancelled(_) | Outcome::Skipped(_) => Self::CutShort,
            _ => Self::BadNews,
        }
    }
}

impl Failure {
    pub fn new(exit: Exit, kind: &'static str, message: impl ToString) -> Self {
        let error = ErrorView { kind, message: message.to_string() };
        Self { exit, error, detail: String::new() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Exit::Invalid, "invalid", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(Exit::NotFound, "not_found", message)
    }

    pub fn system(message: impl ToString) -> Self {
        Self::new(Exit::Other, "system", message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.kind() {
            ErrorKind::Invalid => Exit::Invalid,
            ErrorKind::NotFound => Exit::NotFound,
            ErrorKind::Store => Exit::Unavailable,
            _ => Exit::Other,
        };
        Self { exit, error: (&error).into(), detail: String::new() }
    }
}

impl From<clap::Error> for Failure {
    fn from(error: clap::Error) -> Self {
        let whole = error.to_string();
        let (message, detail) = match whole.strip_prefix("error: ") {
            Some(text) => text.split_once("\n\n").unwrap_or((text, "")),
            // With no arguments at all, clap's error is the help.
            None => ("a command is needed", &*whole),
        };
        let message = message.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        Self { detail: detail.to_owned(), ..Self::invalid(message) }
    }
}
