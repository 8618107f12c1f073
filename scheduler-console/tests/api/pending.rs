//! Listing, showing and cancelling the runs that haven't ended.

use scheduler_runtime::{Job, JobContext, RunId, Step, Trigger};
use serde_json::{Value, json};

use crate::client::*;

async fn client() -> Client {
    Client::with(|builder| {
        builder
            .handler("hang", |ctx: JobContext| async move { Err(ctx.cancelled().await) })
            .handler("fail", || async { Err("the disk is full") })
    })
    .await
}

async fn enqueue(client: &Client, job: Job) -> RunId {
    client.scheduler.enqueue(job).await.unwrap().run_id()
}

fn later(id: &str) -> Job {
    Job::for_handler(id, "echo").trigger(Trigger::after(secs(3600)))
}

async fn listed(client: &Client, query: &str, pointer: &str) -> Vec<Value> {
    each(&client.get(&format!("pending-runs?{query}")).await["runs"], pointer)
}

#[tokio::test(start_paused = true)]
async fn each_run_says_what_it_waits_for() {
    let client = client().await;
    client.scheduler.pause_group("held").await.unwrap();
    client.scheduler.add(Job::for_handler("job", "hang")).await.unwrap();
    client.post("job/run?id=job").await;
    client.post("job/run?id=job").await;
    enqueue(&client, later("later")).await;
    enqueue(&client, Job::for_handler("held", "echo").group("held")).await;
    enqueue(&client, Job::for_handler("flaky", "fail").retries(1).backoff(secs(60))).await;
    pass(1).await;

    assert_eq!(listed(&client, "", "/run_id").await.len(), 5);
    assert_eq!(listed(&client, "job=job", "/waits_for").await, [Value::Null, json!("job")]);
    assert_eq!(listed(&client, "handler=echo", "/waits_for").await, ["time", "resume"]);
    assert_eq!(listed(&client, "handler=hang&state=waiting", "/state").await, ["waiting"]);
    assert_eq!(listed(&client, "state=running&handler=", "/job_id").await, ["job"]);
    assert_eq!(listed(&client, "state=retrying", "/last_error").await, ["the disk is full"]);
    assert!(listed(&client, "state=node_lost", "/job_id").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_for_capacity_while_the_scheduler_is_full() {
    let hang = |ctx: JobContext| async move { Err(ctx.cancelled().await) };
    let client = Client::with(|builder| builder.handler("hang", hang).max_concurrent_runs(1)).await;
    for id in ["a", "b"] {
        enqueue(&client, Job::for_handler(id, "hang")).await;
        pass(1).await;
    }
    assert_eq!(listed(&client, "", "/waits_for").await, [Value::Null, json!("capacity")]);
}

#[tokio::test(start_paused = true)]
async fn a_page_follows_on_from_a_run_that_has_since_been_cancelled() {
    let client = client().await;
    for id in ["a", "b", "c"] {
        enqueue(&client, later(id)).await;
    }
    let first = client.get("pending-runs?limit=2").await;
    assert_eq!(each(&first["runs"], "/job_id"), ["a", "b"]);
    let next = first["next"].as_str().unwrap();
    client.post(&format!("run/cancel?id={next}")).await;
    let second = client.get(&format!("pending-runs?limit=2&after={next}")).await;
    assert_eq!(
        (each(&second["runs"], "/job_id"), &second["next"]),
        (vec![json!("c")], &Value::Null)
    );
    assert_eq!(listed(&client, "", "/job_id").await, ["a", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_shown_from_waiting_to_its_end() {
    let client = client().await;
    let id = enqueue(&client, Job::for_handler("a", "hang").trigger(Trigger::after(secs(5)))).await;
    let show = async || client.get(&format!("run?id={id}")).await;
    assert_eq!(show().await["pending"]["state"], "waiting");
    assert_eq!(show().await["trigger_id"], Value::Null);
    pass(6).await;
    let run = show().await;
    assert_eq!((&run["pending"]["state"], &run["ended"]), (&json!("running"), &Value::Null));
    client.post(&format!("run/cancel?id={id}")).await;
    pass(0).await;
    assert_eq!(show().await["ended"]["outcome"]["kind"], "cancelled");
}

#[tokio::test(start_paused = true)]
async fn only_the_run_of_a_job_has_one() {
    let client = client().await;
    client.scheduler.add(Job::for_handler("a", "hang")).await.unwrap();
    let own = client.scheduler.run_now("a").await.unwrap().run_id();
    let namesake = enqueue(&client, later("a")).await;
    let has_job = async |id| client.get(&format!("run?id={id}")).await["has_job"].take();
    pass(1).await;
    assert_eq!([has_job(own).await, has_job(namesake).await], [true, false]);
    client.scheduler.cancel(own).await.unwrap();
    client.scheduler.cancel(namesake).await.unwrap();
    pass(1).await;
    assert_eq!([has_job(own).await, has_job(namesake).await], [true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_enqueued_workflow_and_its_step_lead_to_each_other() {
    let client = client().await;
    let id = enqueue(&client, Job::workflow("w", [Step::for_handler("load", "hang")])).await;
    pass(1).await;
    assert_eq!(client.get(&format!("run?id={id}")).await["is_workflow"], true);
    let steps = client.get(&format!("workflow-run?id={id}")).await;
    assert_eq!(steps["has_job"], false);
    assert_eq!(listed(&client, "handler=hang", "/step").await, ["load"]);

    let step = steps["steps"][0]["run_id"].as_str().unwrap();
    client.post(&format!("run/cancel?id={step}")).await;
    pass(1).await;
    let step = client.get(&format!("run?id={step}")).await;
    assert_eq!((&step["step"], &step["workflow_run_id"]), (&json!("load"), &json!(id)));
    assert_eq!(step["ended"]["outcome"]["kind"], "cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_bad_query_is_refused() {
    let client = client().await;
    for (path, status, part) in [
        ("pending-runs?state=ended", 400, "waiting, running, retrying, snoozed, node_lost"),
        ("pending-runs?after=7", 400, "`next` of the page before"),
        ("pending-runs?limit=0", 400, "from 1 to 1000"),
        ("pending-runs?errors=true", 400, "unknown field"),
        ("run", 400, "`id`"),
        ("run?id=7", 400, "32 hexadecimal"),
        (&format!("run?id={}", "0".repeat(32)), 404, "there is no run"),
    ] {
        client.refused(&format!("GET /api/{path}"), Value::Null, status, part).await;
    }
}
