//! `Store::open_existing` and `Scheduler::attach`, which look and steer but never take part.

use std::time::Duration;

use scheduler_runtime::ErrorKind::{self, Invalid};
use scheduler_runtime::{
    CancelReason, Data, Job, JobContext, JobFilter, JobState, Outcome, RunFilter, RunId, Scheduler,
    Scope, Step, StepRun, StepState, Store, Trigger,
};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::support::*;

on_both_stores!(in_real_time:
    an_empty_database_stays_empty,
    tables_of_a_later_release_are_refused,
    looking_claims_nothing_and_joins_no_nodes,
    a_pause_a_run_and_a_cancel_reach_a_node,
    a_workflow_is_cancelled_and_retried,
    a_job_that_could_run_only_here_is_refused,
    looking_needs_no_right_to_write,
);

const POLL: Duration = Duration::from_millis(10);

async fn attach(url: &str) -> Scheduler {
    let store = Store::open_existing(url).await.unwrap();
    Scheduler::attach(store.poll_interval(POLL)).await.unwrap()
}

async fn start_node(database: &Database) -> Scheduler {
    let node = Database::node_on(database.open().await.poll_interval(POLL).node_name("real"))
        .handler(
            "echo",
            |ctx: JobContext, Data(data): Data<Value>| async move { ctx.set_output(data) },
        )
        .handler("hang", |ctx: JobContext| async move { Err::<(), _>(ctx.cancelled().await) });
    node.start().await.unwrap()
}

/// Leaves no node behind, but a job that is due, and the run of a workflow, which it returns.
async fn leave_work(database: &Database) -> RunId {
    let node = start_node(database).await;
    node.add(Job::workflow("flow", [Step::for_handler("only", "idle")])).await.unwrap();
    let run = node.run_now("flow").await.unwrap().await.info().run_id();
    node.shutdown().await;

    let onlooker = attach(&database.url).await;
    onlooker.add(Job::for_handler("due", "idle").trigger(Trigger::after(secs(0)))).await.unwrap();
    assert!(onlooker.shutdown().await.is_clean());
    run
}

async fn look_at_everything(onlooker: &Scheduler, flow: RunId) {
    assert_eq!(info(onlooker, "due").await.state(), JobState::Waiting);
    assert_eq!(onlooker.jobs(JobFilter::new()).await.unwrap().jobs().len(), 2);
    assert_eq!(onlooker.count_jobs(JobFilter::new()).await.unwrap(), 2);
    assert_eq!(onlooker.runs(RunFilter::new()).await.unwrap().runs().len(), 1);
    assert_eq!(onlooker.workflow_run(flow).await.unwrap().unwrap().steps().len(), 1);
    assert_eq!(onlooker.handlers().await.unwrap(), ["echo", "hang", "idle"]);
    assert_eq!(onlooker.nodes().await.unwrap(), []);
    assert!(onlooker.has_store() && onlooker.health().await.is_reachable());
}

