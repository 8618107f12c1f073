use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, RedisError};
use rustls::crypto::{CryptoProvider, ring};

use super::redis_reader::{Reader, StreamEntry};
use super::{Topic, subscribe};
use crate::model::error::Error;
use crate::model::notification::Notification;
use crate::model::sync_stream::SyncStream;
use crate::support::connecting::check_escapes;

/// The ids that are added to a Redis stream, as an endless stream of [`Notification`]s.
///
/// Each entry names one id, as `XADD campaigns MAXLEN ~ 1000 * id 7` does. Every subscriber hears
/// every entry: there is no consumer group, and nothing is written to the server.
///
/// The subscriber connects when it is first polled, reconnects with backoff, and gives up a
/// connection that has been silent for 15 s. It yields a [`Gap`](Notification::Gap):
///
/// - each time that it has begun to listen, which it does from the stream's end;
/// - when the stream has been trimmed past what it has read, or deleted;
/// - for an entry whose id is missing, empty or not UTF-8.
///
/// ```
/// use scheduler_runtime::RedisSubscriber;
///
/// let changes = RedisSubscriber::new("redis://localhost", "campaigns")?.field("campaign_id");
/// # Ok::<(), scheduler_runtime::Error>(())
/// ```
#[must_use = "a subscriber does nothing until it is polled"]
pub struct RedisSubscriber {
    key: RedisStream,
    stream: SyncStream<Notification>,
}

impl RedisSubscriber {
    /// Follows the stream at `stream_key`, which needn't exist yet, on the server at
    /// `redis://user:password@host:port/database`. `rediss://` adds TLS, with the system's roots.
    ///
    /// # Errors
    ///
    /// If the URL isn't valid, or the key is empty.
    pub fn new(url: impl AsRef<str>, stream_key: impl Into<String>) -> Result<Self, Error> {
        let (url, name) = (url.as_ref().trim(), stream_key.into());
        let refuse = |why: &str| Error::invalid(format!("the Redis URL is not valid: {why}"));
        if redis::parse_redis_url(url).is_none() {
            return Err(refuse("it should look like `redis://user:password@host:6379/0`"));
        }
        check_escapes(url).map_err(refuse)?;
        let client = Client::open(url).map_err(|error| refuse(&error.to_string()))?;
        if let ConnectionAddr::TcpTls { insecure: true, .. } = client.get_connection_info().addr() {
            return Err(refuse("`#insecure` is not supported; name the root in SSL_CERT_FILE"));
        }
        if name.is_empty() {
            return Err(Error::invalid("the Redis stream's key is empty"));
        }
        Ok(Self::with(RedisStream { client, name, field: "id".to_owned() }))
    }

    /// The field of each entry that holds the id. By default, `id`.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self::with(RedisStream { field: name.into(), ..self.key })
    }

    fn with(key: RedisStream) -> Self {
        Self { stream: subscribe(key.clone()), key }
    }
}

impl Stream for RedisSubscriber {
    type Item = Notification;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Notification>> {
        self.stream.poll_next_unpin(cx)
    }
}

impl fmt::Debug for RedisSubscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisSubscriber(field {:?} of {})", self.key.field, self.key)
    }
}

#[derive(Clone)]
struct RedisStream {
    client: Client,
    name: String,
    field: String,
}

struct RedisConnection {
    reader: Reader,
    has_warned: bool,
}

impl fmt::Display for RedisStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {:?} of Redis at {}", self.name, self.client.get_connection_info().addr())
    }
}

impl Topic for RedisStream {
    type Connection = RedisConnection;

    async fn connect(&self) -> Result<RedisConnection, String> {
        // rustls would do this itself, but panics if the application has built two providers.
        #[allow(deprecated, reason = "sqlx uses ring too, and the other provider is slow to build")]
        if matches!(self.client.get_connection_info().addr(), ConnectionAddr::TcpTls { .. })
            && CryptoProvider::get_default().is_none()
        {
            _ = ring::default_provider().install_default();
        }
        // The subscription loop has its own timeout, and the client's defaults are shorter than a
        // blocking read.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let opening = async {
            let connection = self.client.get_multiplexed_async_connection_with_config(&config);
            Reader::at_end(connection.await?, &self.name).await
        };
        let reader = opening.await.map_err(explain)?;
        Ok(RedisConnection { reader, has_warned: false })
    }

    async fn receive(&self, connection: &mut RedisConnection) -> Result<Vec<Notification>, String> {
        let Some(entries) = connection.reader.read().await.map_err(explain)? else {
            tracing::debug!(to = %self, "the stream has been trimmed or deleted");
            return Ok(vec![Notification::Gap]);
        };
        Ok(entries.iter().map(|entry| self.interpret(entry, &mut connection.has_warned)).collect())
    }
}

impl RedisStream {
    /// An entry without an id becomes a `Gap`, since it still means that something has changed.
    fn interpret(&self, entry: &StreamEntry, has_warned: &mut bool) -> Notification {
        match entry.get(&self.field).map(str::from_utf8) {
            Some(Ok("")) => Notification::Gap,
            Some(Ok(id)) => Notification::Changed(id.to_owned()),
            _ => {
                if !std::mem::replace(has_warned, true) {
                    let (entry, field) = (entry.id.as_str(), self.field.as_str());
                    tracing::warn!(to = %self, entry, field, "an entry has no text in the id's field");
                }
                Notification::Gap
            }
        }
    }
}

/// Removes the arguments that a server echoes for an unknown command, since one may be the
/// password.
fn explain(error: RedisError) -> String {
    let text = error.to_string();
    text.split(", with args beginning with").next().unwrap_or_default().to_owned()
}
