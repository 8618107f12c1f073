//! `retry-all`, `cancel-all`, and the conditions that they share with `runs`.

use std::time::Duration;

use scheduler_runtime::{Job, Scheduler, Trigger};
use serde_json::json;

use crate::support::*;

/// Two failures, of which `a` is in the group `eu`. The node is then paused.
pub async fn after_an_outage(site: &Site) -> Scheduler {
    let node = site.node([]).await;
    for job in [Job::for_handler("a", "fail").group("eu"), Job::for_handler("b", "fail")] {
        patiently(node.enqueue(job.data("down")).await.unwrap().into_future()).await;
    }
    node.pause_all().await.unwrap();
    node
}

#[tokio::test]
async fn runs_are_listed_by_handler_group_outcome_and_time() {
    let site = Site::new();
    let _node = after_an_outage(&site).await;
    for (conditions, count) in [
        (&["--handler", "fail", "--since", "1h"][..], 2),
        (&["--group", "eu", "--outcome", "failed,timed-out"], 1),
        (&["--outcome", "cancelled"], 0),
        (&["--until", "2020-01-31 09:00"], 0),
    ] {
        let said = site.ask(&[&["runs"], conditions].concat()).await.exits(0);
        assert_eq!(said.first_column().len(), count, "{conditions:?}");
    }
    site.ask(&["runs", "--since", "30"]).await.exits(2).remarks("--since: give a date");
}

#[tokio::test]
async fn a_bulk_retry_gives_its_count_and_needs_consent() {
    let site = Site::new();
    let _node = after_an_outage(&site).await;
    site.ask(&["retry-all"]).await.exits(2).remarks("would retry 2 runs; add --yes");
    site.ask(&["retry-all", "--dry-run", "--yes"]).await.exits(0).prints("would retry 2 runs");

    site.ask(&["retry-all", "--group", "eu", "--yes"]).await.exits(0).prints("Retried 1 run.");
    site.ask(&["pending", "--group", "eu"]).await.prints("the end of a pause");
    let again = site.ask(&["retry-all", "--yes", "--json"]).await.exits(0).json();
    assert_eq!(again, json!({"retried": 1, "refused": 0, "first_refusal": null}));
    site.ask(&["retry-all"]).await.exits(0).prints("Retried 0 runs.");
}

#[tokio::test]
async fn a_refused_retry_is_bad_news_and_a_bulk_cancel_takes_only_what_matches() {
    let site = Site::new();
    let node = after_an_outage(&site).await;
    let holder = Job::for_handler("a", "idle").trigger(Trigger::after(Duration::from_secs(3600)));
    node.enqueue(holder).await.unwrap();
    site.ask(&["retry-all", "-y"]).await.exits(1).prints("Retried 1 run").remarks("has its id");

    site.ask(&["cancel-all"]).await.exits(2).remarks("would cancel 2 runs; add --yes");
    let counted = site.ask(&["cancel-all", "--state", "running", "--dry-run", "--json"]).await;
    assert_eq!(counted.json(), json!({"count": 0}));
    site.ask(&["cancel-all", "--handler", "idle", "-y"]).await.exits(0).prints("Cancelled 1 run.");
    assert_eq!(site.ask(&["pending", "--json"]).await.json()["runs"][0]["job_id"], "b");
}
