use scheduler_runtime::{Calendar, Days, Job, Misfire, Next, Trigger};
use serde_json::{Value, json};

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn a_job_is_created_edited_and_removed() {
    let client = Client::declaring([]).await;
    let mut job = json!({
        "id": " remind/1 ", "handler": "echo", "group": "crm", "data": {"to": 1},
        "triggers": [{"fixed_rate": "1 Minute", "initial_delay": 30_000}],
        "policies": {"retries": 2, "misfire": "Catch Up"},
    });
    assert_eq!(client.ok("POST /api/jobs", job.clone()).await["next_time"], "2027-01-04T00:00:30Z");
    client.refused("POST /api/jobs", job.clone(), 409, "already").await;
    pass(40).await;

    (job["id"], job["data"]) = (json!("remind/1"), json!({"to": 2}));
    let edited = client.ok("PUT /api/job?id=remind/1", job.clone()).await;
    assert_eq!(edited["next_time"], "2027-01-04T00:01:30Z");
    assert_eq!(edited["policies"], json!({"retries": 2, "misfire": "catch_up"}));
    pass(60).await;
    assert_eq!(each(&client.get("runs").await["runs"], "/output/to"), [2, 1]);

    client.ok("DELETE /api/job?id=remind/1", Value::Null).await;
    client.refused("PUT /api/job?id=remind/1", job, 404, "no job").await;
}

#[tokio::test(start_paused = true)]
async fn sending_back_what_was_shown_changes_nothing() {
    let client = Client::declaring([]).await;
    let (zone, start) = ("Asia/Tokyo".parse().unwrap(), "2027-02-01T00:00:00.25Z".parse().unwrap());
    let holidays = Calendar::new().exclude_yearly(1, 1).exclude_days(Days::WEEKDAYS);
    let windowed = Trigger::fixed_delay(secs(90)).window("22:00-02:00".parse().unwrap());
    let quartz =
        scheduler_runtime::Cron::parse_as(scheduler_runtime::Dialect::Quartz, "0 0 12 ? * 2");
    let triggers = [
        Trigger::cron(quartz.unwrap()).zone(zone).jitter(secs(5)),
        windowed.days(Days::WEEKDAYS).zone(zone).start(start).max_runs(3).id("night"),
        Trigger::fixed_rate(secs(400 * 86_400 + 1)).initial_delay(secs(9)).calendar(holidays),
        Trigger::at(start).data(json!({"big": u64::MAX})),
        Trigger::after(secs(7)).end(start),
        Trigger::fixed_rate(secs(86_400)).anchor(start).zone("+05:30".parse().unwrap()),
    ];
    let job = Job::for_handler("a", "echo").misfire(Misfire::Skip).max_backoff(secs(40 * 86_400));
    client.scheduler.add(triggers.into_iter().fold(job, Job::trigger)).await.unwrap();
    pass(3).await;
    let shown = client.get("job?id=a").await;
    let triggers = each(&shown["triggers"], "/definition");
    let back = json!({"handler": "echo", "triggers": triggers, "policies": shown["policies"]});
    assert_eq!(client.ok("PUT /api/job?id=a", back).await, shown);
}

#[tokio::test(start_paused = true)]
async fn a_bad_definition_is_explained_and_changes_nothing() {
    let client = Client::declaring([]).await;
    let before = client.ok("POST /api/jobs", json!({"id": "a", "handler": "echo"})).await;
    let with = |trigger: Value| json!({"handler": "echo", "triggers": [trigger]});
    for (body, part) in [
        (json!({"handler": "ecko"}), "no handler \"ecko\""),
        (json!({"handler": "echo", "id": "b"}), "can't be changed"),
        (json!({"handler": "echo", "retries": 2}), "unknown field `retries`"),
        (json!({"handler": "echo", "policies": {"timeout": "0s"}}), "at least 1 ms"),
        (json!({"handler": "echo", "data": "x".repeat(1 << 20)}), "1 MiB"),
        (with(json!({"cron": "0 25 * * *"})), "hour"),
        (with(json!({"cron": "0 0 30 2 *"})), "never match"),
        (with(json!({"cron": "@daily", "fixed_rate": "1s"})), "only one of"),
        (with(json!({"fixed_rate": "1 month"})), "no fixed length"),
        (with(json!({"fixed_rate": "1s", "dialect": "unix"})), "`cron` only"),
        (with(json!({"cron": "@daily", "zone": "Europe/Berln"})), "Europe/Berlin"),
        (with(json!({})), "a trigger needs"),
    ] {
        client.refused("PUT /api/job?id=a", body, 400, part).await;
    }
    client.refused("POST /api/jobs", json!({"handler": "echo"}), 400, "`id`").await;
    assert_eq!(client.get("job?id=a").await, before);
}

