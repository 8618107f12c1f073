//! `limits`, `set-limit`, and runs that are enqueued under limits.

use std::time::Duration;

use scheduler_runtime::{Limit, Scheduler};
use serde_json::json;

use crate::support::*;

async fn node(site: &Site) -> Scheduler {
    let builder = (site.bare_node().await)
        .limit(Limit::new("tenant").concurrency(0))
        .limit(Limit::new("mail").rate(10, Duration::from_secs(1)).per_node())
        .handler("idle", || async {});
    builder.start().await.unwrap()
}

#[tokio::test]
async fn a_held_run_names_its_limit_and_starts_once_that_is_raised() {
    let site = Site::new();
    let _node = node(&site).await;
    let policies = ["--limit", "mail", "--limit-by", "tenant = acme", "--priority", "-1"];
    let said = site.ask(&[&["enqueue", "idle", "--json"], &policies[..]].concat()).await.exits(0);
    let id = said.json()["run_id"].take();
    site.ask(&["pending"]).await.exits(0).prints("the limit \"tenant\" for \"acme\"");
    let said = site.ask(&["limits"]).await.exits(0).prints("10 in 1s");
    assert_eq!(said.first_column(), ["mail", "tenant"]);
    let tenant = json!({"name": "tenant", "concurrency": 0, "running": 0, "waiting": 1});
    assert_eq!(site.ask(&["limits", "--json"]).await.json()["limits"][1], tenant);

    site.ask(&["set-limit", "tenant", "--concurrency", "2"])
        .await
        .exits(0)
        .prints("Concurrency  2");
    site.ask(&["wait", id.as_str().unwrap()]).await.exits(0);
}

#[tokio::test]
async fn a_change_leaves_what_it_does_not_mention() {
    let site = Site::new();
    let _node = node(&site).await;
    let set = async |change: &[&str]| {
        site.ask(&[&["set-limit", "mail", "--json"], change].concat()).await.exits(0).json()
    };
    let all =
        json!({"name": "mail", "concurrency": 3, "rate": 10, "period": "1s", "per_node": true});
    assert_eq!(set(&["--concurrency", "3"]).await, all);
    assert_eq!(set(&["--period", "1 minute"]).await["rate"], 10);
    assert_eq!(set(&["--rate", "5"]).await["period"], "1m");
    let lifted = json!({"name": "mail", "concurrency": 3, "per_node": true});
    assert_eq!(set(&["--rate", "None"]).await, lifted);
}

#[tokio::test]
async fn a_mistake_names_its_cause() {
    let site = Site::new();
    let _node = node(&site).await;
    site.ask(&["set-limit", "tenant"]).await.exits(2).remarks("--concurrency");
    site.ask(&["set-limit", "tenant", "--rate", "5"]).await.exits(2).remarks("--period");
    site.ask(&["set-limit", "mial", "--rate", "5"]).await.exits(3).remarks("no limit \"mial\"");
    site.ask(&["enqueue", "idle", "--limit", "mial"]).await.exits(2).remarks("no limit \"mial\"");
    site.ask(&["enqueue", "idle", "--limit-by", "tenant"]).await.exits(2).remarks("tenant=acme");
}
