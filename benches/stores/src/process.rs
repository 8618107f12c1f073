//! The parent's end of a child.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::child::{CHUNK, PROGRESS, Task, URL_VARIABLE};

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

    pub fn graphile_worker(mut task: Value, url: &str) -> Result<Self> {
        task["chunk"] = json!(CHUNK);
        task["progress_ms"] = json!(PROGRESS.as_millis());
        let mut node = Command::new("node");
        node.current_dir(GRAPHILE_WORKER).env("NODE_ENV", "production");
        Self::spawn(node.args(["worker.js", &task.to_string()]), url)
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
