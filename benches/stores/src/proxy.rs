//! Counts the queries on their way to PostgreSQL, so as not to take the scheduler's word for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

/// It stops when dropped.
pub struct Proxy {
    pub url: String,
    queries: Arc<AtomicU64>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn start(url: &str) -> Result<Self> {
        let mut url = Url::parse(url)?;
        let host = url.host_str().context("the URL must name a TCP host")?;
        let server = format!("{host}:{}", url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(listener.local_addr()?.port())).expect("the URL has a host");
        // The messages have to be legible.
        url.query_pairs_mut().append_pair("sslmode", "disable");

        let (queries, mut task) = (Arc::<AtomicU64>::default(), JoinSet::new());
        let counter = queries.clone();
        task.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, server.clone(), counter.clone()));
            }
        });
        Ok(Self { url: url.into(), queries, _task: task })
    }

    /// The Query and Execute messages so far.
    pub fn queries(&self) -> u64 {
        self.queries.load(Relaxed)
    }
}

async fn relay(mut client: TcpStream, server: String, queries: Arc<AtomicU64>) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, mut to_client) = client.split();
    let (mut from_server, to_server) = server.split();
    tokio::select! {
        end = count(BufReader::new(from_client), to_server, &queries) => end,
        end = io::copy(&mut from_server, &mut to_client) => end.map(drop),
    }
}

async fn count(
    mut client: BufReader<ReadHalf<'_>>,
    mut server: WriteHalf<'_>,
    queries: &AtomicU64,
) -> io::Result<()> {
    // Each message but the first has a tag before its length, which counts itself.
    loop {
        let length = client.read_u32().await?;
        server.write_u32(length).await?;
        io::copy(&mut (&mut client).take(length.saturating_sub(4).into()), &mut server).await?;
        let tag = client.read_u8().await?;
        if matches!(tag, b'Q' | b'E') {
            queries.fetch_add(1, Relaxed);
        }
        server.write_u8(tag).await?;
    }
}
