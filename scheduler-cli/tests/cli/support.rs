use std::process::Stdio;
use std::time::Duration;

use scheduler_runtime::{Data, Job, JobContext, Scheduler, SchedulerBuilder, Store};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the test hangs")
}

/// The program, with none of the developer's own settings.
pub fn program(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scheduler"));
    for name in ["SCHEDULER_STORE", "SCHEDULER_NAMESPACE", "SCHEDULER_CONSOLE_TOKEN"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Said {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub async fn finish(command: &mut Command) -> Said {
    let output = patiently(command.spawn().unwrap().wait_with_output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Said { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

pub async fn scheduler(arguments: &[&str]) -> Said {
    finish(&mut program(arguments)).await
}

impl Said {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "no {words:?} in:\n{}", self.out);
        self
    }

    #[track_caller]
    pub fn remarks(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no {words:?} in:\n{}", self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// The first word of each row of a table.
    pub fn first_column(&self) -> Vec<&str> {
        self.out.lines().skip(1).filter_map(|row| row.split(' ').next()).collect()
    }
}

/// A place for a SQLite file, which isn't there until a node or `migrate` makes it.
pub struct Site {
    pub directory: TempDir,
    pub url: String,
}

impl Site {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { url: format!("sqlite:{}/jobs.db", directory.path().display()), directory }
    }

    pub async fn bare_node(&self) -> SchedulerBuilder {
        let store = Store::open(&self.url).await.unwrap().poll_interval(Duration::from_millis(20));
        Scheduler::builder().no_discovery().store(store.node_name("blue"))
    }

    pub async fn node(&self, jobs: impl IntoIterator<Item = Job>) -> Scheduler {
        let builder = (self.bare_node().await)
            .handler("idle", || async {})
            .handler("echo", |ctx: JobContext, Data(data): Data<Value>| async move {
                ctx.set_output(data)
            })
            .handler("fail", |Data(error): Data<String>| async { Err::<(), _>(error) })
            .handler("hang", |ctx: JobContext| async move { Err::<(), _>(ctx.cancelled().await) });
        let node = builder.start().await.unwrap();
        node.add_all(jobs).await.unwrap();
        node
    }

    pub fn program(&self, arguments: &[&str]) -> Command {
        let mut command = program(arguments);
        command.env("SCHEDULER_STORE", &self.url);
        command
    }

    pub async fn ask(&self, arguments: &[&str]) -> Said {
        finish(&mut self.program(arguments)).await
    }
}
