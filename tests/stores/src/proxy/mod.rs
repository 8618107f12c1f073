//! A network between a node and its server that fails on request.

mod link;
mod sql;
mod wire;

use std::collections::HashMap;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crate::postgres::Postgres;
use crate::redis::Redis;

/// A TCP proxy on a free loopback port. Dropping it cuts its connections.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

/// Where one connection is to stall, until the proxy is healed or cut.
#[derive(Clone, Debug)]
pub struct Trap {
    /// The round trip that springs it.
    pub at: RoundTrip,
    /// Whether the server runs the SQL, so that it is the reply that is held.
    pub is_delivered: bool,
}

/// Picks out a round trip that runs SQL.
#[derive(Clone, Debug)]
pub enum RoundTrip {
    /// By its text, as in [`Proxy::transactions`].
    Matching {
        /// A whole transaction that must go by first.
        after: Vec<String>,
        /// The round trips of a transaction, from its first to the one in question.
        transaction: Vec<String>,
    },
    /// By how many go by first, on all connections, once the trap is set.
    After(usize),
}

#[derive(Debug, Default)]
struct Shared {
    /// The traffic is not PostgreSQL's, and is carried unread.
    is_redis: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Both sockets of each open connection.
    links: HashMap<usize, [TcpStream; 2]>,
    delay: Duration,
    is_black_hole: bool,
    trap: Option<Trap>,
    /// The connection that the trap holds.
    trapped: Option<usize>,
    transactions: Vec<Vec<String>>,
    largest_request: usize,
    is_dropped: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }
}

impl State {
    fn close(&mut self, link: usize) {
        for socket in self.links.remove(&link).into_iter().flatten() {
            _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Proxy {
    /// Starts it before `server`.
    pub fn new(server: &Postgres) -> Self {
        Self::start(server.port(), Shared::default())
    }

    /// Starts it before a Redis server. It can then be cut, or made a black hole.
    pub fn before_redis(server: &Redis) -> Self {
        Self::start(server.port(), Shared { is_redis: true, ..Shared::default() })
    }

    fn start(target: u16, shared: Shared) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::new(shared) };
        let shared = Arc::clone(&proxy.shared);
        std::thread::spawn(move || {
            let clients = listener.incoming().flatten().take_while(|_| !shared.lock().is_dropped);
            for (id, client) in clients.enumerate() {
                // If the server is down, the client finds its connection closed.
                _ = link::open(id, client, target, &shared);
            }
        });
        proxy
    }

    /// The URL of the server's database, through it. It has to read the traffic, so there's no TLS.
    pub fn url(&self) -> String {
        if self.shared.is_redis {
            return format!("redis://127.0.0.1:{}", self.port);
        }
        format!("postgres://postgres@127.0.0.1:{}/postgres?sslmode=disable", self.port)
    }

    /// Closes every connection, and loses whatever is on its way. New ones can be made.
    pub fn cut(&self) {
        self.shared.change(|state| {
            let links: Vec<_> = state.links.keys().copied().collect();
            links.into_iter().for_each(|link| state.close(link));
        });
    }

    /// Lets nothing through, not even the closing of a connection, until it is healed.
    pub fn black_hole(&self) {
        self.shared.change(|state| state.is_black_hole = true);
    }

    /// Holds up each request for this long.
    pub fn delay(&self, delay: Duration) {
        self.shared.change(|state| state.delay = delay);
    }

    /// Delivers what the black hole or the trap has held, as TCP would in the end.
    pub fn heal(&self) {
        self.shared.change(|state| (state.is_black_hole, state.trapped) = (false, None));
    }

    /// Sets a trap, which springs once.
    pub fn set(&self, trap: Trap) {
        self.shared.change(|state| state.trap = Some(trap));
    }

    /// Whether the trap holds a connection.
    pub fn has_sprung(&self) -> bool {
        self.shared.lock().trapped.is_some()
    }

    /// Each distinct transaction that has come as far as its last round trip: the SQL of each round
    /// trip, with `?` for its strings and numbers.
    pub fn transactions(&self) -> Vec<Vec<String>> {
        self.shared.lock().transactions.clone()
    }

    /// The most bytes that a client has sent in one round trip.
    pub fn largest_request(&self) -> usize {
        self.shared.lock().largest_request
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().is_dropped = true;
        self.cut();
        // Wakes the thread that accepts.
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
