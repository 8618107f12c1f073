//! A network between a node and PostgreSQL. It counts the queries, so as not to take the scheduler's
//! word for them, or it adds to each round trip.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use bench_common::clock::{self, Micros};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use url::Url;

/// It stops when dropped.
pub struct Proxy {
    pub url: String,
    queries: Arc<AtomicU64>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn counting(url: &str) -> Result<Self> {
        Self::start(url, None).await
    }

    pub async fn delaying(url: &str, delay: Micros) -> Result<Self> {
        Self::start(url, Some(delay)).await
    }

    async fn start(url: &str, delay: Option<Micros>) -> Result<Self> {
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
                relays.spawn(relay(client, server.clone(), delay, counter.clone()));
            }
        });
        Ok(Self { url: url.into(), queries, _task: task })
    }

    /// The Query and Execute messages so far.
    pub fn queries(&self) -> u64 {
        self.queries.load(Relaxed)
    }
}

async fn relay(
    mut client: TcpStream,
    server: String,
    delay: Option<Micros>,
    queries: Arc<AtomicU64>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    if let Some(delay) = delay {
        return tokio::select! {
            end = io::copy(&mut from_client, &mut to_server) => end.map(drop),
            end = copy_late(from_server, to_client, delay) => end,
        };
    }
    tokio::select! {
        end = count(BufReader::new(from_client), to_server, &queries) => end,
        end = io::copy(&mut from_server, &mut to_client) => end.map(drop),
    }
}

/// As on a long wire, bytes don't wait for those before them to arrive.
async fn copy_late(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, delay: Micros) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from.read(&mut buffer).await? {
            _ = sender.send((clock::now() + delay, buffer[..length].to_vec()));
        }
        io::Result::Ok(())
    };
    let write = async {
        while let Some((arrival, bytes)) = in_flight.recv().await {
            // Tokio's timer would add up to a millisecond.
            spawn_blocking(move || clock::block_until(arrival)).await?;
            to.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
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
