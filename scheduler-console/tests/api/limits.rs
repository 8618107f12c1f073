//! Limits: listing and changing them, and the runs and jobs that are under them.

use scheduler_runtime::{JobContext, Limit};
use serde_json::{Value, json};

use crate::client::*;

async fn client() -> Client {
    Client::with(|builder| {
        builder
            .limit(Limit::new("tenant").concurrency(1))
            .limit(Limit::new("mail").rate(10, secs(60)).per_node())
            .handler("hang", |ctx: JobContext| async move { Err(ctx.cancelled().await) })
            .handler("snooze", |ctx: JobContext| async move { ctx.snooze(secs(60)) })
    })
    .await
}

async fn enqueue(client: &Client, id: &str, policies: Value) {
    client
        .ok("POST /api/enqueue", json!({"handler": "hang", "id": id, "policies": policies}))
        .await;
    pass(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_names_its_limit_and_starts_by_priority_once_that_is_raised() {
    let client = client().await;
    for (id, priority) in [("first", 0), ("low", -1), ("high", 1)] {
        let policies =
            json!({"limit": "mail", "limit_by": {"tenant": "acme"}, "priority": priority});
        enqueue(&client, id, policies).await;
    }
    let limits = json!([
        {"name": "mail", "rate": 10, "period": "1m", "per_node": true, "running": 1, "waiting": 2},
        {"name": "tenant", "concurrency": 1, "running": 1, "waiting": 2},
    ]);
    assert_eq!(client.get("limits").await["limits"], limits);
    let low = &client.get("pending-runs?job=low").await["runs"][0];
    assert_eq!([&low["waits_for"], &low["limit"], &low["limit_key"]], ["limit", "tenant", "acme"]);

    let raised = json!({"name": "tenant", "concurrency": 2});
    assert_eq!(client.ok("PUT /api/limit", raised.clone()).await, raised);
    pass(1).await;
    assert_eq!(each(&client.get("pending-runs?state=waiting").await["runs"], "/job_id"), ["low"]);
}

#[tokio::test(start_paused = true)]
async fn a_mistake_names_its_cause_and_changes_nothing() {
    let client = client().await;
    let before = client.get("limits").await;
    for (body, status, words) in [
        (json!({"name": "tennant", "concurrency": 2}), 404, "did you mean \"tenant\""),
        (json!({"name": "tenant", "concurency": 2}), 400, "unknown field `concurency`"),
        (json!({"name": "tenant", "concurrency": -1}), 400, "`concurrency`"),
        (json!({"name": "mail", "concurrency": 5}), 400, "is declared with `per_node`"),
        (json!({"name": "mail", "rate": 5}), 400, "go together"),
        (json!({"name": "mail", "rate": 5, "period": "0s"}), 400, "period"),
    ] {
        client.refused("PUT /api/limit", body, status, words).await;
    }
    assert_eq!(client.get("limits").await, before);

    for (policies, words) in [
        (json!({"limit": "mial"}), "there is no limit \"mial\""),
        (json!({"priority": "high"}), "is not a whole number"),
    ] {
        let body = json!({"handler": "hang", "policies": policies});
        client.refused("POST /api/enqueue", body, 400, words).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_patch_keeps_a_jobs_limits_unless_it_clears_them() {
    let client = client().await;
    let policies = json!({"priority": 3, "limit": "mail", "limit_by": {"tenant": "acme"}});
    client.ok("POST /api/jobs", json!({"id": "a", "handler": "echo", "policies": policies})).await;
    assert_eq!(client.ok("PATCH /api/job?id=a", json!({"group": "g"})).await["policies"], policies);

    let cleared = json!({"policies": {"limit": null, "limit_by": null}});
    assert_eq!(client.ok("PATCH /api/job?id=a", cleared).await["policies"], json!({"priority": 3}));
}

#[tokio::test(start_paused = true)]
async fn a_snoozed_run_waits_for_its_time() {
    let client = client().await;
    client.ok("POST /api/enqueue", json!({"handler": "snooze"})).await;
    pass(1).await;
    let run = &client.get("pending-runs?state=snoozed").await["runs"][0];
    assert_eq!([&run["waits_for"], &run["next_attempt_at"]], ["time", "2027-01-04T00:01:00Z"]);
}
