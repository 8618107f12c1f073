//! `jobs`, `show`, `runs`, `nodes` and `health`.

use std::time::Duration;

use scheduler_runtime::{Job, Trigger, sqlx};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn jobs_are_searched_filtered_and_paged() {
    let site = Site::new();
    let yearly = Trigger::cron("30 2 1 1 *".parse().unwrap()).zone("Asia/Tokyo".parse().unwrap());
    let node = (site.node([
        Job::for_handler("backup", "idle").group("ops").trigger(yearly).retries(2),
        Job::for_handler("export", "fail").data("disk full"),
        Job::for_handler("report", "idle"),
    ]))
    .await;
    node.run_now("export").await.unwrap().await;
    node.pause("report").await.unwrap();

    for (arguments, ids) in [
        (&["jobs"][..], &["backup", "export", "report"][..]),
        (&["jobs", "PORT"], &["export", "report"]),
        (&["jobs", "--failing"], &["export"]),
        (&["jobs", "--state", "paused"], &["report"]),
        (&["jobs", "--group", "ops", "--handler", "idle"], &["backup"]),
        (&["jobs", "--after", "backup", "--limit", "1"], &["export"]),
        (&["jobs", "--namespace", "other"], &[]),
    ] {
        assert_eq!(site.ask(arguments).await.exits(0).first_column(), ids, "{arguments:?}");
    }
    site.ask(&["jobs", "-n", "2"]).await.remarks("--after 'export'");
    let page = site.ask(&["jobs", "-n", "1", "--json"]).await.json();
    assert_eq!(page["jobs"][0]["schedule"], "At 02:30 on the 1st of January (Asia/Tokyo)");
    assert_eq!(page["next"], "backup");

    site.ask(&["show", "backup"]).await.prints("01-01 02:30:00 +09:00").prints("\"retries\":2");
    site.ask(&["show", "export"]).await.exits(0).prints("failed: disk full");
    site.ask(&["show", "missing"]).await.exits(3).remarks("no job \"missing\"");
}

#[tokio::test]
async fn runs_and_nodes_are_listed() {
    let site = Site::new();
    let jobs =
        [Job::for_handler("bad", "fail").data("disk full"), Job::for_handler("good", "idle")];
    let node = site.node(jobs).await;
    let bad = node.run_now("bad").await.unwrap().await.info().run_id().to_string();
    let good = node.run_now("good").await.unwrap().await.info().run_id().to_string();

    assert_eq!(site.ask(&["runs"]).await.first_column(), [&good, &bad]);
    assert_eq!(site.ask(&["runs", "good"]).await.first_column(), [&good]);
    let errors = site.ask(&["runs", "--errors", "--zone", "Asia/Tokyo"]).await;
    assert_eq!(errors.prints("+09:00").prints("blue  failed: disk full").first_column(), [&bad]);
    let page = site.ask(&["runs", "-n", "1", "--json"]).await.json();
    let rest = site.ask(&["runs", "--after", page["next"].as_str().unwrap()]).await;
    assert_eq!(rest.first_column(), [&bad]);

    assert_eq!(site.ask(&["nodes"]).await.prints("echo, fail").first_column(), ["blue"]);
    assert_eq!(site.ask(&["nodes", "--json"]).await.json()["nodes"][0]["name"], "blue");
    assert_eq!(site.ask(&["health", "--json"]).await.exits(0).json()["reachable"], true);
}

#[tokio::test]
async fn an_overdue_job_shows_as_late_and_is_left_for_the_nodes() {
    let site = Site::new();
    let tomorrow = Trigger::after(Duration::from_secs(86_400));
    site.node([Job::for_handler("overdue", "idle").trigger(tomorrow)]).await.shutdown().await;
    site.ask(&["health"]).await.exits(1).remarks("no node is live");
    site.ask(&["jobs", "--late"]).await.remarks("No late jobs");

    // It would take seconds to become late by itself.
    let age = "UPDATE scheduler_jobs
               SET wake_at = 1000000, progress = replace(progress, wake_at, '1000000')";
    let pool = sqlx::SqlitePool::connect(&site.url).await.unwrap();
    sqlx::raw_sql(age).execute(&pool).await.unwrap();

    site.ask(&["jobs", "--late"]).await.prints("overdue  waiting, late");
    site.ask(&["health"]).await.exits(1).remarks("--max-lag");
    assert_eq!(site.ask(&["nodes", "--json"]).await.json()["nodes"], json!([]));
    assert_eq!(site.ask(&["runs", "--json"]).await.json()["runs"], json!([]));
}

#[tokio::test]
async fn nothing_in_a_store_can_command_the_terminal() {
    let (id, error) = ("up\u{202e}down", "\x1b]0;title\x07\u{9b}2J\rgone\nState  fine");
    let site = Site::new();
    let _node = site.node([Job::for_handler(id, "fail").data(error)]).await;

    for arguments in
        [&["run", id, "--wait"][..], &["jobs"], &["show", id], &["runs"], &["pause", id], &[error]]
    {
        let Said { out, err, .. } = site.ask(arguments).await;
        let text = out + &err;
        assert!(text.contains("\\u{"), "{text}");
        assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}']), "{text:?}");
        assert!(!text.contains("\nState  fine"), "{text}");
    }
    assert_eq!(site.ask(&["show", id, "--json"]).await.json()["data"], error);
}
