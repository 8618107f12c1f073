use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::postgres::{free_port, unprivileged};

/// A Redis server on a free loopback port, which saves nothing and is killed when dropped.
#[derive(Debug)]
pub struct Redis {
    child: Option<Child>,
    port: u16,
    directory: TempDir,
}

impl Redis {
    /// Starts it with the server's default settings.
    pub fn new() -> Self {
        let mut server = Self::stopped();
        server.start("");
        server
    }

    /// Picks its port and directory, and leaves it to be started.
    pub fn stopped() -> Self {
        Self { child: None, port: free_port(), directory: TempDir::new().unwrap() }
    }

    /// The URL of its first database.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Its port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Where it runs, and writes its `log`.
    pub fn directory(&self) -> &std::path::Path {
        self.directory.path()
    }

    /// Starts it with these lines in its `redis.conf`, and waits until it takes connections.
    pub fn start(&mut self, settings: &str) {
        self.crash();
        let all = format!("bind 127.0.0.1\nport {}\nsave \"\"\nlogfile log\n{settings}", self.port);
        std::fs::write(self.directory().join("redis.conf"), all).unwrap();
        let child = unprivileged("redis-server", self.directory())
            .arg("./redis.conf")
            .stdin(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("redis-server: {error}; use scripts/test"));
        let child = self.child.insert(child);
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(
                child.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "redis-server didn't start: {}",
                std::fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Kills it, and all that it holds is lost.
    pub fn crash(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }

    /// Runs commands, one to a line, in one transaction. Single spaces part their words.
    pub fn run(&self, commands: impl AsRef<[u8]>) {
        let mut transaction = redis::pipe();
        for line in commands.as_ref().split(|byte| *byte == b'\n') {
            let mut command = redis::Cmd::new();
            line.split(|byte| *byte == b' ').for_each(|word| _ = command.arg(word));
            transaction.add_command(command);
        }
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        transaction.atomic().exec(&mut connection).unwrap();
    }
}

impl Default for Redis {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.crash();
    }
}
