use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use scheduler_runtime::serde_json::{self, Value};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// A child process, killed when dropped.
pub struct Program {
    child: Child,
    lines: Receiver<String>,
    seen: Vec<String>,
}

pub struct Exit {
    pub code: Option<i32>,
    pub lines: Vec<String>,
    pub errors: String,
}

/// Builds one executable of the workspace.
pub fn build(arguments: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts that watch these variables would have their crates built again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .args(["build", "--message-format=json"]);
    let output = cargo.args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages
        .filter_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from))
        .last()
        .unwrap()
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines, seen: Vec::new() }
    }

    /// Waits for the next line that contains `text`.
    pub fn expect(&mut self, text: &str) -> String {
        loop {
            let line =
                self.next_line().unwrap_or_else(|| panic!("no {text:?} in {:#?}", self.seen));
            if line.contains(text) {
                return line;
            }
        }
    }

    fn next_line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(
            line,
            Err(RecvTimeoutError::Timeout),
            "the program hangs after {:#?}",
            self.seen
        );
        line.ok().inspect(|line| self.seen.push(line.clone()))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    pub fn press_enter(&mut self) {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
    }

    pub fn exit(mut self) -> Exit {
        while self.next_line().is_some() {}
        let mut errors = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        Exit {
            code: self.child.wait().unwrap().code(),
            lines: std::mem::take(&mut self.seen),
            errors,
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
