//! Passwords are used, and no part of one is in an error, in `Debug` output or in the log.

use scheduler_runtime::{PostgresSubscriber, RedisSubscriber};
use scheduler_store_tests::{Postgres, Redis};

use crate::support::*;

const SECRET: &str = "hunter";

#[track_caller]
fn assert_keeps_the_secret(shown: String) {
    assert!(!shown.contains(SECRET), "{shown}");
}

#[test]
fn an_awkward_password_is_not_shown() {
    for mark in ["", "/", "?", "#", "@", ":", " ", "%", "%2F", "%FF", "\\", "[", "=", "é", "@/"] {
        for scheme in ["redis://", "rediss://", "redis:", "postgres://", "postgres:", "unix://", ""]
        {
            for start in [SECRET, "123"] {
                let url = format!("{scheme}{SECRET}:{start}{mark}{SECRET}@127.0.0.1:1/0");
                assert_keeps_the_secret(format!("{:#?}", RedisSubscriber::new(&url, "ids")));
                assert_keeps_the_secret(format!("{:#?}", PostgresSubscriber::new(&url, "ids")));
            }
        }
    }
}

#[tokio::test]
async fn redis_needs_the_right_password() {
    let (mut server, log) = (Redis::stopped(), Log::new());
    server.start(&format!("requirepass {SECRET}/@"));
    let url = server.url();
    let with = |password: &str| {
        RedisSubscriber::new(url.replace("//", &format!("//:{password}@")), "ids").unwrap()
    };
    log.shows(&mut RedisSubscriber::new(&url, "ids").unwrap(), "NOAUTH").await;
    log.shows(&mut with(SECRET), "WRONGPASS").await;
    let right = listening(with(&format!("{SECRET}%2F%40"))).await;
    assert_keeps_the_secret(format!("{right:?} {}", log.text()));
}

#[tokio::test]
async fn a_password_that_redis_repeats_is_not_shown() {
    let mut server = Redis::stopped();
    server.start("rename-command AUTH \"\"\nrename-command HELLO \"\"");
    for protocol in ["resp2", "resp3"] {
        let url = server.url().replace("//", &format!("//:{SECRET}@")) + "?protocol=" + protocol;
        let log = Log::new();
        log.shows(&mut RedisSubscriber::new(url, "ids").unwrap(), "can't listen").await;
        assert_keeps_the_secret(log.text());
    }
}

#[tokio::test]
async fn postgres_needs_the_right_password() {
    let server = Postgres::new();
    let access = "host all reader 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust";
    sql(&server.url(), &format!("CREATE ROLE reader LOGIN PASSWORD '{SECRET}/@'")).await;
    server.crash();
    std::fs::write(server.directory().join("data/pg_hba.conf"), access).unwrap();
    server.start();
    let with = |password: &str| {
        let url = server.url().replace("postgres@", &format!("reader:{password}@"));
        PostgresSubscriber::new(url, "ids").unwrap()
    };
    let log = Log::new();
    log.shows(&mut with(SECRET), "password authentication failed").await;
    let right = listening(with(&format!("{SECRET}%2F%40"))).await;
    assert_keeps_the_secret(format!("{right:?} {}", log.text()));
}
