//! No part of a password is in an error, in `Debug` output or in the log.

use std::sync::Arc;

use scheduler_runtime::{ErrorKind, Store};
use scheduler_store_tests::free_port;
use tempfile::NamedTempFile;
use tracing::{Dispatch, Level};

use crate::support::*;

/// Each part of each password in these tests has it.
pub const SECRET: &str = "hunter";

/// Looks at what `work` returns and at all that it logs.
pub async fn assert_keeps_the_secret(work: impl Future<Output = String>) {
    let file = NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_max_level(Level::TRACE);
    // With one subscriber only, tracing would let other tests' threads switch call sites off.
    let _second = Dispatch::new(tracing_subscriber::registry());
    let log = log.with_writer(Arc::new(file.reopen().unwrap())).finish();
    let _listening = tracing::subscriber::set_default(log);
    let shown = patiently(work).await + &std::fs::read_to_string(file.path()).unwrap();
    assert!(!shown.contains(SECRET), "{shown}");
}

async fn refusal(url: String) -> String {
    let error = Store::open(url).await.unwrap_err();
    format!("{error} {error:?}")
}

#[tokio::test]
async fn an_awkward_password_is_not_shown() {
    let host = format!("127.0.0.1:{}", free_port());
    for mark in ["", "/", "?", "#", "@", ":", " ", "%", "%2F", "%FF", "\\", "[", "=", "é", "@/"] {
        for scheme in ["postgres://", "POSTGRESQL://", "postgres:", "postgress://", "mysql://", ""]
        {
            let url = format!("{scheme}me:{SECRET}{mark}{SECRET}@{host}/jobs");
            assert_keeps_the_secret(refusal(url)).await;
        }
        let url = format!("postgres://me@{host}/jobs?password={SECRET}{mark}{SECRET}");
        assert_keeps_the_secret(refusal(url)).await;
    }
}

#[tokio::test]
async fn a_password_in_a_mistaken_parameter_is_not_shown() {
    let host = format!("127.0.0.1:{}", free_port());
    for start in ["Password=", "sslpassword=", "pwd=", "password=one&"] {
        assert_keeps_the_secret(refusal(format!("postgres://me@{host}/?{start}{SECRET}"))).await;
    }
    assert_keeps_the_secret(refusal(format!("host=127.0.0.1 password={SECRET}"))).await;
}

#[tokio::test]
async fn a_password_is_not_taken_for_a_parameter() {
    let url = format!("postgres://me:salt&passion@127.0.0.1:{}/jobs", free_port());
    assert_refused(Store::open(url).await, ErrorKind::Store, "Connection refused");
}
