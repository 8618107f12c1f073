//! Calls the application's source, and turns a failure, panic or timeout into an error message.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use scheduler_core::internal::panic_message;

use super::JobSource;
use crate::model::source_object::{HandledPlan, SourceObject};

type Call<'a, T> = BoxFuture<'a, Result<T, String>>;

/// A type-erased [`JobSource`].
pub(super) trait AnySource: Send + Sync {
    fn list(&self, timeout: Duration) -> Call<'_, Vec<SourceObject>>;
    fn fetch<'a>(&'a self, id: &'a str, timeout: Duration) -> Call<'a, Option<SourceObject>>;
    fn mark_handled<'a>(&'a self, plan: &'a HandledPlan, timeout: Duration) -> Call<'a, ()>;
}

impl<S: JobSource> AnySource for S {
    fn list(&self, timeout: Duration) -> Call<'_, Vec<SourceObject>> {
        guard("list", timeout, async { JobSource::list(self).await.map_err(describe) })
    }

    fn fetch<'a>(&'a self, id: &'a str, timeout: Duration) -> Call<'a, Option<SourceObject>> {
        guard("fetch", timeout, async { JobSource::fetch(self, id).await.map_err(describe) })
    }

    fn mark_handled<'a>(&'a self, plan: &'a HandledPlan, timeout: Duration) -> Call<'a, ()> {
        let call = async { JobSource::mark_handled(self, plan).await.map_err(describe) };
        guard("mark_handled", timeout, call)
    }
}

fn describe(error: impl Display) -> String {
    format!("failed: {error:#}")
}

fn guard<'a, T: Send + 'a>(
    name: &'static str,
    timeout: Duration,
    call: impl Future<Output = Result<T, String>> + Send + 'a,
) -> Call<'a, T> {
    // The call is also dropped inside `catch_unwind`, in case its destructor panics.
    let timed = async move {
        let result = tokio::time::timeout(timeout, call).await;
        result.unwrap_or_else(|_| Err(format!("gave no answer in {timeout:?}")))
    };
    Box::pin(AssertUnwindSafe(timed).catch_unwind().map(move |result| {
        result
            .unwrap_or_else(|panic| Err(format!("panicked: {}", panic_message(panic))))
            .map_err(|reason| format!("`{name}` {reason}"))
    }))
}
