use std::future::pending;

use scheduler_runtime::{Job, Trigger};
use serde_json::{Value, json};

use crate::client::*;
use crate::schema::check_event;

#[tokio::test(start_paused = true)]
async fn a_job_says_whether_it_ran_why_it_failed_and_when_it_runs_next() {
    let nightly = cron("30 2 * * *").zone("Europe/Berlin".parse().unwrap());
    let client = Client::declaring([failing("report").trigger(nightly).timeout(secs(90))]).await;
    pass(2 * 3600).await;
    let job = client.get("job?id=report").await;
    let outcome = json!({"kind": "failed", "message": "the disk is full"});
    let last = json!({"outcome": outcome, "started_at": "2027-01-04T01:30:00Z", "ended_at": "2027-01-04T01:30:00Z", "duration_ms": 0.0});
    assert_eq!((&job["last_run"], &job["is_failing"]), (&last, &json!(true)));
    assert_eq!(job["next_time"], "2027-01-05T01:30:00Z");
    let times = job["triggers"][0]["next_times"].as_array().unwrap();
    assert_eq!((times.len(), &times[1]), (5, &json!("2027-01-06T02:30:00+01:00")));
    assert_eq!(job["policies"], json!({"timeout": "1m 30s"}));
    assert_eq!(each(&client.get("runs?job=report").await["runs"], "/outcome"), [outcome]);
    client.refused("GET /api/job?id=nobody", Value::Null, 404, "no job \"nobody\"").await;
}

#[tokio::test(start_paused = true)]
async fn next_times_go_on_from_where_the_trigger_stands() {
    let client =
        Client::declaring([quick("a").trigger(Trigger::fixed_rate(secs(60)).max_runs(4))]).await;
    pass(70).await;
    let times = json!(["2027-01-04T00:02:00Z", "2027-01-04T00:03:00Z"]);
    assert_eq!(client.get("job?id=a").await["triggers"][0]["next_times"], times);
}