#[tokio::test]
async fn a_missing_file_is_not_made() {
    let directory = TempDir::new().unwrap();
    for name in ["jobs.db", "jobs.db?mode=rwc"] {
        let opened = Store::open_existing(format!("sqlite:{}/{name}", directory.path().display()));
        assert_refused(opened.await, ErrorKind::Store, "jobs.db\": there is no such file");
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_file_of_another_application_is_left_as_it_was() {
    in_real_time(Backend::Sqlite, async |database| {
        database.sql("CREATE TABLE customers (id INTEGER)").await;
        let before = std::fs::read(database.file()).unwrap();
        assert_refused(Store::open_existing(&database.url).await, ErrorKind::Store, "none of the");
        assert_eq!(std::fs::read(database.file()).unwrap(), before);
        assert_eq!(database.file().parent().unwrap().read_dir().unwrap().count(), 1);
    });
}

async fn an_empty_database_stays_empty(database: &Database) {
    assert_refused(Store::open_existing(&database.url).await, ErrorKind::Store, "none of the");
    match database.backend {
        Backend::Sqlite => assert!(std::fs::read(database.file()).unwrap().is_empty()),
        #[cfg(feature = "servers")]
        Backend::Postgres => {
            let tables =
                "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()";
            assert!(database.sql(tables).await.is_empty());
        }
    }
}

async fn tables_of_a_later_release_are_refused(database: &Database) {
    drop(database.open().await);
    database.sql("UPDATE scheduler_format SET version = 99, oldest_reader = 99").await;
    assert_refused(Store::open_existing(&database.url).await, ErrorKind::Store, "upgrade it");
}

async fn looking_claims_nothing_and_joins_no_nodes(database: &Database) {
    let flow = leave_work(database).await;
    // Any node would delete so old a run as soon as it started.
    database.sql("UPDATE scheduler_runs SET ended_at = 1").await;

    // With so short a lease, a node would have had a heartbeat by the time of the look.
    let store = Store::open_existing(&database.url).await.unwrap();
    let onlooker = Scheduler::attach(store.poll_interval(POLL).lease(POLL * 50)).await.unwrap();
    sleep(POLL * 25).await;
    look_at_everything(&onlooker, flow).await;
    assert!(database.sql("SELECT name FROM scheduler_nodes").await.is_empty());
    assert!(onlooker.shutdown().await.is_clean());

    let node = start_node(database).await;
    until(async || info(&node, "due").await.stats().succeeded() == 1).await;
}

async fn a_pause_a_run_and_a_cancel_reach_a_node(database: &Database) {
    let node = start_node(database).await;
    node.add(Job::for_handler("echo", "echo").data(json!({"a": 1}))).await.unwrap();
    node.add(Job::for_handler("hang", "hang")).await.unwrap();
    let onlooker = attach(&database.url).await;
    onlooker.keep_history();

    onlooker.pause("echo").await.unwrap();
    assert_eq!(info(&node, "echo").await.state(), JobState::Paused);
    let run = onlooker.run_now_with("echo", json!({"b": 2})).await.unwrap().await;
    assert_eq!(run.output(), Some(&json!({"a": 1, "b": 2})));
    onlooker.resume("echo").await.unwrap();
    assert_eq!(info(&node, "echo").await.state(), JobState::OnRequest);

    let going = onlooker.run_now("hang").await.unwrap();
    until(async || !info(&onlooker, "hang").await.running().is_empty()).await;
    let waiting = onlooker.run_now("hang").await.unwrap();
    for handle in [waiting, going] {
        onlooker.cancel(handle.run_id()).await.unwrap();
        assert_eq!(*handle.await.outcome(), Outcome::Cancelled(CancelReason::Requested));
    }

    let history = onlooker.runs(RunFilter::new()).await.unwrap();
    let nodes: Vec<_> = history.runs().iter().map(|run| run.node()).collect();
    assert_eq!(nodes, [Some("real"), None, Some("real")]);
    assert_eq!(database.sql("SELECT name FROM scheduler_nodes").await, ["real"]);
}

async fn a_workflow_is_cancelled_and_retried(database: &Database) {
    let node = start_node(database).await;
    node.add(Job::workflow("flow", [Step::for_handler("only", "hang")])).await.unwrap();
    let onlooker = attach(&database.url).await;

    let mut handle = onlooker.run_now("flow").await.unwrap();
    let id = handle.run_id();
    for _ in 0..2 {
        let look = async || onlooker.workflow_run(id).await.unwrap();
        let is_going = |step: &StepRun| matches!(step.state(), StepState::Running);
        until(async || look().await.is_some_and(|run| run.steps().iter().any(is_going))).await;
        onlooker.cancel(id).await.unwrap();
        assert_eq!(*handle.await.outcome(), Outcome::Cancelled(CancelReason::Requested));
        handle = onlooker.retry(id).await.unwrap();
    }
}

async fn a_job_that_could_run_only_here_is_refused(database: &Database) {
    start_node(database).await.shutdown().await;
    let onlooker = attach(&database.url).await;
    for job in [
        Job::new("closure", || async {}),
        Job::new("local", || async {}).scope(Scope::Node),
        Job::workflow("flow", [Step::new("closure", || async {})]),
    ] {
        assert_refused(onlooker.add(job).await, Invalid, "runs nothing");
    }
    assert_eq!(onlooker.count_jobs(JobFilter::new()).await.unwrap(), 0);
}

async fn looking_needs_no_right_to_write(database: &Database) {
    let flow = leave_work(database).await;
    let look = async |url: String, refusal| {
        let onlooker = attach(&url).await;
        look_at_everything(&onlooker, flow).await;
        assert_refused(onlooker.pause("due").await, ErrorKind::Store, refusal);
        assert!(onlooker.shutdown().await.is_clean());
    };
    match database.backend {
        Backend::Sqlite => look(format!("{}?mode=ro", database.url), "readonly").await,
        #[cfg(feature = "servers")]
        Backend::Postgres => {
            // This built-in role has no rights on tables. One of the test's own would outlive it.
            let schema = database.schema();
            let grants = format!(
                "GRANT USAGE ON SCHEMA {schema} TO pg_read_all_settings;
                 GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO pg_read_all_settings"
            );
            database.sql(&grants).await;
            let url = database.url_with("role%3Dpg_read_all_settings");
            look(url, "permission denied").await;
        }
    }
}
