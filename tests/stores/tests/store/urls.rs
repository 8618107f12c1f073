//! PostgreSQL URLs as libpq and hosting providers write them.

use std::net::TcpListener;

use scheduler_runtime::{ErrorKind, Store};
use scheduler_store_tests::free_port;

use crate::support::*;

#[test]
fn parameters_that_can_be_honoured_are() {
    in_real_time(Backend::Postgres, async |database| {
        for parameter in [
            "channel_binding=prefer",
            "channel_binding=disable",
            "connect_timeout=30",
            "connect_timeout=0",
            "target_session_attrs=any",
            "target_session_attrs=read-write",
            "target_session_attrs=primary",
            "gssencmode=disable",
            "client_encoding=UTF8",
            "pgbouncer=TRUE",
            "sslmode=DISABLE&sslrootcert=no-such.pem",
        ] {
            let opened = Store::open(format!("{}&{parameter}", database.url)).await;
            assert!(opened.is_ok(), "{parameter}: {opened:?}");
        }

        let standby = Store::open(format!("{}&target_session_attrs=standby", database.url)).await;
        assert_refused(
            standby,
            ErrorKind::Store,
            "is not `standby`, as `target_session_attrs` asks",
        );
        let read_only = database.url_with("default_transaction_read_only%3Don");
        let opened = Store::open(format!("{read_only}&target_session_attrs=read-write")).await;
        assert_refused(opened, ErrorKind::Store, "is not `read-write`");
    });
}

#[tokio::test]
async fn parameters_that_cannot_be_honoured_say_what_to_write() {
    let host = format!("127.0.0.1:{}", free_port());
    for (rest, words) in [
        (
            format!("{host}/jobs?sslmode=require&channel_binding=require"),
            "write `sslmode=verify-full`",
        ),
        (format!("{host},{host}/jobs"), "several hosts"),
        (format!("{host},127.0.0.1/jobs?target_session_attrs=read-write"), "several hosts"),
        ("/jobs?host=127.0.0.1,127.0.0.1&port=1,2".to_owned(), "several hosts"),
        (
            format!("{host}/jobs?connect_timeout=soon"),
            "`connect_timeout` is a whole number of seconds",
        ),
        (format!("{host}/jobs?target_session_attrs=master"), "`target_session_attrs` is one of"),
        (
            format!("{host}/jobs?keepalives_idle=30"),
            "`keepalives_idle` is not supported; remove it",
        ),
        (format!("{host}/jobs?currentSchema=jobs"), "`options=-csearch_path%3DNAME`"),
        (format!("{host}/jobs?ssl=true"), "`sslmode=verify-full`"),
        (format!("{host}/jobs?sslrootcert=system&sslmode=require"), "needs `sslmode=verify-full`"),
        (format!("{host}/jobs?host=127.0.0.1%2C127.0.0.1"), "several hosts"),
        ("127.0.0.1%2c127.0.0.1/jobs".to_owned(), "several hosts"),
        (
            format!("{host}/jobs?sslmode=no-verify"),
            "valid: `sslmode` is one of disable, allow, prefer, require, verify-ca, verify-full",
        ),
        (format!("{host}/jobs?port=x"), "valid: `port` can't be read: invalid digit"),
        (
            format!("{host}/jobs?sslmode=require&sslrootcert=no-such.pem"),
            "`sslrootcert` names a file that can't be read",
        ),
        (
            format!("{host}/jobs?sslmode=require&sslcert=Cargo%2Etoml&sslkey=no-such.pem"),
            "`sslkey` names a file that can't be read",
        ),
    ] {
        assert_refused(Store::open(format!("postgres://{rest}")).await, ErrorKind::Invalid, words);
    }
}

#[tokio::test(start_paused = true)]
async fn connect_timeout_sets_how_long_a_silent_server_is_waited_for() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for seconds in [2, 45] {
        let began = tokio::time::Instant::now();
        let url =
            format!("postgres://{}/jobs?connect_timeout={seconds}", silent.local_addr().unwrap());
        assert_refused(
            Store::open(url).await,
            ErrorKind::Store,
            &format!("no answer in {seconds}s"),
        );
        assert_eq!(began.elapsed(), secs(seconds));
    }
}
