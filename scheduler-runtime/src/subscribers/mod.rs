//! Streams of notifications from a server, and the loop that keeps them connected.
//!
//! 1. Each connection yields a `Gap`, but only once the server is recording notifications for it.
//!    So a change is either made before the `Gap`, and found by the poll that the `Gap` causes, or
//!    made after it, and delivered.
//! 2. Only this loop reconnects.
//! 3. At most one batch is read ahead of the consumer.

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
use crate::model::sync_stream::SyncStream;
use crate::support::backoff::Backoff;

/// How long a connection may be idle before it is checked.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server has to answer that check.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// A channel or stream to subscribe to. Its name and its errors never contain a password.
trait Topic: fmt::Display + Send + Sync + 'static {
    type Connection: Send;

    /// Connects and subscribes. Everything that is published after this returns will be received.
    fn connect(&self) -> impl Future<Output = Result<Self::Connection, String>> + Send;

    /// Waits for notifications. Returns an empty batch after `IDLE_TIMEOUT` if the server still
    /// answers.
    fn receive(
        &self,
        connection: &mut Self::Connection,
    ) -> impl Future<Output = Result<Vec<Notification>, String>> + Send;
}

struct Subscription<T: Topic> {
    topic: T,
    connection: Option<T::Connection>,
    batch: vec::IntoIter<Notification>,
    backoff: Backoff,
    is_failing: bool,
}

/// An endless stream, which connects when it is first polled.
fn subscribe(topic: impl Topic) -> SyncStream<Notification> {
    let subscription = Subscription {
        topic,
        connection: None,
        batch: vec::IntoIter::default(),
        backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
        is_failing: false,
    };
    let stream = stream::unfold(subscription, |mut this| async { Some((this.next().await, this)) });
    SyncStream::new(stream.boxed())
}

impl<T: Topic> Subscription<T> {
    async fn next(&mut self) -> Notification {
        loop {
            if let Some(notification) = self.batch.next() {
                return notification;
            }
            let limit = IDLE_TIMEOUT + RESPONSE_TIMEOUT;
            match tokio::time::timeout(limit, self.advance()).await {
                Ok(Ok(batch)) => self.batch = batch.into_iter(),
                Ok(Err(error)) => self.back_off(error).await,
                Err(_) => self.back_off(format!("no answer in {limit:?}")).await,
            }
        }
    }

    async fn advance(&mut self) -> Result<Vec<Notification>, String> {
        let Some(connection) = &mut self.connection else {
            self.connection = Some(self.topic.connect().await?);
            if std::mem::take(&mut self.is_failing) {
                tracing::info!(to = %self.topic, "listening again");
            }
            return Ok(vec![Notification::Gap]);
        };
        let batch = self.topic.receive(connection).await?;
        // The backoff resets here rather than on connecting. Otherwise a server that drops every
        // connection would cause a flood of gaps.
        self.backoff.reset();
        Ok(batch)
    }

    async fn back_off(&mut self, error: String) {
        self.connection = None;
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!(to = %self.topic, error, "can't listen, and will keep trying");
        } else {
            tracing::debug!(to = %self.topic, error, "still can't listen");
        }
        tokio::time::sleep(self.backoff.next()).await;
    }
}
