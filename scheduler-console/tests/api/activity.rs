//! The counts behind the overview's chart.

use serde_json::Value;

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn each_run_is_counted_in_the_hour_that_it_ended() {
    let jobs = [quick("a").trigger(cron("0,30 * * * *")), failing("b").trigger(cron("15 1 * * *"))];
    let client = Client::declaring(jobs).await;
    pass(2 * 3600 + 60).await;

    let activity = client.get("activity").await;
    let buckets = &activity["buckets"];
    assert_eq!(each(buckets, "/runs")[20..], [0, 1, 3, 1]);
    assert_eq!(each(buckets, "/errors")[20..], [0, 0, 1, 0]);
    assert_eq!(buckets[23]["from"], "2027-01-04T02:00:00Z");
    assert_eq!(activity["has_store"], false);
    let days = client.get("activity?buckets=2&seconds=86400").await;
    assert_eq!(each(&days["buckets"], "/runs"), [0, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_span_out_of_range_is_refused() {
    let client = Client::declaring([]).await;
    for query in ["buckets=0", "buckets=101", "seconds=0", "seconds=86401"] {
        client.refused(&format!("GET /api/activity?{query}"), Value::Null, 400, "from 1 to").await;
    }
}
