//! Both subscribers, when the server or the network fails.

use std::time::Duration;

use futures::StreamExt;
use scheduler_runtime::{PostgresSubscriber, RedisSubscriber};
use scheduler_store_tests::{Postgres, Proxy, Redis};
use tokio::time;

use crate::support::*;

/// Polls the subscriber, which must yield nothing, for a span of virtual time.
async fn idle(subscriber: &mut impl Subscriber, seconds: u64) {
    time::pause();
    time::timeout(Duration::from_secs(seconds), subscriber.next()).await.unwrap_err();
    time::resume();
}

async fn assert_outlasts_the_network(
    proxy: &Proxy,
    subscriber: &mut impl Subscriber,
    publish: impl AsyncFn(&str),
) {
    hears(subscriber, [Gap]).await;

    proxy.cut();
    publish("lost-in-cut").await;
    hears(subscriber, [Gap]).await;
    publish("after-cut").await;
    hears(subscriber, [changed("after-cut")]).await;

    // Had it kept the connection, healing would deliver this id, and no gap.
    proxy.black_hole();
    publish("lost-in-hole").await;
    idle(subscriber, 16).await;
    proxy.heal();
    hears(subscriber, [Gap]).await;
    publish("after-hole").await;
    hears(subscriber, [changed("after-hole")]).await;
}

#[tokio::test]
async fn redis_reports_a_gap_after_a_cut_or_silent_connection() {
    let server = Redis::new();
    let proxy = Proxy::before_redis(&server);
    let mut subscriber = RedisSubscriber::new(proxy.url(), "ids").unwrap();
    let publish = async |id: &str| server.run(format!("XADD ids * id {id}"));
    assert_outlasts_the_network(&proxy, &mut subscriber, publish).await;
}

#[tokio::test]
async fn postgres_reports_a_gap_after_a_cut_or_silent_connection_or_a_restart() {
    let (server, log) = (Postgres::new(), Log::new());
    let proxy = Proxy::new(&server);
    let mut subscriber = PostgresSubscriber::new(proxy.url(), "ids").unwrap();
    let publish = async |id: &str| sql(&server.url(), &format!("NOTIFY ids, '{id}'")).await;
    assert_outlasts_the_network(&proxy, &mut subscriber, publish).await;

    server.crash();
    log.shows(&mut subscriber, "still can't listen").await;
    server.start();
    hears(&mut subscriber, [Gap]).await;
    publish("back").await;
    hears(&mut subscriber, [changed("back")]).await;
}

#[tokio::test]
async fn redis_reports_a_gap_only_once_the_server_is_up() {
    let mut server = Redis::stopped();
    let mut subscriber = RedisSubscriber::new(server.url(), "ids").unwrap();
    for id in ["first", "second"] {
        Log::new().shows(&mut subscriber, "still can't listen").await;
        server.start("");
        hears(&mut subscriber, [Gap]).await;
        server.run(format!("XADD ids * id {id}"));
        hears(&mut subscriber, [changed(id)]).await;
        server.crash();
    }
}
