//! Edits change only what they name, and notice each other.

use scheduler_runtime::{Data, Job, JobContext, Trigger};
use serde_json::{Value, json};

use crate::client::*;

/// Job `a` has run once, and has saved 1 in place of the 0 that it was given.
async fn counted(trigger: Trigger) -> Client {
    let count = |ctx: JobContext, Data(count): Data<u32>| async move { ctx.save_data(count + 1) };
    let client = Client::with(|builder| builder.handler("count", count)).await;
    let job = Job::for_handler("a", "count").group("g").data(0).retries(2).timeout(secs(9));
    client.scheduler.add(job.trigger(trigger)).await.unwrap();
    pass(1).await;
    assert_eq!(client.get("job?id=a").await["data"], 1);
    client
}

fn hourly() -> Trigger {
    Trigger::fixed_rate(secs(3600))
}

fn definition(shown: &Value) -> Value {
    json!({
        "handler": shown["handler"], "group": shown["group"], "data": shown["data"],
        "triggers": each(&shown["triggers"], "/definition"), "policies": shown["policies"],
    })
}

fn given_and_saved(shown: &Value) -> Value {
    json!([shown["given_data"], shown["data"]])
}

async fn send_if(client: &Client, method: &str, tag: &str, body: Value) -> (u16, Value) {
    let headers = [("authorization", &*format!("Bearer {TOKEN}")), ("if-match", tag)];
    client.exchange(&format!("{method} /api/job?id=a"), &headers, body.to_string()).await
}

async fn entity_tag(client: &Client) -> String {
    let headers = [("authorization", &*format!("Bearer {TOKEN}"))];
    let response = client.raw("GET /api/job?id=a", &headers, String::new()).await;
    response.headers()["etag"].to_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_round_trip_does_not_take_saved_data_for_given_data() {
    let client = counted(hourly()).await;
    let mut job = definition(&client.get("job?id=a").await);
    job["triggers"] = json!([{"cron": "@daily"}]);
    assert_eq!(given_and_saved(&client.ok("PUT /api/job?id=a", job.clone()).await), json!([0, 1]));
    job["data"] = json!(7);
    assert_eq!(given_and_saved(&client.ok("PUT /api/job?id=a", job).await), json!([7, 7]));
    let bare = client.ok("PUT /api/job?id=a", json!({"handler": "count"})).await;
    assert_eq!(given_and_saved(&bare), json!([null, null]));
}

#[tokio::test(start_paused = true)]
async fn a_finished_one_shot_is_not_run_again_by_a_round_trip_or_a_patch() {
    let client = counted(Trigger::after(secs(0))).await;
    let shown = client.get("job?id=a").await;
    client.ok("PUT /api/job?id=a", definition(&shown)).await;
    pass(1).await;
    assert_eq!(client.get("job?id=a").await, shown);
    client.ok("PATCH /api/job?id=a", json!({"data": 5})).await;
    pass(1).await;
    assert_eq!(client.get("job?id=a").await["stats"]["runs"], 1);

    // New work in a plain `PUT` does start it afresh, as `Scheduler::replace` says.
    let mut job = definition(&shown);
    job["data"] = json!(8);
    client.ok("PUT /api/job?id=a", job).await;
    pass(1).await;
    assert_eq!(client.get("job?id=a").await["data"], 9);
}

#[tokio::test(start_paused = true)]
async fn a_patch_changes_only_what_it_names() {
    let client = counted(hourly()).await;
    let before = client.get("job?id=a").await;
    assert_eq!(client.ok("PATCH /api/job?id=a", json!({})).await, before);

    let patch = json!({"group": null, "policies": {"timeout": null, "backoff": "2s"}});
    let after = client.ok("PATCH /api/job?id=a", patch).await;
    assert_eq!(after["policies"], json!({"retries": 2, "backoff": "2s"}));
    assert_eq!((&after["group"], &after["triggers"]), (&json!(null), &before["triggers"]));
    assert_eq!(given_and_saved(&after), json!([0, 1]));

    for (patch, part) in [
        (json!({"policies": {"retrys": null}}), "retrys"),
        (json!({"policies": {"retries": "three"}}), "`policies.retries`"),
        (json!({"handler": null}), "`handler`"),
        (json!({"id": "b"}), "can't be changed"),
    ] {
        client.refused("PATCH /api/job?id=a", patch, 400, part).await;
    }
    assert_eq!(client.get("job?id=a").await, after);
    for data in [json!(0), json!(null)] {
        let after = client.ok("PATCH /api/job?id=a", json!({"data": data})).await;
        assert_eq!(given_and_saved(&after), json!([data, data]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_on_an_outdated_version_is_refused() {
    let client = counted(hourly()).await;
    let (tag, shown) = (entity_tag(&client).await, client.get("job?id=a").await);
    assert_eq!(tag, shown["version"].to_string());
    // Runs, the data that they save, and pauses are no edits.
    pass(3600).await;
    client.post("job/pause?id=a").await;
    let (status, edited) = send_if(&client, "PATCH", &tag, json!({"group": "first"})).await;
    assert_eq!((status, &edited["data"]), (200, &json!(2)));

    for (method, body) in
        [("PATCH", json!({"group": "second"})), ("PUT", definition(&shown)), ("DELETE", json!({}))]
    {
        let (status, answer) = send_if(&client, method, &tag, body).await;
        assert_eq!((status, &answer["error"]["kind"]), (412, &json!("conflict")), "{method}");
    }
    assert_eq!(client.get("job?id=a").await, edited);

    // As proxies that compress rewrite it, in a list, and as a shell leaves it.
    let version = edited["version"].as_str().unwrap();
    for form in ["W/\"{}\"", "\"{}-gzip\"", "\"other\", \"{}\"", "{}", "*"] {
        let tag = form.replace("{}", version);
        assert_eq!(send_if(&client, "PUT", &tag, definition(&edited)).await, (200, edited.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_trip_does_not_roll_back_what_a_run_saved_in_between() {
    let client = counted(hourly()).await;
    let job = definition(&client.get("job?id=a").await);
    client.scheduler.run_now("a").await.unwrap().await;
    assert_eq!(given_and_saved(&client.ok("PUT /api/job?id=a", job.clone()).await), json!([0, 2]));
    pass(60).await;
    assert_eq!(given_and_saved(&client.ok("PUT /api/job?id=a", job).await), json!([1, 1]));
}

#[tokio::test(start_paused = true)]
async fn a_disabled_trigger_is_refused_and_not_dropped() {
    let client = counted(hourly()).await;
    let before = client.get("job?id=a").await;
    for key in ["cron", "fixed_rate", "fixed_delay", "at"] {
        let triggers = json!([{"cron": "@daily"}, {key: "-"}]);
        for (line, id) in
            [("POST /api/jobs", "b"), ("PUT /api/job?id=a", "a"), ("PATCH /api/job?id=a", "a")]
        {
            let job = json!({"id": id, "handler": "count", "triggers": triggers});
            let (status, answer) = client.send(line, job).await;
            let error = &answer["error"];
            assert_eq!((status, &error["field"]), (400, &json!("triggers[1]")), "{line} {key}");
            assert!(error["message"].as_str().unwrap().contains("pause the job"), "{error}");
        }
    }
    assert_eq!(client.get("job?id=a").await, before);
    assert_eq!(client.ids("").await, ["a"]);
}
