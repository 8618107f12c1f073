//! `enqueue`, `pending`, `show-run` and `wait`, with a node in the test.

use std::time::Duration;

use scheduler_runtime::{Job, Run, RunState, Scheduler, Step};
use serde_json::json;

use crate::support::*;

/// Returns the run's id.
async fn enqueue(site: &Site, arguments: &[&str]) -> String {
    let said = site.ask(&[&["enqueue", "--json"], arguments].concat()).await.exits(0);
    said.json()["run_id"].as_str().unwrap().to_owned()
}

async fn reaches(node: &Scheduler, id: &str, state: RunState) {
    let is_there = |run| matches!(run, Some(Run::Pending(status)) if status.state() == state);
    patiently(async {
        while !is_there(node.find_run(id.parse().unwrap()).await.unwrap()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_enqueued_run_is_awaited_and_shown() {
    let site = Site::new();
    let _node = site.node([]).await;
    let said = site.ask(&["enqueue", "echo", "--data", "-7", "--wait", "--json"]).await.exits(0);
    assert_eq!((&said.json()["output"], &*said.err), (&json!(-7), ""));

    let retried = ["fail", "--data", "\"disk full\"", "--retries", "2", "--backoff", "1ms"];
    let id = enqueue(&site, &retried).await;
    site.ask(&["wait", &id]).await.exits(1).prints("failed: disk full").prints("Attempts  3");
    site.ask(&["wait", &id, "--timeout", "0s"]).await.exits(1);
    let said = site.ask(&["show-run", &id]).await.exits(0).prints("failed: disk full");
    assert!(said.out.contains("blue") && !said.out.contains("Job"), "{said:?}");
    assert_eq!(site.ask(&["jobs"]).await.exits(0).out, "");

    let hang = ["enqueue", "hang", "--attempt-timeout", "10ms", "--recovery", "abandon", "--wait"];
    site.ask(&hang).await.exits(1).prints("timed out");
}

#[tokio::test]
async fn a_duplicate_is_reported_even_while_it_is_awaited() {
    let site = Site::new();
    let _node = site.node([]).await;
    let id = enqueue(&site, &["idle", "--id", "a/1", "--delay", "1h"]).await;
    let again = ["enqueue", "idle", "--id", "a/1"];
    site.ask(&again).await.exits(0).prints("Enqueued nothing").prints(&id);
    let said = site.ask(&[&again[..], &["--json"]].concat()).await.exits(0);
    assert_eq!(said.json(), json!({"run_id": id, "job_id": "a/1", "duplicate": true}));
    let awaited = [&again[..], &["--json", "--wait", "--timeout", "10ms"]].concat();
    site.ask(&awaited).await.exits(6).remarks("Enqueued nothing");

    site.ask(&["runs", "a/1"]).await.exits(0);
    site.ask(&["show", "a/1"]).await.exits(3).remarks("scheduler pending");
}

#[tokio::test]
async fn pending_runs_are_listed_with_what_they_wait_for() {
    let site = Site::new();
    let node = site.node([Job::for_handler("job", "hang")]).await;
    node.pause_group("mail").await.unwrap();
    let later = enqueue(&site, &["idle", "--at", "2090-01-01 09:00", "-z", "Asia/Tokyo"]).await;
    let held = enqueue(&site, &["idle", "--group", "mail"]).await;
    let flaky = ["fail", "--data", r#""\u001b[2Jfull""#, "--retries", "1", "--backoff", "1h"];
    let flaky = enqueue(&site, &flaky).await;
    let running = node.run_now("job").await.unwrap().run_id().to_string();
    node.run_now("job").await.unwrap();
    reaches(&node, &flaky, RunState::Retrying).await;
    reaches(&node, &running, RunState::Running).await;

    let said = site.ask(&["pending"]).await.exits(0);
    assert_eq!(said.first_column().len(), 5);
    let said = said.prints("2090-01-01 00:00:00 +00:00").prints("the end of a pause");
    said.prints("another run of its job").prints(r"\u{1b}[2Jfull");
    site.ask(&["show-run", &flaky]).await.prints("retrying").prints(r"\u{1b}[2Jfull");
    assert_eq!(site.ask(&["show-run", &running, "--json"]).await.json()["has_job"], true);
    assert_eq!(
        site.ask(&["pending", "job", "--state", "running"]).await.first_column(),
        [&running]
    );

    let first = site.ask(&["pending", "--handler", "idle", "-n", "1"]).await;
    assert_eq!(first.remarks(&format!("--after {later}")).first_column(), [&later]);
    let second =
        site.ask(&["pending", "--handler", "idle", "--after", &later, "--json"]).await.json();
    assert_eq!((&second["runs"][0]["run_id"], &second["next"]), (&json!(held), &json!(null)));
    site.ask(&["pending", "other"]).await.exits(0).remarks("No such runs");
}

#[tokio::test]
async fn a_wait_ends_when_the_run_is_cancelled() {
    let site = Site::new();
    let node = site.node([]).await;
    let id = enqueue(&site, &["hang"]).await;
    reaches(&node, &id, RunState::Running).await;
    let wait = site.program(&["wait", &id]).spawn().unwrap();
    site.ask(&["wait", &id, "--timeout", "10ms"]).await.exits(6).remarks("left alone");
    site.ask(&["cancel", &id]).await.exits(0);
    assert_eq!(patiently(wait.wait_with_output()).await.unwrap().status.code(), Some(5));
    assert_eq!(site.ask(&["pending", "--json"]).await.json(), json!({"runs": [], "next": null}));
}

#[tokio::test]
async fn it_says_when_no_live_node_can_take_the_run() {
    let site = Site::new();
    site.node([]).await.shutdown().await;
    site.ask(&["enqueue", "idle"]).await.exits(0).prints("Enqueued run").remarks("no node is live");
    let _node = site.bare_node().await.start().await.unwrap();
    let said = site.ask(&["pending"]).await.prints("no live node has the handler \"idle\"");
    let id = said.first_column()[0];
    site.ask(&["wait", id, "--timeout", "10ms"]).await.exits(6).remarks("no live node has");
    site.ask(&["cancel", id]).await.exits(0);
    site.ask(&["wait", id]).await.exits(5);
}

#[tokio::test]
async fn an_enqueued_workflow_is_shown_and_retried_without_a_job() {
    let site = Site::new();
    let node = site.node([]).await;
    let job = Job::workflow("sales", [Step::for_handler("load", "fail").data("locked")]);
    let id = node.enqueue(job).await.unwrap().await.info().run_id().to_string();
    site.ask(&["show-run", &id]).await.exits(0).remarks("scheduler workflow");
    assert_eq!(site.ask(&["workflow", &id, "--json"]).await.json()["has_job"], false);
    site.ask(&["retry", &id, "--wait"]).await.exits(1).prints("locked");
}

#[tokio::test]
async fn bad_arguments_are_refused_and_enqueue_nothing() {
    let site = Site::new();
    let node = site.node([]).await;
    node.pause_all().await.unwrap();
    let unknown = "0".repeat(32);
    for (arguments, code, words) in [
        (&["enqueue", "ecoh"][..], 2, "did you mean \"echo\""),
        (&["enqueue", "echo", "--data", "{secret"], 2, "not JSON"),
        (&["enqueue", "echo", "--id", " "], 2, "blank"),
        (&["enqueue", "echo", "--at", "tomorrow"], 2, "--at"),
        (&["enqueue", "echo", "--at", "2090-01-01", "--delay", "1s"], 2, "cannot be used with"),
        (&["enqueue", "echo", "--delay", "30"], 2, "`30s`"),
        (&["enqueue", "echo", "--timeout", "30s"], 2, "--wait"),
        (&["enqueue", "echo", "--recovery", "never"], 2, "abandon"),
        (&["pending", "--state", "ended"], 2, "node_lost"),
        (&["pending", "--after", "7"], 2, "32 hexadecimal"),
        (&["show-run", "echo/1"], 2, "scheduler pending"),
        (&["show-run", &unknown], 3, "there is no run"),
        (&["wait", &unknown], 3, "there is no run"),
    ] {
        let said = site.ask(arguments).await.exits(code).remarks(words);
        assert!(!said.err.contains("secret"), "{said:?}");
    }
    assert_eq!(site.ask(&["pending"]).await.exits(0).out, "");
}
