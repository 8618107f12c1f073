//! What needs a PostgreSQL server that is set up for it: passwords, roles, TLS and its log.

use std::fs;

use scheduler_runtime::sqlx::{self, Connection, PgConnection};
use scheduler_runtime::{Clock, ErrorKind, Job, Store};
use scheduler_store_tests::{Postgres, make_certificates};

use crate::opening::assert_runs_a_job;
use crate::passwords::{SECRET, assert_keeps_the_secret};
use crate::support::*;

fn reconfigure(server: &Postgres, settings: &str, access: &str) {
    server.crash();
    fs::write(server.directory().join("data/postgresql.auto.conf"), settings).unwrap();
    fs::write(server.directory().join("data/pg_hba.conf"), access).unwrap();
    server.start();
}

#[tokio::test]
async fn a_role_needs_its_password_and_the_right_to_write_but_not_to_create() {
    let server = Postgres::new();
    drop(Store::open(server.url()).await.unwrap());
    let roles = format!(
        "SET password_encryption = 'scram-sha-256';
         CREATE ROLE writer LOGIN PASSWORD '{SECRET}/?#@{SECRET}';
         CREATE ROLE reader LOGIN PASSWORD '{SECRET}';
         REVOKE CREATE ON SCHEMA public FROM PUBLIC;
         GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader, writer;
         GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO writer;
         GRANT SELECT, UPDATE ON ALL SEQUENCES IN SCHEMA public TO writer"
    );
    let mut owner = PgConnection::connect(&server.url()).await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(roles)).execute(&mut owner).await.unwrap();
    reconfigure(&server, "", "host all all 127.0.0.1/32 scram-sha-256");
    let open = |who: String| Store::open(server.url().replace("postgres@", &format!("{who}@")));

    assert_keeps_the_secret(async {
        let wrong = open(format!("writer:{SECRET}")).await;
        assert_refused(wrong.clone(), ErrorKind::Store, "password authentication failed");

        let reader = open(format!("reader:{SECRET}")).await;
        let reader = async { Database::node_on(reader?).start().await }.await;
        assert_refused(reader.clone(), ErrorKind::Store, "permission denied");

        let store = open(format!("writer:{SECRET}%2F%3F%23%40{SECRET}")).await.unwrap();
        assert_runs_a_job(store.clone()).await;

        let builder = Database::node_on(store.clone());
        let shown = format!("{wrong:?} {reader:?} {store:#?} {builder:?}");
        let node = builder.start().await.unwrap();
        server.crash();
        let health = node.health().await;
        assert!(!health.is_reachable() && health.store_error().is_some());
        format!("{shown} {node:?} {health:?}")
    })
    .await;
}

#[tokio::test]
async fn a_role_that_cannot_see_the_tables_is_told_what_to_grant() {
    let server = Postgres::new();
    let mut owner = PgConnection::connect(&server.url()).await.unwrap();
    let mut run = async |sql| sqlx::raw_sql(sql).execute(&mut owner).await.unwrap();
    let url = format!("{}?options=-csearch_path%3Djobs", server.url());
    assert_refused(Store::open(&url).await, ErrorKind::Store, "`CREATE SCHEMA`");
    run("CREATE SCHEMA jobs; CREATE ROLE app LOGIN").await;
    drop(Store::open(&url).await.unwrap());

    let url = url.replace("postgres@", "app@");
    for grant in
        ["GRANT USAGE ON SCHEMA jobs TO app;", "GRANT SELECT ON jobs.scheduler_format TO app;"]
    {
        assert_refused(Store::open(&url).await, ErrorKind::Store, grant);
        assert_refused(Store::open_existing(&url).await, ErrorKind::Store, grant);
        run(grant).await;
    }
    assert!(Store::open(&url).await.is_ok());
}

#[tokio::test]
async fn tls_verifies_the_server() {
    let server = Postgres::new();
    make_certificates(server.directory());
    let settings = "ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'";
    reconfigure(&server, settings, "hostssl all all 127.0.0.1/32 trust");
    let trusting = |root: &str| {
        let root = server.directory().join(root);
        Store::open(format!("{}?sslmode=verify-full&sslrootcert={}", server.url(), root.display()))
    };

    patiently(assert_runs_a_job(trusting("root.crt").await.unwrap())).await;
    assert_refused(trusting("stranger.crt").await, ErrorKind::Store, "certificate");

    // As in libpq, a root makes `require` check the certificate, though not the host's name.
    let requiring = |root: &str| {
        let (url, root) = (server.url(), server.directory().join(root));
        let url = url.replace("127.0.0.1", "localhost");
        Store::open(format!(
            "{url}?hostaddr=127.0.0.1&sslmode=require&sslrootcert={}",
            root.display()
        ))
    };
    assert_refused(requiring("stranger.crt").await, ErrorKind::Store, "certificate");
    assert!(requiring("root.crt").await.is_ok());
    assert!(Store::open(format!("{}?sslmode=require", server.url())).await.is_ok());
    let by_system = Store::open(format!("{}?sslrootcert=system", server.url())).await;
    assert_refused(by_system, ErrorKind::Store, "certificate");

    let plain = Store::open(format!("{}?sslmode=disable", server.url())).await;
    let version = fs::read_to_string(server.directory().join("data/PG_VERSION")).unwrap();
    let words = if matches!(version.trim(), "12" | "13") { "SSL off" } else { "no encryption" };
    assert_refused(plain, ErrorKind::Store, words);
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_makes_at_most_two_queries_a_second() {
    let server = Postgres::new();
    reconfigure(&server, "log_statement = all", "host all all 127.0.0.1/32 trust");
    let queries = || {
        let log = fs::read_to_string(server.directory().join("log")).unwrap();
        log.matches("LOG:  statement:").count() + log.matches("LOG:  execute").count()
    };
    let clock = Clock::simulated(at(0));
    let store = still(Store::open(server.url())).await.unwrap().__in_virtual_time(clock.clone());
    let declared = Job::for_handler("declared", "idle").trigger(rate(3600));
    let node = Database::node_on(store).clock(clock).job(declared).start().await.unwrap();
    node.add(Job::new("closure", || async {}).trigger(rate(3600))).await.unwrap();

    let before = queries();
    patiently(tokio::time::sleep(secs(120))).await;

    let made = queries() - before;
    assert!((100..=240).contains(&made), "{made} queries in two minutes");
}
