//! `health` agrees with the library and the API, and `show` tells how far a run has got.

use std::time::Duration;

use scheduler_console::__json::HealthView;
use scheduler_runtime::{Job, RunState, Zone};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn health_names_an_orphaned_job_as_the_library_does() {
    let site = Site::new();
    let old = site.bare_node().await.job(Job::new("report", || async {})).start().await.unwrap();
    let node = site.node([]).await;
    site.ask(&["health"]).await.exits(0).prints(Zone::rules_version());
    site.ask(&["nodes"]).await.prints(Zone::rules_version());

    old.shutdown().await;

    site.ask(&["health"]).await.exits(1).prints("unhealthy").remarks(r#"job "report" is orphaned"#);
    let said = site.ask(&["health", "--json"]).await.exits(1).json();
    assert_eq!(said, json!(HealthView::from(&node.health().await)));
    assert_eq!(said["problems"][0]["kind"], "orphaned_jobs");
    site.ask(&["pause", "report"]).await.exits(0);
    site.ask(&["jobs"]).await.prints("orphaned, paused");
}

#[tokio::test]
async fn show_tells_of_a_retrying_run_and_keeps_its_error_once_it_is_cancelled() {
    let site = Site::new();
    let job = Job::for_handler("a", "fail").data("the disk is full");
    let node = site.node([job.retries(9).backoff(Duration::from_secs(3000))]).await;
    let run = node.run_now("a").await.unwrap();
    let state = async || Some(node.job("a").await.unwrap()?.run_statuses().first()?.state());
    patiently(async {
        while state().await != Some(RunState::Retrying) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;

    let said = site.ask(&["show", "a"]).await.prints("retrying").prints("attempt 2 is due at ");
    said.prints("the last was on blue").prints("last error: the disk is full");
    let active = site.ask(&["show", "a", "--json"]).await.json()["running"][0].take();
    assert_eq!((&active["attempt"], &active["node"]), (&json!(2), &json!("blue")));

    site.ask(&["cancel", &run.run_id().to_string()]).await.exits(0);

    site.ask(&["show", "a"]).await.prints("Last error  the disk is full");
    site.ask(&["runs"]).await.prints("cancelled after an error: the disk is full");
    assert_eq!(site.ask(&["jobs", "--failing"]).await.first_column(), ["a"]);
}
