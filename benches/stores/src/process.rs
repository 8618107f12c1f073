//! The parent's end of a child.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use bench_protocol::{CHUNK, PROGRESS, Role, URL_VARIABLE};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::child::Task;
use crate::cli::Peers;

const AWA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/awa");
const GRAPHILE_WORKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/graphile-worker");

/// It is killed when dropped.
pub struct Process {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn own(task: Task, url: &str) -> Result<Self> {
        let task = serde_json::to_string(&task)?;
        Self::spawn(Command::new(std::env::current_exe()?).args(["child", &task]), url)
    }

    pub fn graphile_worker(role: Role, peers: &Peers, url: &str) -> Result<Self> {
        let settings = json!({
            "chunk": CHUNK,
            "progress_ms": PROGRESS.as_millis(),
            "concurrency": peers.graphile_concurrency,
            "queue": peers.graphile_queue,
            "delay": peers.graphile_delay,
        });
        let mut node = Command::new("node");
        node.current_dir(GRAPHILE_WORKER).env("NODE_ENV", "production").arg("worker.js");
        Self::spawn(node.args([serde_json::to_string(&role)?, settings.to_string()]), url)
    }

    pub fn awa(role: Role, peers: &Peers, url: &str) -> Result<Self> {
        let mut awa = Command::new(awa_target()?.join("release/awa-bench"));
        Self::spawn(awa.args([serde_json::to_string(&role)?, peers.awa_workers.to_string()]), url)
    }

    fn spawn(command: &mut Command, url: &str) -> Result<Self> {
        command.env(URL_VARIABLE, url).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().context("can't start a child")?;
        let stdout = child.stdout.take().context("the child has no output")?;
        Ok(Self { child, lines: BufReader::new(stdout).lines() })
    }

    /// Nothing is lost if this is cancelled.
    pub async fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.lines.next_line().await?.context("a child ended early")?;
        serde_json::from_str(&line).with_context(|| format!("bad line {line}"))
    }

    pub async fn signal(&mut self) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("the child has no input")?;
        Ok(stdin.write_all(b"\n").await?)
    }

    pub async fn wait(mut self) -> Result<()> {
        let status = self.child.wait().await?;
        ensure!(status.success(), "a child failed ({status})");
        Ok(())
    }

    /// A field of its status, such as `VmRSS`, on Linux.
    pub fn megabytes(&self, field: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()?)).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        let kibibytes: f64 = line.split_whitespace().nth(1)?.parse().ok()?;
        Some(kibibytes * 1024.0 / 1e6)
    }
}

pub async fn install_graphile_worker() -> Result<()> {
    // npm writes this file last.
    if Path::new(GRAPHILE_WORKER).join("node_modules/.package-lock.json").exists() {
        return Ok(());
    }
    let mut npm = Command::new("npm");
    npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(GRAPHILE_WORKER);
    let status = npm.stdout(std::io::stderr()).status().await;
    ensure!(status.context("graphile-worker needs Node and npm")?.success(), "`npm ci` failed");
    Ok(())
}

pub async fn build_awa() -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--target-dir"]).arg(awa_target()?);
    let status = cargo.current_dir(AWA).status().await;
    ensure!(status.context("awa needs Cargo")?.success(), "awa's child didn't build");
    Ok(())
}

/// Inside this program's own target directory, so that `cargo clean` removes it.
fn awa_target() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    Ok(program.ancestors().nth(2).context("this program is in no target directory")?.join("awa"))
}