#[tokio::test(start_paused = true)]
async fn what_only_the_program_can_make_is_not_overwritten() {
    let client = Client::declaring([Job::for_handler("declared", "echo")]).await;
    let wrapped = Job::for_handler("wrapped", "echo").middleware(|_, next: Next| next.run());
    client.scheduler.add_all([quick("closure"), wrapped]).await.unwrap();
    for (id, part) in
        [("declared", "is declared"), ("closure", "closure"), ("wrapped", "middleware")]
    {
        client
            .refused(&format!("PUT /api/job?id={id}"), json!({"handler": "echo"}), 409, part)
            .await;
    }
    client.refused("DELETE /api/job?id=declared", Value::Null, 409, "is declared").await;
    client.ok("DELETE /api/job?id=closure", Value::Null).await;
    assert_eq!(client.ids("").await, ["declared", "wrapped"]);
}

#[tokio::test(start_paused = true)]
async fn a_preview_is_in_the_schedulers_zone_unless_it_names_one() {
    let client = Client::with(|builder| builder.zone("Asia/Tokyo".parse().unwrap())).await;
    let preview = client.ok("POST /api/preview?count=1", json!({"cron": "0 10 * * *"})).await;
    assert_eq!(preview["next_times"], json!(["2027-01-04T10:00:00+09:00"]));
    let spring = json!({"cron": "30 2 * * *", "zone": "europe/berlin", "start": "2027-03-27"});
    let times = json!(["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]);
    assert_eq!(client.ok("POST /api/preview?count=2", spring).await["next_times"], times);
    client.refused("POST /api/preview?count=101", json!({"cron": "@daily"}), 400, "1 to 100").await;
}

#[tokio::test(start_paused = true)]
async fn a_new_trigger_gets_an_id_that_no_other_has() {
    let client = Client::declaring([]).await;
    let (daily, hourly) = (json!({"cron": "@daily"}), json!({"cron": "@hourly"}));
    let named = |id| json!({"id": id, "cron": "@weekly"});
    client.ok("POST /api/jobs", json!({"id": "a", "handler": "echo"})).await;
    for (triggers, ids) in [
        (json!([named("1"), daily, hourly]), ["1", "3", "2"]),
        (json!([daily, named("0"), named("1")]), ["2", "0", "1"]),
    ] {
        let job = json!({"handler": "echo", "triggers": triggers});
        assert_eq!(each(&client.ok("PUT /api/job?id=a", job).await["triggers"], "/id"), ids);
    }
    let twins = json!({"handler": "echo", "triggers": [named("x"), named("x")]});
    client.refused("PUT /api/job?id=a", twins, 400, "two triggers").await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_the_field_in_plain_words() {
    let client = Client::declaring([]).await;
    let second = |trigger: Value| json!({"triggers": [{"cron": "@daily"}, trigger]});
    let skipped =
        json!({"fixed_rate": "1d", "anchor": "2027-03-28 02:30", "zone": "Europe/Berlin"});
    for (mut job, field, part) in [
        (json!({"policies": {"retries": "three"}}), "policies.retries", "\"three\" is not a whole"),
        (json!({"policies": {"retries": -1}}), "policies.retries", "-1 is not a whole number"),
        (json!({"policies": {"retries": "3"}}), "policies.retries", "without quotes"),
        (json!({"policies": {"timeout": "soon"}}), "policies.timeout", "not a duration"),
        (json!({"policies": {"timeout": true}}), "policies.timeout", "\"1h 30m\""),
        (json!({"policies": {"max_concurrent": 0}}), "policies.max_concurrent", "at least 1"),
        (json!({"group": 7}), "group", "7 is not text"),
        (json!({"triggers": {}}), "triggers", "is not a list"),
        (second(json!({"cron": "@daily", "max_runs": 1.5})), "triggers[1].max_runs", "whole"),
        (second(json!({"cron": "0 25 * * *"})), "triggers[1].cron", "hour"),
        (
            second(json!({"cron": "@daily", "anchor": "2030-01-01"})),
            "triggers[1].anchor",
            "fixed rate",
        ),
        (second(skipped), "triggers[1].anchor", "doesn't exist"),
        (second(json!({"fixed_rate": "0s"})), "triggers[1].fixed_rate", "at least 1 ms"),
        (second(json!({"at": "2030-01-01", "end": "31.1.2030"})), "triggers[1].end", "year first"),
    ] {
        (job["id"], job["handler"]) = (json!("a"), json!("echo"));
        let (status, answer) = client.send("POST /api/jobs", job).await;
        let message = answer["error"]["message"].as_str().unwrap();
        assert_eq!((status, &answer["error"]["field"]), (400, &json!(field)), "{message}");
        assert!(
            message.starts_with(&format!("`{field}`: ")) && message.contains(part),
            "{message}"
        );
        assert!(!message.contains("u32") && !message.contains("invalid type"), "{message}");
    }
}
