//! Channels, payloads and pools.

use std::time::Duration;

use futures::StreamExt;
use scheduler_runtime::sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use scheduler_runtime::sqlx::{self, PgPool};
use scheduler_runtime::{ErrorKind, PostgresSubscriber};
use scheduler_store_tests::shared_postgres;

use crate::support::*;

async fn follow(channel: &str) -> PostgresSubscriber {
    listening(PostgresSubscriber::new(shared_postgres(), channel).unwrap()).await
}

async fn run(statements: String) {
    sql(&shared_postgres(), &statements).await;
}

#[tokio::test]
async fn two_subscribers_hear_every_id_in_order() {
    let channel = unique("both");
    let (mut first, mut second) = (follow(&channel).await, follow(&channel).await);
    run(format!("SELECT pg_notify('{channel}', n::text) FROM generate_series(0, 999) n")).await;
    hears(&mut first, (0..1000).map(changed)).await;
    hears(&mut second, (0..1000).map(changed)).await;
}

#[tokio::test]
async fn an_empty_payload_is_a_gap() {
    let channel = unique("empty");
    let mut subscriber = follow(&channel).await;
    run(format!("NOTIFY {channel}; NOTIFY {channel}, ' é '")).await;
    hears(&mut subscriber, [Gap, changed(" é ")]).await;
}

#[tokio::test]
async fn a_channel_s_name_is_taken_exactly() {
    let capital = unique("Capital");
    let mut subscriber = follow(&capital).await;
    run(format!("NOTIFY {capital}, 'folded'; NOTIFY \"{capital}\", 'quoted'")).await;
    hears(&mut subscriber, [changed("quoted")]).await;

    for channel in [capital, unique("a\"; b.'é"), format!("{:x<63}", unique("long"))] {
        let mut subscriber = follow(&channel).await;
        run(format!("SELECT pg_notify($${channel}$$, '7')")).await;
        hears(&mut subscriber, [changed(7)]).await;
    }
}

#[tokio::test]
async fn a_quiet_connection_is_kept() {
    let channel = unique("quiet");
    let mut subscriber = follow(&channel).await;
    // Just past the first ping.
    tokio::time::pause();
    tokio::time::timeout(Duration::from_secs(6), subscriber.next()).await.unwrap_err();
    tokio::time::resume();
    run(format!("NOTIFY {channel}, '7'")).await;
    hears(&mut subscriber, [changed(7)]).await;
}

#[tokio::test]
async fn a_pool_lends_its_latest_options_and_none_of_its_connections() {
    let (channel, before, after) = (unique("pool"), unique("before"), unique("after"));
    let options: PgConnectOptions = shared_postgres().parse().unwrap();
    let pool = PgPoolOptions::new().connect_lazy_with(options.clone().application_name(&before));
    let mut subscriber = listening(PostgresSubscriber::from_pool(&pool, &channel).unwrap()).await;
    assert_eq!(pool.size(), 0);

    pool.set_connect_options(options.application_name(&after));
    let sessions = "FROM pg_stat_activity WHERE application_name =";
    run(format!("SELECT pg_terminate_backend(pid) {sessions} '{before}'")).await;
    hears(&mut subscriber, [Gap]).await;

    let observer = PgPool::connect(&shared_postgres()).await.unwrap();
    let count = async || -> i64 {
        let query = sqlx::AssertSqlSafe(format!("SELECT count(*) {sessions} '{after}'"));
        sqlx::query_scalar(query).fetch_one(&observer).await.unwrap()
    };
    assert_eq!(count().await, 1);
    drop(subscriber);
    until(async || count().await == 0).await;
}

#[test]
fn it_can_be_made_and_dropped_outside_a_runtime() {
    let subscriber = PostgresSubscriber::new(shared_postgres(), unique("outside")).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let subscriber = runtime.block_on(listening(subscriber));
    drop(runtime);
    drop(subscriber);
}

#[test]
fn a_bad_url_or_channel_is_refused_at_once() {
    let good = "postgres://127.0.0.1:1/app";
    for (url, channel, words) in [
        ("", "ids", "should look like"),
        ("sqlite:jobs.db", "ids", "should look like"),
        ("postgres://127.0.0.1:port/app", "ids", "port"),
        (good, "", "1 to 63 bytes"),
        (good, &"é".repeat(32), "1 to 63 bytes"),
        (good, "a\0b", "no NUL"),
    ] {
        let error = PostgresSubscriber::new(url, channel).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(words), "{url}: {error}");
    }
}
