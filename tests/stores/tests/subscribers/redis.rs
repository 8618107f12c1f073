//! What a Redis stream can hold, and what can be done to it.

use std::process::Command;

use scheduler_runtime::{ErrorKind, RedisSubscriber};
use scheduler_store_tests::{Redis, make_certificates};

use crate::support::*;

async fn follow(server: &Redis) -> RedisSubscriber {
    listening(RedisSubscriber::new(server.url(), "ids").unwrap()).await
}

fn add_all(server: &Redis, options: &str, ids: std::ops::Range<u32>) {
    server.run(ids.map(|id| format!("XADD ids {options} id {id}")).collect::<Vec<_>>().join("\n"));
}

#[tokio::test]
async fn two_subscribers_hear_every_new_id_in_order() {
    let server = Redis::new();
    let mut first = follow(&server).await;
    server.run("XADD ids * id early");
    let resp3 = RedisSubscriber::new(server.url() + "?protocol=resp3", "ids").unwrap();
    let mut second = listening(resp3).await;

    add_all(&server, "*", 0..1000);
    hears(&mut first, [changed("early")]).await;
    hears(&mut first, (0..1000).map(changed)).await;
    hears(&mut second, (0..1000).map(changed)).await;
}

#[tokio::test]
async fn an_id_wakes_a_waiting_subscriber() {
    let server = Redis::new();
    let mut subscriber = follow(&server).await;
    let publishing = async {
        let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
        let mut clients = || redis::cmd("INFO").arg("clients").query::<String>(&mut connection);
        until(async || clients().unwrap().contains("blocked_clients:1")).await;
        server.run("XADD ids * id 7");
    };
    tokio::join!(hears(&mut subscriber, [changed(7)]), publishing);
}

#[tokio::test]
async fn trimming_what_has_been_read_is_no_gap() {
    let server = Redis::new();
    let mut subscriber = follow(&server).await;
    for id in 0..3 {
        server.run(format!("XADD ids MAXLEN 1 * id {id}"));
        hears(&mut subscriber, [changed(id)]).await;
    }
    server.run("XTRIM ids MAXLEN 0");
    let mut late = follow(&server).await;
    server.run("XADD ids * id 3");
    hears(&mut subscriber, [changed(3)]).await;
    hears(&mut late, [changed(3)]).await;
}

#[tokio::test]
async fn trimming_one_unread_entry_is_a_gap() {
    let server = Redis::new();
    let mut subscriber = follow(&server).await;
    // The first time, there is no stream yet.
    for _ in 0..2 {
        add_all(&server, "MAXLEN 3 *", 0..4);
        hears(&mut subscriber, [Gap]).await;
        add_all(&server, "MAXLEN 3 *", 4..7);
        hears(&mut subscriber, (4..7).map(changed)).await;
    }
}

#[tokio::test]
async fn a_stream_made_again_is_a_gap_whatever_its_ids() {
    let server = Redis::new();
    // Each waits out a quiet spell, so they go side by side.
    let cases = ["1-0", "5-0", "9-0"].map(async |again| {
        let mut subscriber = listening(RedisSubscriber::new(server.url(), again).unwrap()).await;
        server.run(format!("XADD {again} 5-0 id old"));
        hears(&mut subscriber, [changed("old")]).await;
        server.run(format!("DEL {again}\nXADD {again} {again} id new"));
        hears(&mut subscriber, [Gap]).await;
        server.run(format!("XADD {again} {}-1 id next", &again[..1]));
        hears(&mut subscriber, [changed("next")]).await;
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn an_entry_without_a_usable_id_is_a_gap() {
    let (server, log) = (Redis::new(), Log::new());
    let subscriber = RedisSubscriber::new(server.url(), "ids").unwrap().field("key");
    let mut subscriber = listening(subscriber).await;
    server.run(
        b"XADD ids * id key\nXADD ids * key \xff\nXADD ids * key \nXADD ids * \xff \xff key 7",
    );
    hears(&mut subscriber, [Gap, Gap, Gap, changed(7)]).await;
    assert_eq!(log.text().matches("no text in the id's field").count(), 1);
}

#[tokio::test]
async fn a_key_of_another_type_is_logged_until_it_is_mended() {
    let server = Redis::new();
    let mut subscriber = follow(&server).await;
    server.run("SET ids text");
    Log::new().shows(&mut subscriber, "WRONGTYPE").await;
    Log::new().shows(&mut subscriber, "still can't listen").await;
    server.run("DEL ids");
    hears(&mut subscriber, [Gap]).await;
    server.run("XADD ids * id 7");
    hears(&mut subscriber, [changed(7)]).await;
}

#[tokio::test]
async fn a_user_needs_three_commands_and_hears_no_gap_without_them() {
    let server = Redis::new();
    server.run("ACL SETUSER reader on nopass ~ids +xinfo +xrange");
    let url = server.url().replace("//", "//reader:any@");
    let mut subscriber = RedisSubscriber::new(url, "ids").unwrap();
    Log::new().shows(&mut subscriber, "xread").await;
    server.run("ACL SETUSER reader +xread");
    hears(&mut subscriber, [Gap]).await;
    server.run("XADD ids * id 7");
    hears(&mut subscriber, [changed(7)]).await;
}

#[tokio::test]
async fn tls_verifies_the_server() {
    // The roots are named in the environment, so the test runs itself again with others.
    const URL: &str = "SCHEDULER_TEST_REDISS";
    if let Ok(url) = std::env::var(URL) {
        return hears(&mut RedisSubscriber::new(url, "ids").unwrap(), [Gap]).await;
    }
    let mut server = Redis::stopped();
    make_certificates(server.directory());
    server.start(&format!(
        "port 0\ntls-port {}\ntls-cert-file server.crt\ntls-key-file server.key\ntls-auth-clients no",
        server.port()
    ));
    let url = server.url().replace("redis:", "rediss:");
    Log::new().shows(&mut RedisSubscriber::new(&url, "ids").unwrap(), "certificate").await;

    let trusting = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "redis::tls_verifies_the_server"])
        .env(URL, url)
        .env("SSL_CERT_FILE", server.directory().join("root.crt"))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&trusting.stdout).contains("ok. 1 passed"), "{trusting:?}");
}

#[test]
fn a_bad_url_or_key_is_refused_at_once() {
    for (url, key, words) in [
        ("", "ids", "should look like"),
        ("127.0.0.1:1", "ids", "should look like"),
        ("postgres://127.0.0.1:1", "ids", "should look like"),
        ("redis://127.0.0.1:1/first", "ids", "database number"),
        ("rediss://127.0.0.1:1/#insecure", "ids", "not supported"),
        ("redis://127.0.0.1:1", "", "key is empty"),
    ] {
        let error = RedisSubscriber::new(url, key).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(words), "{url}: {error}");
    }
}
