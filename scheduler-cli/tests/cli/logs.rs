//! `logs`, and what `show-run` tells of a run's attempts.

use std::sync::Arc;
use std::time::Duration;

use scheduler_runtime::{Job, JobContext, RunHandle, RunLogs, Scheduler};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Semaphore;
use tracing_subscriber::prelude::*;

use crate::support::*;

/// Each attempt logs a line, waits for a permit, logs another and fails.
pub async fn start_export(site: &Site, retries: u32) -> (Scheduler, RunHandle, Arc<Semaphore>) {
    _ = tracing_subscriber::registry().with(RunLogs::layer()).try_init();
    let gate = Arc::new(Semaphore::new(0));
    let permits = gate.clone();
    let export = move |ctx: JobContext| {
        let permits = permits.clone();
        async move {
            tracing::info!("began");
            ctx.progress(30, 120);
            permits.acquire().await.unwrap().forget();
            tracing::warn!("one\ntwo\x1b[2J");
            Err("disk full")
        }
    };
    let node = site.bare_node().await.handler("export", export).start().await.unwrap();
    let job = Job::for_handler("e", "export").data([7]).retries(retries);
    let run = node.enqueue(job.backoff(Duration::from_millis(1))).await.unwrap();
    (node, run, gate)
}

#[tokio::test]
async fn a_follower_prints_each_line_as_it_comes_up_to_the_last() {
    let site = Site::new();
    let (_node, run, gate) = start_export(&site, 0).await;
    let id = run.run_id().to_string();
    let mut follower = site.program(&["logs", &id, "--follow"]).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = async || patiently(lines.next_line()).await.unwrap();

    assert!(next().await.unwrap().ends_with("#1  INFO   began"));
    gate.add_permits(1);
    assert!(next().await.unwrap().ends_with(r"#1  WARN   one\ntwo\u{1b}[2J"));
    assert_eq!(next().await, None);
    assert!(patiently(follower.wait()).await.unwrap().success());

    let log = site.ask(&["logs", &id, "--json"]).await.exits(0).json();
    assert_eq!(log["lines"][1]["message"], "one\ntwo\x1b[2J");
    let followed = site.ask(&["logs", &id, "-f", "--json"]).await.exits(0).out;
    let objects = followed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(Value::from_iter(objects), log["lines"]);
    site.ask(&["logs", &"0".repeat(32), "--follow"]).await.exits(3);
}

#[tokio::test]
async fn a_run_is_shown_with_its_attempts_progress_and_data_and_retried() {
    let site = Site::new();
    let (node, run, gate) = start_export(&site, 1).await;
    let id = run.run_id().to_string();
    gate.add_permits(2);
    patiently(run.into_future()).await;
    node.shutdown().await;

    let said = site.ask(&["show-run", &id]).await.prints("30 of 120 (25%)").prints("[7]");
    let attempts = said.out.lines().filter(|row| row.contains("blue  2") && row.ends_with("full"));
    assert_eq!(attempts.count(), 2, "{}", said.out);
    site.ask(&["retry", &id]).await.exits(0).prints(&id).remarks("no node is live");
}
