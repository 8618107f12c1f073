use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::postgres::{Postgres, free_port, unprivileged};

/// PgBouncer in transaction mode on a free loopback port, which is killed when dropped.
#[derive(Debug)]
pub struct PgBouncer {
    child: Child,
    port: u16,
    directory: TempDir,
}

impl PgBouncer {
    /// Starts it before `server`. Its pool is small and taken in turn, so that a client's
    /// transactions land on different connections, and any state left on one is soon missed.
    pub fn new(server: &Postgres) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), free_port());
        let settings = format!(
            "[databases]\n\
             postgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = any\n\
             pool_mode = transaction\n\
             default_pool_size = 3\n\
             server_round_robin = 1\n\
             logfile = log\n",
            server.port()
        );
        std::fs::write(directory.path().join("pgbouncer.ini"), settings).unwrap();
        let child = unprivileged("pgbouncer", directory.path())
            .arg("pgbouncer.ini")
            .stderr(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("pgbouncer: {error}; use scripts/test"));
        let mut bouncer = Self { child, port, directory };
        bouncer.wait_until_listening();
        bouncer
    }

    /// The URL of the server's database, through it.
    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    fn wait_until_listening(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(
                self.child.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "pgbouncer didn't start: {}",
                std::fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
