use scheduler_runtime::{Data, Job, Scheduler, Scope, Store};
use serde_json::json;
use tempfile::TempDir;

use crate::client::*;

#[tokio::test]
async fn an_attached_console_sees_and_steers_a_nodes_jobs() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let store = Store::open(&url).await.unwrap().node_name("blue");
    let builder = builder().store(store).job(failing("a")).job(quick("own").scope(Scope::Node));
    let node = Client::of(builder.start().await.unwrap());
    for id in ["a", "own"] {
        node.scheduler.run_now(id).await.unwrap().await;
    }
    assert_eq!(each(&node.get("runs").await["runs"], "/node"), [json!(null), json!("blue")]);

    let client =
        Client::of(Scheduler::attach(Store::open_existing(&url).await.unwrap()).await.unwrap());
    assert_eq!(each(&client.get("nodes").await["nodes"], "/name"), ["blue"]);
    assert_eq!(each(&client.get("overview").await["failing"]["jobs"], "/id"), ["a"]);
    assert_eq!(each(&client.get("timeline").await["lanes"], "/runs/0/outcome"), ["failed"]);
    let new = json!({"id": "b", "handler": "echo", "triggers": [{"cron": "@yearly"}]});
    assert_eq!(client.ok("POST /api/jobs", new).await["why_not_editable"], json!(null));
    client.post("job/pause?id=b").await;
    assert_eq!(node.ids("state=paused").await, ["b"]);
    client.refused("PUT /api/job?id=a", json!({"handler": "echo"}), 409, "is declared").await;
}

#[tokio::test]
async fn a_lane_has_the_failures_from_before_its_latest_hundred_runs() {
    let directory = TempDir::new().unwrap();
    let store = Store::open(&format!("sqlite:{}/jobs.db", directory.path().display())).await;
    let obey = |Data(fails): Data<bool>| async move { if fails { Err("told to") } else { Ok(()) } };
    let builder = builder().store(store.unwrap()).job(Job::new("a", obey).data(false));
    let client = Client::of(builder.start().await.unwrap());
    for count in 0..103 {
        client.scheduler.run_now_with("a", count == 1).await.unwrap().await;
    }
    let lane = &client.get("timeline").await["lanes"][0];
    assert_eq!(each(&lane["runs"], "/outcome")[99..], ["succeeded", "failed"]);
    assert_eq!(lane["complete_since"], lane["runs"][99]["ended_at"]);
}

#[tokio::test]
async fn an_attached_console_enqueues_lists_and_cancels_runs() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let store = Store::open(&url).await.unwrap().node_name("blue");
    let node = builder().store(store).start().await.unwrap();
    let client =
        Client::of(Scheduler::attach(Store::open_existing(&url).await.unwrap()).await.unwrap());
    let enqueue = async |body| client.ok("POST /api/enqueue", body).await;

    let later = json!({"handler": "echo", "id": "later", "delay": "1h"});
    let id = enqueue(later.clone()).await["run_id"].as_str().unwrap().to_owned();
    assert_eq!(enqueue(later).await["duplicate"], true);
    assert_eq!(
        each(&client.get("pending-runs?handler=echo").await["runs"], "/waits_for"),
        ["time"]
    );
    client.post(&format!("run/cancel?id={id}")).await;
    assert_eq!(client.get(&format!("run?id={id}")).await["ended"]["outcome"]["kind"], "cancelled");

    let id = enqueue(json!({"handler": "echo", "data": 7})).await["run_id"].take();
    let id = node.wait_for(id.as_str().unwrap().parse().unwrap()).await.unwrap().info().run_id();
    let run = client.get(&format!("run?id={id}")).await;
    assert_eq!((&run["ended"]["output"], &run["ended"]["node"]), (&json!(7), &json!("blue")));
    assert_eq!(run["has_job"], false);
}
