//! Streams of notifications from a server, and the loop that keeps them connected.
//!
//! 1. A `Gap` follows each connection, and only once the server is recording for it. So a change is
//!    either made before the `Gap`, and seen by the reconciliation, or made after, and heard.
//! 2. Only this loop reconnects.
//! 3. Nothing is read ahead of the consumer but one batch.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod redis_reader;

use std::time::Duration;
use std::{fmt, vec};

use futures::stream::{self, StreamExt};

#[cfg(feature = "postgres")]
pub use self::postgres::PostgresSubscriber;
#[cfg(feature = "redis")]
pub use self::redis::RedisSubscriber;
use crate::model::notification::Notification;
use crate::support::backoff::Backoff;
use crate::support::sync_stream::SyncStream;

/// How long a connection may be idle before the server must show that it is still there.
const QUIET: Duration = Duration::from_secs(5);
/// How long the server then has to answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Something to listen to. Neither its name nor its errors hold a password.
trait Topic: fmt::Display + Send + Sync + 'static {
    type Link: Send;

    /// Whatever is published after this returns will be heard.
    fn connect(&self) -> impl Future<Output = Result<Self::Link, String>> + Send;

    /// Waits for news, or returns none after `QUIET` if the server is still there.
    fn hear(
        &self,
        link: &mut Self::Link,
    ) -> impl Future<Output = Result<Vec<Notification>, String>> + Send;
}

struct Subscription<T: Topic> {
    topic: T,
    link: Option<T::Link>,
    heard: vec::IntoIter<Notification>,
    backoff: Backoff,
    is_failing: bool,
}

/// An endless stream, which connects when it is first polled.
fn subscribe(topic: impl Topic) -> SyncStream<Notification> {
    let subscription = Subscription {
        topic,
        link: None,
        heard: vec::IntoIter::default(),
        backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
        is_failing: false,
    };
    let stream = stream::unfold(subscription, |mut this| async { Some((this.next().await, this)) });
    SyncStream::new(stream.boxed())
}

impl<T: Topic> Subscription<T> {
    async fn next(&mut self) -> Notification {
        loop {
            if let Some(notification) = self.heard.next() {
                return notification;
            }
            let limit = QUIET + PATIENCE;
            match tokio::time::timeout(limit, self.advance()).await {
                Ok(Ok(heard)) => self.heard = heard.into_iter(),
                Ok(Err(error)) => self.back_off(error).await,
                Err(_) => self.back_off(format!("no answer in {limit:?}")).await,
            }
        }
    }

    async fn advance(&mut self) -> Result<Vec<Notification>, String> {
        let Some(link) = &mut self.link else {
            self.link = Some(self.topic.connect().await?);
            if std::mem::take(&mut self.is_failing) {
                tracing::info!(to = %self.topic, "listening again");
            }
            return Ok(vec![Notification::Gap]);
        };
        let heard = self.topic.hear(link).await?;
        // Not on connecting, or a server that drops each connection would bring a flood of gaps.
        self.backoff.reset();
        Ok(heard)
    }

    async fn back_off(&mut self, error: String) {
        self.link = None;
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!(to = %self.topic, error, "can't listen, and will keep trying");
        } else {
            tracing::debug!(to = %self.topic, error, "still can't listen");
        }
        tokio::time::sleep(self.backoff.next()).await;
    }
}
