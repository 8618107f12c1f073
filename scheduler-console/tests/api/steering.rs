use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use scheduler_runtime::{Job, JobContext, Step};
use serde_json::{Value, json};

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn a_job_with_any_id_is_paused_resumed_and_run() {
    let job =
        Job::for_handler("../a b/<i>#%", "echo").data(json!({"a": 1})).trigger(cron("@daily"));
    let (client, id) = (Client::declaring([job]).await, "..%2Fa+b%2F%3Ci%3E%23%25");
    assert_eq!(client.post(&format!("job/pause?id={id}")).await["state"], "paused");
    assert_eq!(client.post(&format!("job/resume?id={id}")).await["state"], "scheduled");
    let asked = client.ok(&format!("POST /api/job/run?id={id}"), json!({"data": {"b": 2}})).await;
    pass(0).await;
    let run = &client.get(&format!("runs?job={id}")).await["runs"][0];
    assert_eq!((&run["run_id"], &run["output"]), (&asked["run_id"], &json!({"a": 1, "b": 2})));
    client.refused("POST /api/job/pause?id=b", Value::Null, 404, "no job").await;
    client.refused("POST /api/job/pause", Value::Null, 400, "`id`").await;
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cancelled() {
    let slow = Job::new("a", |ctx: JobContext| async move { Err(ctx.cancelled().await) });
    let client = Client::declaring([slow]).await;
    let run = client.post("job/run?id=a").await["run_id"].as_str().unwrap().to_owned();
    pass(1).await;
    assert_eq!(client.post("job/run?id=a").await["queued"], true);
    assert_eq!(each(&client.get("job?id=a").await["running"], "/run_id"), [run.as_str()]);
    client.post(&format!("run/cancel?id={run}")).await;
    pass(0).await;
    assert_eq!(each(&client.get("runs").await["runs"], "/outcome/kind"), ["cancelled"]);
    client.refused(&format!("POST /api/run/cancel?id={run}"), Value::Null, 404, "not going").await;
    client.refused("POST /api/run/cancel?id=7", Value::Null, 400, "32 hexadecimal").await;
}

#[tokio::test(start_paused = true)]
async fn a_workflow_run_is_shown_step_by_step_and_retried() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flaky =
        move || std::future::ready(is_mended.swap(true, SeqCst).then_some(()).ok_or("busy"));
    let steps = [
        Step::for_handler("a", "echo").data(7),
        Step::new("b", flaky).after(["a"]),
        Step::new("c", || async {}).after(["b"]),
    ];
    let client = Client::declaring([Job::workflow("w", steps)]).await;
    assert_eq!(
        each(&client.get("job?id=w").await["steps"], "/after"),
        [json!([]), json!(["a"]), json!(["b"])]
    );
    let id = client.post("job/run?id=w").await["run_id"].as_str().unwrap().to_owned();
    pass(1).await;
    let run = client.get(&format!("workflow-run?id={id}")).await;
    assert_eq!(each(&run["steps"], "/outcome/kind"), ["succeeded", "failed", "skipped"]);
    assert_eq!(
        (&run["steps"][0]["output"], &run["outcome"]["kind"]),
        (&json!(7), &json!("failed"))
    );

    assert_eq!(client.post(&format!("run/retry?id={id}")).await["run_id"], id);
    pass(1).await;
    assert_eq!(each(&client.get("runs").await["runs"], "/outcome/kind"), ["succeeded", "failed"]);
    client
        .refused(&format!("POST /api/run/retry?id={id}"), Value::Null, 400, "has succeeded")
        .await;
    let unknown = format!("GET /api/workflow-run?id={}", "0".repeat(32));
    client.refused(&unknown, Value::Null, 404, "not a workflow's run").await;
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_that_has_stopped_says_so() {
    let client = Client::declaring([quick("a")]).await;
    client.scheduler.shutdown().await;
    for line in ["GET /api/jobs", "POST /api/job/run?id=a"] {
        client.refused(line, Value::Null, 503, "shut down").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_for_a_run_that_is_repeated_under_its_key_makes_one_run() {
    let client = Client::declaring([quick("a"), quick("b")]).await;
    let bearer = format!("Bearer {TOKEN}");
    let ask = async |job: &str, key: &str| {
        let headers = [("authorization", bearer.as_str()), ("idempotency-key", key)];
        client.exchange(&format!("POST /api/job/run?id={job}"), &headers, String::new()).await
    };
    let (first, again) = tokio::join!(ask("a", "1"), ask("a", "1"));
    assert_eq!((first.0, &first), (202, &again));
    assert_ne!(ask("a", "2").await, first);
    assert_ne!(ask("b", "1").await, first);
    pass(1).await;
    assert_eq!(client.get("job?id=a").await["stats"]["runs"], 2);

    assert_eq!(ask("later", "1").await.0, 404);
    client.scheduler.add(quick("later")).await.unwrap();
    assert_eq!(ask("later", "1").await.0, 202);
}
