use axum::Router;
use scheduler_console::Console;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::client::*;

async fn mounted(mount: impl FnOnce(Router) -> Router) -> Client {
    let scheduler = Client::declaring([]).await.scheduler;
    Client { router: mount(Console::guarded_by_app(scheduler.clone()).router()), scheduler }
}

async fn fetch(client: &Client, path: &str) -> String {
    let response = client.raw(&format!("GET {path}"), &[], String::new()).await;
    assert_eq!(response.status(), 200, "{path}");
    text(response).await
}

#[tokio::test(start_paused = true)]
async fn the_page_finds_its_files_under_any_path() {
    let client = mounted(|console| Router::new().nest_service("/admin/jobs", console)).await;
    assert!(fetch(&client, "/admin/jobs").await.contains("\"./jobs/web/app.js\""));
    assert!(fetch(&client, "/admin/jobs/").await.contains("\"./web/app.js\""));
    fetch(&client, "/admin/jobs/web/app.js").await;
    fetch(&client, "/admin/jobs/api/jobs").await;

    let client = mounted(|console| Router::new().nest("/{tenant}", console)).await;
    assert!(fetch(&client, "/a\"b&c").await.contains("\"./a%22b&amp;c/web/app.js\""));
    fetch(&client, "/a/api/jobs").await;
}

#[tokio::test(start_paused = true)]
async fn it_merges_with_a_router_that_has_a_fallback() {
    let client =
        mounted(|console| Router::new().fallback(async || "the app's").merge(console)).await;
    assert!(fetch(&client, "/").await.contains("\"./web/app.js\""));
    assert_eq!(fetch(&client, "/other").await, "the app's");
}

#[tokio::test]
async fn served_with_no_token_it_answers_only_to_loopbacks_names_and_stops_with_the_scheduler() {
    let scheduler = builder().start().await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let serving = tokio::spawn(Console::guarded_by_app(scheduler.clone()).serve_on(listener));
    for (host, status) in
        [("localhost:1", 200), ("127.0.0.1", 200), ("[::1]:1", 200), ("rebound.example", 403)]
    {
        let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        let request =
            format!("GET /api/jobs HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{host}: {answer}");
    }
    scheduler.shutdown().await;
    serving.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stripped_prefix_leads_to_the_files_and_never_to_another_host() {
    let client = mounted(|console| console).await;
    for (prefix, base) in [
        ("/admin/jobs", "/admin/jobs"),
        ("/jobs/", "/jobs"),
        ("/a\"><b", "/a%22b"),
        ("/", "."),
        ("//other.example", "."),
        ("/\\other.example", "."),
        ("/\t/other.example", "."),
        ("http://other.example", "."),
    ] {
        let page =
            text(client.raw("GET /", &[("x-forwarded-prefix", prefix)], String::new()).await);
        assert!(page.await.contains(&format!("\"{base}/web/app.js\"")), "{prefix}");
    }
}
