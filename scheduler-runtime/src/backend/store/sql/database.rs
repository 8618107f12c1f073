//! Opening a database. No message from here quotes a URL, because a URL may hold a password.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::dialect::{Dialect, Driver};
use super::registry::{DIALECTS, FEATURES};
use crate::model::error::Error;
use crate::support::connecting::explain;

#[derive(Clone)]
pub struct Database {
    pub(super) driver: Arc<dyn Driver>,
    pub(super) dialect: &'static Dialect,
    /// What messages call it.
    pub(super) name: Arc<str>,
    /// Its URL says that a pooler in transaction mode is in front of it.
    pub(super) is_behind_pooler: bool,
}

impl Database {
    pub(super) fn from_url(url: &str, may_create: bool) -> Result<Self, Error> {
        crate::environment::runtime::current_runtime()?;
        let scheme = url.trim().split_once(':').unwrap_or_default().0.to_lowercase();
        if let Some(dialect) = DIALECTS.iter().find(|own| own.url_schemes.contains(&&*scheme)) {
            return (dialect.open)(url, may_create);
        }
        let missing = FEATURES.iter().find(|(name, is_on)| !is_on && scheme.starts_with(name));
        Err(Error::invalid(match missing {
            Some((name, _)) => format!("this URL needs the `{name}` feature of scheduler-runtime"),
            None => "a store's URL looks like `sqlite:jobs.db` or `postgres://user:password@host/database`".into(),
        }))
    }

    /// Waits for a connection that is made outside the pool. The pool would keep retrying, and then
    /// report only that it had timed out.
    pub(super) async fn connect_directly<C>(
        &self,
        timeout: Duration,
        connecting: impl Future<Output = sqlx::Result<C>>,
    ) -> Result<C, Error> {
        let refuse = |why: String| Error::store(format!("can't open {}: {why}", self.name));
        // Tokio reports a missing I/O driver only by panicking.
        tokio::time::timeout(timeout, AssertUnwindSafe(connecting).catch_unwind())
            .await
            .map_err(|_| refuse(format!("no answer in {timeout:?}")))?
            .map_err(|_| Error::no_driver("I/O driver", "enable_io"))?
            .map_err(|error| refuse(explain(&error)).caused_by(error))
    }
}