#[tokio::test(start_paused = true)]
async fn jobs_are_searched_filtered_and_paged() {
    let now = || Trigger::after(secs(0));
    let client = Client::declaring([
        quick("Billing/a").group("billing"),
        failing("billing/b").group("billing").trigger(now()),
        Job::for_handler("c", "echo").trigger(cron("@daily")),
    ])
    .await;
    pass(1).await;
    assert_eq!(client.ids("search=+BILL+").await, ["Billing/a", "billing/b"]);
    assert_eq!(client.ids("group=billing&failing=true").await, ["billing/b"]);
    assert_eq!(client.ids("handler=echo&search=&state=&group=").await, ["c"]);
    assert_eq!(client.ids("state=On-Request").await, ["Billing/a"]);
    assert_eq!(client.get("jobs?limit=2").await["next"], "billing/b");
    let last = client.get("jobs?limit=2&after=billing%2Fb").await;
    assert_eq!((each(&last["jobs"], "/id"), &last["next"]), (vec![json!("c")], &Value::Null));
    for (query, part) in
        [("state=asleep", "use one of"), ("limit=1001", "1 to 1000"), ("serach=a", "serach")]
    {
        client.refused(&format!("GET /api/jobs?{query}"), Value::Null, 400, part).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_overview_and_the_timeline_put_failing_and_late_jobs_first() {
    let client = Client::with(|builder| builder.max_concurrent_runs(1)).await;
    let after = |seconds| Trigger::after(secs(seconds));
    let idle = (0..20).map(|index| quick(&format!("a{index}")));
    let jobs = [
        failing("x-failing").trigger(after(1)),
        Job::new("hog", pending::<()>).trigger(after(2)),
        quick("y-late").trigger(after(3)),
        quick("hourly").trigger(cron("@hourly")),
    ];
    client.scheduler.add_all(idle.chain(jobs)).await.unwrap();
    client.scheduler.pause("a0").await.unwrap();
    pass(7).await;
    assert_eq!(client.ids("late=true").await, [""; 0]);
    pass(3).await;

    let overview = client.get("overview").await;
    let ids =
        ["failing", "late", "running", "paused"].map(|kind| each(&overview[kind]["jobs"], "/id"));
    assert_eq!(json!(ids), json!([["x-failing"], ["y-late"], ["hog"], ["a0"]]));
    assert_eq!((&overview["jobs"], &overview["health"]["lag_ms"]), (&json!(24), &json!(7002.0)));
    assert_eq!(overview["late"]["jobs"][0]["late_since"], "2027-01-04T00:00:03Z");

    let lanes = &client.get("timeline?past=60&ahead=7200").await["lanes"];
    assert_eq!(each(lanes, "/job/id"), ["x-failing", "y-late", "hog", "hourly"]);
    assert_eq!(each(&lanes[0]["runs"], "/outcome"), ["failed"]);
    assert_eq!(lanes[3]["coming"], json!(["2027-01-04T01:00:00Z", "2027-01-04T02:00:00Z"]));
}

#[tokio::test(start_paused = true)]
async fn the_history_in_memory_is_bounded_and_a_chatty_job_does_not_push_out_a_rare_one() {
    let chatty = quick("chatty").trigger(Trigger::fixed_rate(secs(1)));
    let client =
        Client::declaring([chatty, failing("rare").trigger(Trigger::after(secs(1)))]).await;
    pass(12_000).await;
    let (mut slots, mut after) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = client.get(&format!("runs?limit=30&after={cursor}")).await;
        slots.extend(each(&page["runs"], "/scheduled_at"));
        after = page["next"].as_str().map(Into::into);
    }
    assert_eq!(slots.len(), 101);
    let ends = ["2027-01-04T03:20:00Z", "2027-01-04T03:18:21Z", "2027-01-04T00:00:01Z"];
    assert_eq!([&slots[0], &slots[99], &slots[100]], ends);
    assert_eq!(each(&client.get("runs?errors=true").await["runs"], "/job_id"), ["rare"]);
    client.refused("GET /api/runs?after=x", Value::Null, 400, "`next`").await;

    client.scheduler.remove("chatty").await.unwrap();
    let many = (0..10_000).map(|index| quick(&index.to_string()).trigger(Trigger::after(secs(1))));
    client.scheduler.add_all(many).await.unwrap();
    pass(1).await;
    for (job, runs) in [("rare", 0), ("chatty", 0), ("0", 1)] {
        assert_eq!(each(&client.get(&format!("runs?job={job}")).await["runs"], "").len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_store_there_are_no_nodes_and_all_is_well() {
    let client = Client::declaring([]).await;
    assert_eq!(client.get("nodes").await, json!({"has_store": false, "nodes": []}));
    assert_eq!(client.get("health").await["reachable"], true);
    assert_eq!(client.get("info").await["handlers"], json!(["echo"]));
}

async fn events_within(client: &Client, seconds: u32) -> Vec<Value> {
    let token = format!("Bearer {TOKEN}");
    let line = format!("GET /api/events?seconds={seconds}");
    let stream = text(client.raw(&line, &[("authorization", &token)], String::new()).await).await;
    let events = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    events.map(|json| serde_json::from_str(json).unwrap()).inspect(check_event).collect()
}

#[tokio::test(start_paused = true)]
async fn events_come_live_and_an_error_cannot_forge_one() {
    let forger = Job::new("a", || async { Err("x\n\ndata: {\"kind\": \"other\"}\n\n") });
    let client = Client::declaring([forger.trigger(Trigger::after(secs(1)))]).await;
    let events = json!(events_within(&client, 2).await);
    assert_eq!(each(&events, "/kind"), ["started", "finished"]);
    assert_eq!(events[1]["outcome"]["kind"], "failed");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_events_is_counted_and_not_sent() {
    let jobs = (0..1000).map(|index| quick(&index.to_string()).trigger(Trigger::after(secs(1))));
    let client = Client::declaring(jobs).await;
    let events = events_within(&client, 3).await;
    assert_eq!((events.len(), &events[200]), (201, &json!({"kind": "lagged", "count": 1800})));
}

#[tokio::test(start_paused = true)]
async fn a_pages_start_gives_that_page_again() {
    // Their runs end at the same instants, and the pages part them.
    let each_second = |id| quick(id).trigger(Trigger::fixed_rate(secs(1)));
    let client = Client::declaring(["a", "b", "c"].map(each_second)).await;
    pass(2).await;
    let page = async |after: &Value| {
        client.get(&format!("runs?limit=2&after={}", after.as_str().unwrap())).await
    };
    let first = page(&json!("")).await;
    let second = page(&first["next"]).await;
    pass(2).await;
    assert_eq!([page(&first["start"]).await, page(&second["start"]).await], [first, second]);
}
