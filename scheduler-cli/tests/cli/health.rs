//! `health` agrees with the library and the API, and `show` tells how far a run has got.

use std::time::Duration;

use scheduler_console::__json::HealthView;
use scheduler_runtime::sqlx::{self, Connection, SqliteConnection};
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
    assert_eq!(site.ask(&["runs", "--errors", "--json"]).await.json()["runs"], json!([]));
    assert_eq!(site.ask(&["jobs", "--failing"]).await.first_column(), ["a"]);
}

#[tokio::test]
async fn health_waits_two_seconds_for_a_store_that_does_not_answer() {
    let site = Site::new();
    site.ask(&["migrate"]).await.exits(0);
    // No lock blocks a reader of SQLite, so a view that never ends stands in for a locked table.
    let stall = "DROP TABLE scheduler_nodes;
        CREATE VIEW scheduler_nodes AS
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
        SELECT -i AS id, '' AS namespace, '[]' AS routes, 0 AS runs, 0 AS expires_at FROM n";
    let mut connection = SqliteConnection::connect(&site.url).await.unwrap();
    sqlx::raw_sql(stall).execute(&mut connection).await.unwrap();

    site.ask(&["health"]).await.exits(4).remarks("no answer in 2s");
}

#[tokio::test]
async fn an_overdue_job_shows_in_health_and_on_the_job() {
    let site = Site::new();
    let job = Job::for_handler("a", "idle").expect_success_within(Duration::from_millis(1));
    let _node = site.node([job]).await;
    site.ask(&["health"]).await.exits(1).prints("Overdue jobs     1").remarks(r#""a" is overdue"#);
    site.ask(&["jobs"]).await.prints("on request, overdue");
    site.ask(&["show", "a"]).await.prints("Success due");
}

#[tokio::test]
async fn an_enqueued_run_alerts_the_handler_that_it_names() {
    let site = Site::new();
    let _node = site.node([]).await;
    let enqueue = ["enqueue", "fail", "--data", r#""disk full""#, "--on-failure", "echo", "--wait"];
    site.ask(&enqueue).await.exits(1);
    let alert = patiently(async {
        loop {
            let mut page = site.ask(&["runs", "--handler", "echo", "--json"]).await.json();
            if let Some(run) = page["runs"].get_mut(0) {
                break run["output"].take();
            }
        }
    });
    assert!(alert.await.to_string().contains("disk full"));
}
