use std::any::Any;
use std::ops::Range;

use chrono::{DateTime, Utc};

/// Text that isn't a valid cron expression, zone, window or other setting.
///
/// The message names the offending text and what is allowed in its place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    message: String,
    span: Option<Range<usize>>,
}

impl ParseError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None }
    }

    pub(crate) fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }

    pub(crate) fn map_span(self, map: impl FnOnce(Range<usize>) -> Option<Range<usize>>) -> Self {
        Self { span: self.span.and_then(map), ..self }
    }

    /// The bytes of the input that are at fault, when the fault is in one part of it.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }
}

/// Why a trigger is invalid, or can't fire any more.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct TriggerError(Box<TriggerErrorKind>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TriggerErrorKind {
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the cron expression `{0}` can never match; to turn the trigger off, write `cron = \"-\"` \
         or leave the trigger out"
    )]
    NeverMatches(String),
    #[error("its lifetime ended at {0}")]
    Ended(DateTime<Utc>),
    #[error("its schedule has no firing left")]
    NothingLeft,
    #[error("its calendars exclude every firing that was searched")]
    AllExcluded,
    #[error(
        "its `window`, `days` and calendars exclude every slot that was searched; move its `anchor` \
         to a time that they allow"
    )]
    AnchorExcluded,
    #[error("the schedule answered {answer}, which is not after its last slot, {last}")]
    NotAdvancing { answer: DateTime<Utc>, last: DateTime<Utc> },
    #[error("the schedule panicked: {0}")]
    Panicked(String),
}

impl TriggerError {
    /// Whether the trigger is valid but has expired: its lifetime is over, or its schedule has no
    /// firing left.
    pub fn is_expired(&self) -> bool {
        matches!(*self.0, TriggerErrorKind::Ended(_) | TriggerErrorKind::NothingLeft)
    }
}

impl From<TriggerErrorKind> for TriggerError {
    fn from(kind: TriggerErrorKind) -> Self {
        Self(Box::new(kind))
    }
}

/// The text of a caught panic.
pub fn panic_message(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => match payload.downcast::<&str>() {
            Ok(text) => (*text).to_owned(),
            Err(payload) => {
                // Any other payload has a destructor that may itself panic.
                let dropping = std::panic::AssertUnwindSafe(|| drop(payload));
                std::mem::forget(std::panic::catch_unwind(dropping));
                "the panic carried no message".to_owned()
            }
        },
    }
}
