use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use scheduler_runtime::Notification;
pub use scheduler_runtime::Notification::Gap;
use scheduler_runtime::sqlx::{self, AssertSqlSafe, Connection, PgConnection};
use tempfile::NamedTempFile;
use tracing::subscriber::DefaultGuard;
use tracing::{Dispatch, Level};

pub trait Subscriber: Stream<Item = Notification> + Send + Unpin + Debug + 'static {}
impl<S: Stream<Item = Notification> + Send + Unpin + Debug + 'static> Subscriber for S {}

/// Only turns a hang into a failure.
pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("the test hangs")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    patiently(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub fn changed(id: impl ToString) -> Notification {
    Notification::Changed(id.to_string())
}

pub async fn hears(subscriber: &mut impl Subscriber, all: impl IntoIterator<Item = Notification>) {
    for expected in all {
        assert_eq!(patiently(subscriber.next()).await, Some(expected));
    }
}

pub async fn listening<S: Subscriber>(mut subscriber: S) -> S {
    hears(&mut subscriber, [Gap]).await;
    subscriber
}

pub async fn sql(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

/// A name for a channel or table that no other run of the tests has.
pub fn unique(name: &str) -> String {
    format!("{name}_{}", std::process::id())
}

/// All that this thread logs.
pub struct Log {
    file: NamedTempFile,
    _listening: (DefaultGuard, Dispatch),
}

impl Log {
    pub fn new() -> Self {
        let file = NamedTempFile::new().unwrap();
        // With one subscriber only, tracing would let other tests' threads switch call sites off.
        let second = Dispatch::new(tracing_subscriber::registry());
        let log = tracing_subscriber::fmt().with_max_level(Level::TRACE);
        let log = log.with_writer(Arc::new(file.reopen().unwrap())).finish();
        Self { file, _listening: (tracing::subscriber::set_default(log), second) }
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(self.file.path()).unwrap()
    }

    /// Polls the subscriber, which must yield nothing, until `words` have been logged.
    pub async fn shows(&self, subscriber: &mut impl Subscriber, words: &str) {
        tokio::select! {
            heard = subscriber.next() => panic!("{heard:?} came before {words:?}: {}", self.text()),
            () = until(async || self.text().contains(words)) => {}
        }
    }
}
