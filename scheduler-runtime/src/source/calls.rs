//! Calling the application's source, which may fail, panic or hang.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use scheduler_core::internal::panic_message;

use super::JobSource;
use crate::model::source_object::{HandledPlan, SourceObject};

type Call<'a, T> = BoxFuture<'a, Result<T, String>>;

/// A source of any type.
pub(super) trait AnySource: Send + Sync {
    fn list(&self, limit: Duration) -> Call<'_, Vec<SourceObject>>;
    fn fetch<'a>(&'a self, id: &'a str, limit: Duration) -> Call<'a, Option<SourceObject>>;
    fn mark_handled<'a>(&'a self, plan: &'a HandledPlan, limit: Duration) -> Call<'a, ()>;
}

impl<S: JobSource> AnySource for S {
    fn list(&self, limit: Duration) -> Call<'_, Vec<SourceObject>> {
        guard("list", limit, async { JobSource::list(self).await.map_err(describe) })
    }

    fn fetch<'a>(&'a self, id: &'a str, limit: Duration) -> Call<'a, Option<SourceObject>> {
        guard("fetch", limit, async { JobSource::fetch(self, id).await.map_err(describe) })
    }

    fn mark_handled<'a>(&'a self, plan: &'a HandledPlan, limit: Duration) -> Call<'a, ()> {
        let call = async { JobSource::mark_handled(self, plan).await.map_err(describe) };
        guard("mark_handled", limit, call)
    }
}

fn describe(error: impl Display) -> String {
    format!("failed: {error:#}")
}

fn guard<'a, T: Send + 'a>(
    name: &'static str,
    limit: Duration,
    call: impl Future<Output = Result<T, String>> + Send + 'a,
) -> Call<'a, T> {
    // The call is dropped inside the guard too.
    let limited = async move {
        let result = tokio::time::timeout(limit, call).await;
        result.unwrap_or_else(|_| Err(format!("gave no answer in {limit:?}")))
    };
    Box::pin(AssertUnwindSafe(limited).catch_unwind().map(move |result| {
        result
            .unwrap_or_else(|panic| Err(format!("panicked: {}", panic_message(panic))))
            .map_err(|why| format!("`{name}` {why}"))
    }))
}
