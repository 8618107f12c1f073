//! Backfills, and pausing one trigger.

use serde_json::Value;

use crate::client::*;

const DAYS: &str = "job/backfill?id=a&from=2027-01-01&to=2027-01-03";
const SLOTS: [&str; 2] = ["2027-01-01T02:00:00Z", "2027-01-02T02:00:00Z"];

async fn nightly() -> Client {
    Client::declaring([quick("a").trigger(cron("0 2 * * *")), quick("manual")]).await
}

#[tokio::test(start_paused = true)]
async fn a_backfill_runs_the_slots_of_its_preview_once_under_one_key() {
    let client = nightly().await;
    assert_eq!(each(&client.get(DAYS).await["slots"], ""), SLOTS);
    assert_eq!(client.get("job?id=a").await["backfill_runs"], 0);

    let (line, bearer) = (format!("POST /api/{DAYS}"), format!("Bearer {TOKEN}"));
    let headers = [("authorization", bearer.as_str()), ("idempotency-key", "1")];
    let first = client.exchange(&line, &headers, String::new()).await;
    assert_eq!(client.exchange(&line, &headers, String::new()).await, first);
    pass(1).await;
    let runs = client.get("runs").await["runs"].take();
    assert_eq!(each(&runs, "/scheduled_at"), [SLOTS[1], SLOTS[0]]);
    assert_eq!((first.0, &first.1["run_ids"][0]), (202, &runs[1]["run_id"]));
}

#[tokio::test(start_paused = true)]
async fn a_range_is_read_as_people_type_it_and_ends_by_now() {
    let client = nightly().await;
    for (query, from) in [
        ("from=2d", "2027-01-02T00:00:00Z"),
        ("from=+1D+12H+ago&to=now", "2027-01-02T12:00:00Z"),
        ("from=2027/01/02+09:00&to=2040-01-01&zone=Asia/Tokyo", "2027-01-02T00:00:00Z"),
    ] {
        let preview = client.get(&format!("job/backfill?id=a&{query}")).await;
        assert_eq!(preview["from"], from, "{query}");
        assert_eq!(preview["to"], "2027-01-04T00:00:00Z", "{query}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_range_that_cannot_be_run_is_refused() {
    let client = nightly().await;
    for (query, status, part) in [
        ("id=a", 400, "`from`"),
        ("id=a&from=2026", 400, "give a date"),
        ("id=a&from=1d&zone=Mars", 400, "`zone`"),
        ("id=a&from=1980-01-01", 400, "10,000"),
        ("id=a&from=1d&to=2d", 400, "doesn't end after"),
        ("id=manual&from=1d", 400, "no trigger"),
        ("id=missing&from=1d", 404, "no job"),
    ] {
        for method in ["GET", "POST"] {
            let line = format!("{method} /api/job/backfill?{query}");
            client.refused(&line, Value::Null, status, part).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_is_cancelled() {
    let client = nightly().await;
    client.post("job/pause?id=a").await;
    client.post(DAYS).await;
    assert_eq!(client.get("job?id=a").await["backfill_runs"], 2);
    assert_eq!(client.post("job/backfill/cancel?id=a").await["cancelled"], 2);
    assert_eq!(client.get("job?id=a").await["backfill_runs"], 0);
}

#[tokio::test(start_paused = true)]
async fn one_trigger_is_paused_while_the_other_fires() {
    let job = quick("a").trigger(cron("10 * * * *").id("early")).trigger(cron("20 * * * *"));
    let client = Client::declaring([job]).await;
    let job = client.post("job/trigger/pause?id=a&trigger=early").await;
    assert_eq!(each(&job["triggers"], "/is_paused"), [true, false]);
    pass(1800).await;
    assert_eq!(each(&client.get("runs").await["runs"], "/trigger_id"), ["1"]);

    let job = client.post("job/trigger/resume?id=a&trigger=early").await;
    assert_eq!(each(&job["triggers"], "/is_paused"), [false, false]);
    client.refused("POST /api/job/trigger/pause?id=a&trigger=x", Value::Null, 404, "trigger").await;
}
