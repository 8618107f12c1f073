use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Acquire, Connection, PgPool};
use tokio::runtime::Handle;

use super::{IDLE_TIMEOUT, RESPONSE_TIMEOUT, Topic, subscribe};
use crate::model::error::Error;
use crate::model::notification::Notification;
use crate::model::sync_stream::SyncStream;
use crate::support::connecting::{explain, postgres_name};

/// The longest channel name. `LISTEN` truncates a longer one, and `pg_notify` rejects it.
const MAX_CHANNEL_BYTES: usize = 63;

/// The ids that are sent to a PostgreSQL channel, as an endless stream of [`Notification`]s.
///
/// A payload is one id, and an empty one is a [`Gap`](Notification::Gap). The subscriber connects
/// when it is first polled, reconnects with backoff, and yields a `Gap` each time that it has begun
/// to listen. It gives up a connection that has been silent for 15 s.
///
/// The channel's name is taken exactly, as `pg_notify` takes it. `NOTIFY` folds a name to lower
/// case unless it is quoted, so `"Campaigns"` hears `pg_notify('Campaigns', '7')` and
/// `NOTIFY "Campaigns", '7'`, but not `NOTIFY Campaigns, '7'`.
///
/// It needs a session of its own, so it can't listen through PgBouncer in transaction mode.
///
/// ```
/// use scheduler_runtime::PostgresSubscriber;
///
/// let changes = PostgresSubscriber::new("postgres://app@localhost/app", "campaigns")?;
/// # Ok::<(), scheduler_runtime::Error>(())
/// ```
#[must_use = "a subscriber does nothing until it is polled"]
pub struct PostgresSubscriber {
    name: String,
    stream: SyncStream<Notification>,
}

impl PostgresSubscriber {
    /// Listens to `channel` in the database at `postgres://user:password@host/name`.
    ///
    /// # Errors
    ///
    /// If the URL isn't valid, or the channel's name is empty, over 63 bytes or holds a NUL.
    pub fn new(url: impl AsRef<str>, channel: impl Into<String>) -> Result<Self, Error> {
        let options = Arc::new(crate::support::postgres_url::parse(url.as_ref())?.0);
        Self::with(Box::new(move || Arc::clone(&options)), channel.into())
    }

    /// Listens to `channel` in the pool's database. It takes none of the pool's connections, but
    /// makes its own with the options that the pool has at the time.
    ///
    /// # Errors
    ///
    /// If the channel's name is empty, over 63 bytes or holds a NUL.
    pub fn from_pool(pool: &PgPool, channel: impl Into<String>) -> Result<Self, Error> {
        let pool = pool.clone();
        Self::with(Box::new(move || pool.connect_options()), channel.into())
    }

    fn with(options: OptionsProvider, name: String) -> Result<Self, Error> {
        // The message leaves the name out, since it could be a URL with a password, passed in the
        // wrong position.
        if name.is_empty() || name.len() > MAX_CHANNEL_BYTES || name.contains('\0') {
            return Err(Error::invalid(format!(
                "a PostgreSQL channel's name has 1 to {MAX_CHANNEL_BYTES} bytes, and no NUL"
            )));
        }
        let channel = Channel { options, name };
        Ok(Self { name: channel.to_string(), stream: subscribe(channel) })
    }
}

impl Stream for PostgresSubscriber {
    type Item = Notification;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Notification>> {
        self.stream.poll_next_unpin(cx)
    }
}

impl fmt::Debug for PostgresSubscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgresSubscriber({})", self.name)
    }
}

/// Returns the connection options. It is called for each connection, since an application may
/// rotate its pool's password.
type OptionsProvider = Box<dyn Fn() -> Arc<PgConnectOptions> + Send + Sync>;

struct Channel {
    options: OptionsProvider,
    name: String,
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "channel {:?} of {}", self.name, postgres_name(&(self.options)()))
    }
}

impl Topic for Channel {
    type Connection = ListenerGuard;

    async fn connect(&self) -> Result<ListenerGuard, String> {
        // sqlx makes a listener only from a pool. Each connection gets a new pool, because a
        // dropped listener holds its slot until the server answers, which an unresponsive server
        // never does.
        let pool = PgPoolOptions::new()
            .acquire_timeout(RESPONSE_TIMEOUT)
            .max_lifetime(None)
            .idle_timeout(None)
            .after_release(|_, _| Box::pin(async { Ok(false) }))
            .connect_lazy_with(Arc::unwrap_or_clone((self.options)()));
        let mut listener = PgListener::connect_with(&pool).await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => "it refuses connections, or doesn't answer".to_owned(),
            error => explain(&error),
        })?;
        listener.eager_reconnect(false);
        let mut connection = ListenerGuard { listener: None, runtime: Handle::current() };
        connection
            .listener
            .insert(listener)
            .listen(&self.name)
            .await
            .map_err(|error| explain(&error))?;
        Ok(connection)
    }

    async fn receive(&self, connection: &mut ListenerGuard) -> Result<Vec<Notification>, String> {
        const LOST: &str = "the connection was lost";
        let listener = connection.listener.as_mut().ok_or(LOST)?;
        // `recv` would reconnect silently. `try_recv` reports the lost connection, and is cancel
        // safe.
        let Ok(received) = tokio::time::timeout(IDLE_TIMEOUT, listener.try_recv()).await else {
            let ping = async { listener.acquire().await?.ping().await };
            return ping.await.map(|()| Vec::new()).map_err(|error| explain(&error));
        };
        Ok(vec![match received.map_err(|error| explain(&error))?.ok_or(LOST)?.payload() {
            "" => Notification::Gap,
            id => Notification::Changed(id.to_owned()),
        }])
    }
}

/// Drops the listener inside the runtime. Its destructor spawns a task, which would panic outside
/// one.
struct ListenerGuard {
    listener: Option<PgListener>,
    runtime: Handle,
}

impl Drop for ListenerGuard {
    fn drop(&mut self) {
        let _guard = self.runtime.enter();
        self.listener = None;
    }
}
