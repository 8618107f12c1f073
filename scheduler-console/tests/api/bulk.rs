//! Picking runs, to list, count, retry or cancel them.

use scheduler_runtime::{Job, Trigger};
use serde_json::{Value, json};

use crate::client::*;

/// A failure at 00:00, and then a failure and a success at 01:00. It is 01:01.
async fn after_an_outage() -> Client {
    let client = Client::with(|builder| builder.handler("hook", || async { Err("down") })).await;
    let run = async |job: Job| client.scheduler.enqueue(job.data(1)).await.unwrap().await;
    run(Job::for_handler("early", "hook")).await;
    pass(3600).await;
    run(Job::for_handler("late", "hook").group("eu")).await;
    run(Job::for_handler("fine", "echo").group("eu")).await;
    pass(60).await;
    client
}

#[tokio::test(start_paused = true)]
async fn a_list_and_its_count_take_the_same_conditions() {
    let client = after_an_outage().await;
    for (query, ids) in [
        ("handler=hook", &["late", "early"][..]),
        ("group=eu&errors=true", &["late"]),
        ("outcome=Timed-Out,+succeeded", &["fine"]),
        ("since=30m&handler=hook", &["late"]),
        ("until=2027-01-04+01:30&zone=Europe/Berlin&job=", &["early"]),
    ] {
        assert_eq!(each(&client.get(&format!("runs?{query}")).await["runs"], "/job_id"), ids);
        assert_eq!(client.get(&format!("runs/count?{query}")).await["count"], ids.len());
    }
    let run = &client.get("runs?job=late").await["runs"][0];
    assert_eq!((&run["handler"], &run["group"]), (&json!("hook"), &json!("eu")));
}

#[tokio::test(start_paused = true)]
async fn a_retry_takes_the_runs_that_were_counted_and_none_twice() {
    let client = after_an_outage().await;
    let found = client.get("runs/retryable?handler=hook").await;
    assert_eq!(found["count"], 2);
    pass(1).await;
    client.scheduler.enqueue(Job::for_handler("later", "hook")).await.unwrap().await;

    client.scheduler.pause_all().await.unwrap();
    let retry = format!("runs/retry?handler=hook&until={}", found["until"].as_str().unwrap());
    assert_eq!(
        client.post(&retry).await,
        json!({"retried": 2, "refused": 0, "first_refusal": null})
    );
    assert_eq!(client.post(&retry).await["retried"], 0);
    assert_eq!(each(&client.get("pending-runs").await["runs"], "/job_id"), ["early", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_says_why_it_refused_a_run() {
    let client = after_an_outage().await;
    let holder = Job::for_handler("early", "hook").trigger(Trigger::after(secs(600)));
    client.scheduler.enqueue(holder).await.unwrap();
    let report = client.post("runs/retry?all=true").await;
    assert_eq!((&report["retried"], &report["refused"]), (&json!(1), &json!(1)));
    assert!(report["first_refusal"].as_str().unwrap().contains("has its id"), "{report}");
}

#[tokio::test(start_paused = true)]
async fn only_the_runs_that_match_are_cancelled() {
    let client = Client::declaring([]).await;
    for (id, group) in [("a", "eu"), ("b", "eu"), ("c", "us")] {
        let run = json!({"handler": "echo", "id": id, "group": group, "delay": "1h"});
        client.ok("POST /api/enqueue", run).await;
    }
    assert_eq!(each(&client.get("pending-runs?group=eu").await["runs"], "/job_id"), ["a", "b"]);
    assert_eq!(client.get("runs/cancellable?group=eu&state=waiting").await["count"], 2);
    assert_eq!(client.post("runs/cancel?state=running").await["cancelled"], 0);
    assert_eq!(client.post("runs/cancel?group=eu&state=waiting").await["cancelled"], 2);
    assert_eq!(each(&client.get("pending-runs").await["runs"], "/job_id"), ["c"]);
}

#[tokio::test(start_paused = true)]
async fn a_query_that_might_pick_more_than_was_meant_is_refused() {
    let client = Client::declaring([]).await;
    for (line, part) in [
        ("POST /api/runs/cancel", "`all=true`"),
        ("POST /api/runs/retry?job=&handler=+", "`all=true`"),
        ("POST /api/runs/cancel?jbo=a", "unknown field"),
        ("POST /api/runs/retry?job=a&limit=5", "only to a list"),
        ("POST /api/runs/cancel?outcome=failed", "has no outcome"),
        ("POST /api/runs/retry?state=waiting", "has no state"),
        ("POST /api/runs/retry?outcome=succeeded", "can't be retried"),
        ("GET /api/runs?outcome=bad", "unknown outcome"),
        ("GET /api/runs?since=tuesday", "`since`: give a date"),
    ] {
        client.refused(line, Value::Null, 400, part).await;
    }
}
