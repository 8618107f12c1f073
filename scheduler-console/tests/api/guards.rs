use scheduler_console::Console;
use serde_json::{Value, json};

use crate::client::*;
use crate::schema::operations;

/// Every operation that changes something, on a job that exists.
fn changes() -> Vec<String> {
    let changes = operations()
        .into_iter()
        .filter(|(method, path)| method != "GET" && *path != "/api/preview");
    let changes: Vec<_> = changes.map(|(method, path)| format!("{method} {path}?id=a")).collect();
    assert_eq!(changes.len(), 19);
    changes
}

async fn open(set_up: fn(Console) -> Console) -> Client {
    let scheduler = Client::declaring([quick("a")]).await.scheduler;
    Client { router: set_up(Console::guarded_by_app(scheduler.clone())).router(), scheduler }
}

#[tokio::test(start_paused = true)]
async fn every_route_but_the_document_needs_the_very_token() {
    let client = Client::declaring([quick("a")]).await;
    let longer = format!("Bearer {TOKEN}x");
    let wrong =
        ["Bearer ", "Bearer open-sesam", "Bearer OPEN-SESAME", &longer, TOKEN, "Basic open-sesame"];
    for (method, path) in operations().into_iter().filter(|(_, path)| *path != "/api/openapi.json")
    {
        let line = format!("{method} {path}?id=a");
        assert_eq!(client.exchange(&line, &[], String::new()).await.0, 401, "{line}");
        for header in wrong {
            let (status, json) =
                client.exchange(&line, &[("authorization", header)], String::new()).await;
            assert!(
                status == 401 && !json.to_string().contains("sesam"),
                "{line} {header}: {json}"
            );
        }
    }
    let lax = [("authorization", "bearer  open-sesame ")];
    assert_eq!(
        client.exchange("GET /api/job?id=a", &lax, String::new()).await.1["state"],
        "on_request"
    );
    assert_eq!(client.exchange("GET /api/openapi.json", &[], String::new()).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_would_guard_nothing_is_refused_and_none_is_shown() {
    let scheduler = Client::declaring([]).await.scheduler;
    for (token, part) in
        [("", "blank"), (" \n", "blank"), ("sécret", "ASCII"), ("se cret", "spaces")]
    {
        let message = Console::with_token(scheduler.clone(), token).unwrap_err().to_string();
        assert!(message.contains(part) && !message.contains("cret"), "{message}");
    }
    assert!(!format!("{:?}", Console::with_token(scheduler, TOKEN)).contains(TOKEN));
}

#[tokio::test(start_paused = true)]
async fn a_read_only_console_refuses_every_change() {
    let client = open(|console| console.read_only(true)).await;
    for line in changes() {
        client.refused(&line, Value::Null, 403, "read-only").await;
    }
    assert_eq!(client.get("info").await["read_only"], true);
    client.ok("POST /api/preview", json!({"cron": "@daily"})).await;
}

#[tokio::test(start_paused = true)]
async fn another_site_cannot_ask_for_a_change() {
    let client = open(|console| console).await;
    let host = ("host", "ops.example:8080");
    for foreign in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.example:8080"),
        ("origin", "http://ops.example:8081"),
        ("origin", "null"),
    ] {
        for line in changes() {
            let (status, json) = client.exchange(&line, &[host, foreign], String::new()).await;
            assert_eq!(
                (status, &json["error"]["kind"]),
                (403, &json!("cross_origin")),
                "{line} {foreign:?}"
            );
        }
    }
    assert_eq!(client.get("job?id=a").await["state"], "on_request");
    for own in [
        ("sec-fetch-site", "same-origin"),
        ("origin", "http://OPS.example:8080"),
        ("user-agent", "curl"),
    ] {
        assert_eq!(
            client.exchange("POST /api/job/pause?id=a", &[host, own], String::new()).await.0,
            200
        );
    }
    client.refused("GET /api/job/pause?id=a", Value::Null, 405, "method").await;
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_too_large_or_not_json_is_refused() {
    let client = open(|console| console).await;
    for (body, expected) in
        [(" ".repeat(2 << 20), 413), ("{".into(), 400), ("[".repeat(100_000), 400)]
    {
        assert_eq!(client.exchange("POST /api/jobs", &[], body).await.0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn every_answer_has_the_strict_policy() {
    let client = Client::declaring([]).await;
    for path in ["/", "/web/app.js", "/api/jobs", "/api/nowhere"] {
        let response = client.raw(&format!("GET {path}"), &[], String::new()).await;
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(
            policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'")
        );
        assert!(!policy.contains("unsafe"));
        assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    }
}

#[tokio::test(start_paused = true)]
async fn a_public_url_is_read_as_a_browser_would_write_its_origin() {
    let scheduler = Client::declaring([quick("a")]).await.scheduler;
    let console = Console::guarded_by_app(scheduler.clone());
    for (url, origin) in [
        (" HTTP://Ops.Example:8080/jobs/#/runs\n", "http://ops.example:8080"),
        ("https://ops.example:443", "https://ops.example"),
        ("http://[::1]:80/", "http://[::1]"),
    ] {
        let both = console.clone().public_url(url).unwrap().public_url("http://second.example");
        let client = Client { router: both.unwrap().router(), scheduler: scheduler.clone() };
        let headers = [("host", "127.0.0.1:7070"), ("origin", origin)];
        let (status, _) =
            client.exchange("POST /api/job/pause?id=a", &headers, String::new()).await;
        assert_eq!(status, 200, "{url}");
    }
    for url in ["", "ops.example", "ftp://a", "http://*.a", "http://a:99999", "http://a:secret@a"] {
        let message = console.clone().public_url(url).unwrap_err().to_string();
        assert!(message.contains("`https://`") && !message.contains("secret"), "{url}");
    }
}
