//! `pause`, `resume`, `run`, `cancel` and `retry`, with a node in the test.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use scheduler_runtime::{Job, JobState, Step};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_pause_and_a_resume_reach_the_node() {
    let site = Site::new();
    let node = site.node([Job::for_handler("report", "idle").group("ops")]).await;
    let state = async || node.job("report").await.unwrap().unwrap().state();

    assert_eq!(site.ask(&["pause", "report", "--json"]).await.exits(0).json()["state"], "paused");
    assert_eq!(state().await, JobState::Paused);
    site.ask(&["resume", "report"]).await.exits(0).prints("Resumed report");
    assert_eq!(state().await, JobState::OnRequest);

    node.pause_group("ops").await.unwrap();
    site.ask(&["resume", "report"]).await.exits(0).remarks("stays paused");
    site.ask(&["pause", "missing"]).await.exits(3);
}

#[tokio::test]
async fn a_job_is_removed_unless_a_live_node_declares_it() {
    let site = Site::new();
    let node = site.bare_node().await.job(Job::new("declared", || async {})).start().await.unwrap();
    node.add(Job::new("added", || async {})).await.unwrap();
    site.ask(&["remove", "added"]).await.exits(0).prints("Removed added");
    assert!(node.job("added").await.unwrap().is_none());
    site.ask(&["remove", "added"]).await.exits(3);
    site.ask(&["runs", "added"]).await.exits(3);
    site.ask(&["remove", "declared"]).await.exits(2).remarks("declared in the program");
    site.ask(&["retry", "declared"]).await.exits(2).remarks("scheduler runs JOB");
    node.shutdown().await;
    site.ask(&["remove", "declared"]).await.exits(0);
}

#[tokio::test]
async fn the_exit_code_tells_an_awaited_outcome() {
    let site = Site::new();
    let echo = Job::for_handler("echo", "echo").data(json!({"a": 1}));
    let _node = site.node([echo, Job::for_handler("fail", "fail").data("disk full")]).await;

    let said =
        site.ask(&["run", "echo", "--data", r#"{"b": 2}"#, "--wait", "--json"]).await.exits(0);
    assert_eq!(said.json()["output"], json!({"a": 1, "b": 2}));
    assert_eq!(said.err, "");
    site.ask(&["run", "fail", "--wait"]).await.exits(1).prints("failed: disk full");
    let failed = site.ask(&["runs", "fail", "--json"]).await.json()["runs"][0]["run_id"].take();
    site.ask(&["show", "fail"]).await.prints(failed.as_str().unwrap());
    site.ask(&["run", "echo", "--data", "{b: 2}"]).await.exits(2).remarks("not JSON");
    site.ask(&["run", "echo", "--wait", "--timeout", "30"]).await.exits(2).remarks("`30s`");
    site.ask(&["run", "missing"]).await.exits(3);
}

#[tokio::test]
async fn a_cancelled_run_has_an_exit_code_of_its_own() {
    let site = Site::new();
    let node = site.node([Job::for_handler("hang", "hang")]).await;
    let cancel = async {
        let id = loop {
            match node.job("hang").await.unwrap().unwrap().running().first() {
                Some(run) => break run.run_id().to_string(),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        };
        site.ask(&["show", "hang"]).await.prints(&id);
        site.ask(&["cancel", &id]).await.exits(0);
        id
    };
    let (awaited, id) = tokio::join!(site.ask(&["run", "hang", "--wait"]), patiently(cancel));
    awaited.exits(5).prints("cancelled").remarks(&id);
    site.ask(&["cancel", &id]).await.exits(3);
}

#[tokio::test]
async fn it_says_when_no_live_node_can_run_the_job() {
    let site = Site::new();
    let jobs = [Job::for_handler("named", "idle"), Job::new("closure", || async {})];
    site.node(jobs).await.shutdown().await;
    site.ask(&["run", "named"]).await.exits(0).remarks("no node is live");

    let node = site.bare_node().await.start().await.unwrap();
    site.ask(&["run", "closure"]).await.exits(0).remarks("no live node has this job's code");
    let said = site.ask(&["run", "named", "--wait", "--timeout", "10ms"]).await;
    said.exits(6).remarks("no live node has the handler \"idle\"");
    assert_eq!(node.job("named").await.unwrap().unwrap().waiting().len(), 2);
}

#[tokio::test]
async fn a_workflow_is_shown_and_retried() {
    static IS_MENDED: AtomicBool = AtomicBool::new(false);
    let load = || async { if IS_MENDED.load(Relaxed) { Ok(()) } else { Err("locked") } };
    let steps = [Step::for_handler("extract", "idle"), Step::new("load", load).after(["extract"])];
    let site = Site::new();
    let node = site.node([Job::workflow("sales", steps)]).await;
    let id = node.run_now("sales").await.unwrap().await.info().run_id().to_string();

    site.ask(&["workflow", &id]).await.exits(0).prints("load     extract").prints("failed: locked");
    IS_MENDED.store(true, Relaxed);
    site.ask(&["retry", &id, "--wait"]).await.exits(0);
    let run = site.ask(&["workflow", &id, "--json"]).await.json();
    assert_eq!(run["steps"][1]["outcome"]["kind"], "succeeded");
    site.ask(&["retry", &id]).await.exits(2).remarks("has succeeded");
    site.ask(&["workflow", &"0".repeat(32)]).await.exits(3);
}
