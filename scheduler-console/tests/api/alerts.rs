//! The policies that raise alerts, and jobs that are overdue.

use serde_json::{Value, json};

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn an_overdue_job_shows_until_it_succeeds() {
    let client = Client::declaring([quick("a").expect_success_within(secs(60))]).await;
    let job = client.get("job?id=a").await;
    assert_eq!(job["success_due_at"], "2027-01-04T00:01:00Z");
    assert_eq!(job["is_overdue"], false);

    pass(61).await;
    assert_eq!(each(&client.get("jobs").await["jobs"], "/is_overdue"), [true]);
    let health = client.get("health").await;
    assert_eq!(health["overdue_jobs"], 1);
    assert_eq!(each(&health["problems"], "/kind"), ["overdue_jobs"]);

    client.scheduler.run_now("a").await.unwrap().await;
    assert_eq!(client.get("health").await["healthy"], true);
}

#[tokio::test(start_paused = true)]
async fn an_edit_keeps_the_policies_that_it_does_not_name() {
    let client = Client::declaring([]).await;
    let mut policies = json!({
        "overlap": "queue_all", "max_queued": 7, "on_failure": "echo", "expect_success_within": "1h"
    });
    client.ok("POST /api/jobs", json!({"id": "a", "handler": "echo", "policies": policies})).await;
    let job = client.ok("PATCH /api/job?id=a", json!({"policies": {"overlap": "replace"}})).await;
    policies["overlap"] = "replace".into();
    assert_eq!(job["policies"], policies);
}

#[tokio::test(start_paused = true)]
async fn an_enqueued_run_alerts_the_handler_that_it_names() {
    let client = Client::with(|builder| builder.handler("fail", || async { Err("no") })).await;
    let request = |policies: Value| json!({"handler": "fail", "policies": policies});
    let run = client.ok("POST /api/enqueue", request(json!({"on_failure": "echo"}))).await;
    pass(1).await;
    let alerts = client.get("runs?handler=echo").await;
    assert_eq!(each(&alerts["runs"], "/output/run_id"), [run["run_id"].clone()]);

    let of_a_job = request(json!({"expect_success_within": "1h"}));
    client.refused("POST /api/enqueue", of_a_job, 400, "only to a job").await;
}
