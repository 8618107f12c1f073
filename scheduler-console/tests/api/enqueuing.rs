use scheduler_runtime::JobContext;
use serde_json::{Value, json};

use crate::client::*;

const ENQUEUE: &str = "POST /api/enqueue";

async fn run_of(client: &Client, enqueued: &Value) -> Value {
    client.get(&format!("run?id={}", enqueued["run_id"].as_str().unwrap())).await
}

#[tokio::test(start_paused = true)]
async fn a_run_is_enqueued_with_its_data_and_leaves_no_job() {
    let client = Client::declaring([]).await;
    let (status, first) = client.send(ENQUEUE, json!({"handler": "echo", "data": {"a": 1}})).await;
    assert_eq!((status, &first["duplicate"]), (202, &json!(false)));
    let second = client.ok(ENQUEUE, json!({"handler": " echo ", "id": " ", "data": 2})).await;
    assert_ne!(first["job_id"], second["job_id"]);
    assert!(second["job_id"].as_str().unwrap().starts_with("echo/"));

    pass(0).await;
    let run = run_of(&client, &first).await;
    assert_eq!((&run["job_id"], &run["ended"]["output"]), (&first["job_id"], &json!({"a": 1})));
    assert_eq!((&run["has_job"], &run["pending"]), (&json!(false), &Value::Null));
    assert!(client.ids("").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_longest_handler_name_leaves_room_for_a_made_up_id() {
    let name = "🕑".repeat(63);
    let client = Client::with(|builder| builder.handler(&name, || async {})).await;
    assert_eq!(client.send(ENQUEUE, json!({"handler": name})).await.0, 202);
}

#[tokio::test(start_paused = true)]
async fn an_id_is_a_duplicate_until_its_run_ends() {
    let client = Client::declaring([]).await;
    let body = |data| json!({"handler": "echo", "id": "a/1", "delay": "1m", "data": data});
    let first = client.ok(ENQUEUE, body(1)).await;
    let expected = json!({"run_id": first["run_id"], "job_id": "a/1", "duplicate": true});
    assert_eq!(client.send(ENQUEUE, body(2)).await, (200, expected));
    pass(60).await;
    assert_eq!(run_of(&client, &first).await["ended"]["output"], 1);
    assert_eq!(client.send(ENQUEUE, body(3)).await.0, 202);
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_for_its_time_or_its_delay() {
    let client = Client::declaring([]).await;
    for (mut body, due) in [
        (json!({"delay": "1h 30m"}), "2027-01-04T01:30:00Z"),
        (json!({"delay": 2000}), "2027-01-04T00:00:02Z"),
        (json!({"at": "2027-02-01 09:00"}), "2027-02-01T09:00:00Z"),
        (json!({"at": "2027-02-01 09:00", "zone": "Asia/Tokyo"}), "2027-02-01T00:00:00Z"),
        (json!({"at": "2027-02-01T09:00:00-01:00"}), "2027-02-01T10:00:00Z"),
    ] {
        body["handler"] = json!("echo");
        let run = run_of(&client, &client.ok(ENQUEUE, body).await).await["pending"].take();
        assert_eq!((&run["waits_for"], &run["next_attempt_at"]), (&json!("time"), &json!(due)));
    }
    let overdue =
        client.ok(ENQUEUE, json!({"handler": "echo", "data": 1, "at": "2001-01-01"})).await;
    pass(0).await;
    assert_eq!(run_of(&client, &overdue).await["ended"]["outcome"]["kind"], "succeeded");
}

#[tokio::test(start_paused = true)]
async fn a_run_has_its_policies_and_its_group() {
    let hang = |ctx: JobContext| async move { Err(ctx.cancelled().await) };
    let client = Client::with(|builder| builder.handler("hang", hang)).await;
    client.scheduler.pause_group("mail").await.unwrap();
    let policies = json!({
        "timeout": "1s", "retries": 2, "backoff": "20s", "max_backoff": "20s", "recovery": "abandon",
    });
    let body = json!({"handler": "hang", "group": "mail", "policies": policies});
    let enqueued = client.ok(ENQUEUE, body).await;
    pass(60).await;
    assert_eq!(run_of(&client, &enqueued).await["pending"]["waits_for"], "resume");

    client.scheduler.resume_group("mail").await.unwrap();
    // Three attempts and two waits, each with up to a quarter more.
    pass(42).await;
    assert_eq!(run_of(&client, &enqueued).await["ended"], Value::Null);
    pass(12).await;
    let run = run_of(&client, &enqueued).await["ended"].take();
    assert_eq!((&run["outcome"]["kind"], &run["attempts"]), (&json!("timed_out"), &json!(3)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_the_field_and_enqueues_nothing() {
    let client = Client::declaring([]).await;
    client.scheduler.pause_all().await.unwrap();
    for (fields, field, part) in [
        (json!({"handler": "ecoh"}), "handler", "did you mean \"echo\""),
        (json!({"handler": 7}), "handler", "not text"),
        (json!({"id": "a\nb"}), "id", "control character"),
        (json!({"id": "a".repeat(256)}), "id", "the limit is 255"),
        (json!({"group": "a\tb"}), "group", "control character"),
        (json!({"at": "tomorrow"}), "at", "not a date and time"),
        (json!({"at": "2030-01-01", "zone": "Mars/Base"}), "zone", "Mars/Base"),
        (json!({"at": "2030-01-01", "delay": "1s"}), "delay", "not both"),
        (json!({"zone": "UTC"}), "zone", "with `at` only"),
        (json!({"delay": "soon"}), "delay", "not a duration"),
        (json!({"delay": -1}), "delay", "negative"),
        (json!({"delay": u64::MAX}), "delay", "too long"),
        (json!({"delay": "999999d"}), "delay", "`delay`: must be at most 100 years"),
        (json!({"policies": []}), "policies", "JSON object"),
        (json!({"policies": {"retries": "3"}}), "policies.retries", "without quotes"),
        (json!({"policies": {"timeout": 0}}), "policies.timeout", "at least"),
        (json!({"policies": {"overlap": "skip"}}), "policies.overlap", "only to a job"),
        (json!({"triggers": []}), "triggers", "unknown field"),
    ] {
        let mut body = json!({"handler": "echo"});
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let (status, json) = client.send(ENQUEUE, body).await;
        assert_eq!((status, &json["error"]["field"]), (400, &json!(field)), "{fields}: {json}");
        assert!(json["error"]["message"].as_str().unwrap().contains(part), "{json}");
    }
    client.refused(ENQUEUE, Value::Null, 400, "`handler`").await;
    let large = json!({"handler": "echo", "data": "a".repeat(1 << 20)});
    client.refused(ENQUEUE, large, 400, "data").await;
    assert_eq!(client.get("pending-runs").await["runs"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_repeated_under_its_key_enqueues_one_run() {
    let client = Client::declaring([]).await;
    let bearer = format!("Bearer {TOKEN}");
    let ask = async |key: &str| {
        let headers = [("authorization", bearer.as_str()), ("idempotency-key", key)];
        client.exchange(ENQUEUE, &headers, json!({"handler": "echo", "data": 1}).to_string()).await
    };
    let first = ask("1").await;
    pass(1).await;
    assert_eq!((first.0, &first), (202, &ask("1").await));
    assert_ne!(ask("2").await, first);
    pass(1).await;
    assert_eq!(each(&client.get("runs").await["runs"], "/output"), [1, 1]);
}
