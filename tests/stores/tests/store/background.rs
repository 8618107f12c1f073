//! Enqueued runs, as only a store has them: on other nodes, without a history, and in rows that
//! someone else has written to.

use scheduler_runtime::ErrorKind::{Invalid, NotFound};
use scheduler_runtime::{Data, Job, Outcome, Run, RunFilter, RunHandle, Scheduler, Store, Trigger};

use crate::support::*;

on_both_stores!(in_real_time:
    a_caller_on_another_node_hears_of_the_end_though_no_history_is_kept,
    without_a_history_only_a_plain_success_leaves_no_record,
    a_closure_is_refused_and_nothing_is_enqueued,
    a_row_that_cannot_be_read_fails_only_its_own_run,
    what_a_later_release_has_added_is_kept,
    calls_that_come_together_each_get_their_own_answer,
    a_process_without_the_handler_gets_its_defaults,
);

fn idle(id: &str) -> Job {
    Job::for_handler(id, "idle")
}

async fn client(database: &Database) -> Scheduler {
    Scheduler::attach(Store::open_existing(&database.url).await.unwrap()).await.unwrap()
}

async fn forgetful_node(database: &Database) -> Scheduler {
    let node = Database::node_on(database.open().await.keep_history(false));
    node.handler("failing", || async { Err("no") }).start().await.unwrap()
}

async fn has_left_the_queue(node: &Scheduler, run: &RunHandle) {
    until(async || !matches!(node.find_run(run.run_id()).await.unwrap(), Some(Run::Pending(_))))
        .await;
}

async fn a_caller_on_another_node_hears_of_the_end_though_no_history_is_kept(database: &Database) {
    let (node, client) = (forgetful_node(database).await, client(database).await);
    node.pause_all().await.unwrap();
    let run = client.enqueue(idle("a")).await.unwrap().run_id();
    let resuming = async {
        let watched = "SELECT job_id FROM scheduler_queue WHERE is_watched = 1";
        until(async || database.sql(watched).await == ["a"]).await;
        node.resume_all().await.unwrap();
    };
    let (finished, ()) = tokio::join!(client.wait_for(run), resuming);
    let finished = finished.unwrap();
    assert!(finished.outcome().is_success() && finished.started_at().is_some());
}

async fn without_a_history_only_a_plain_success_leaves_no_record(database: &Database) {
    let (_node, client) = (forgetful_node(database).await, client(database).await);
    let plain = client.enqueue(idle("plain")).await.unwrap();
    let failed = client.enqueue(Job::for_handler("failed", "failing")).await.unwrap();
    has_left_the_queue(&client, &plain).await;
    has_left_the_queue(&client, &failed).await;

    let history = client.runs(RunFilter::new()).await.unwrap();
    assert_eq!(Vec::from_iter(history.runs().iter().map(|run| run.info().job_id())), ["failed"]);
    assert_refused(client.wait_for(plain.run_id()).await, NotFound, "run");
    assert_eq!(plain.await.outcome(), &Outcome::Succeeded);
    assert_eq!(failed.await.last_error(), Some("no"));
}

async fn a_closure_is_refused_and_nothing_is_enqueued(database: &Database) {
    let node = Database::node_on(database.open().await).start().await.unwrap();
    node.pause_all().await.unwrap();
    let closure = Job::new("b", || async {});
    assert_refused(node.enqueue_all([idle("a"), closure]).await, Invalid, "`Job::call`");
    let misspelt = Job::for_handler("b", "idel");
    assert_refused(node.enqueue_all([idle("a"), misspelt]).await, Invalid, "idle");
    assert!(database.sql("SELECT job_id FROM scheduler_queue").await.is_empty());
}

async fn a_row_that_cannot_be_read_fails_only_its_own_run(database: &Database) {
    let node = Database::node_on(database.open().await).start().await.unwrap();
    node.pause_all().await.unwrap();
    let runs = node.enqueue_all(["data", "definition", "sound"].map(idle)).await.unwrap();
    for column in ["data", "definition"] {
        let sql = format!("UPDATE scheduler_queue SET {column} = '[' WHERE job_id = '{column}'");
        database.sql(&sql).await;
    }
    node.resume_all().await.unwrap();
    for (run, fault) in runs.into_iter().zip([Some("`data`"), Some("`definition`"), None]) {
        let run = run.await;
        assert_eq!(run.last_error().is_some(), fault.is_some(), "{run:?}");
        assert!(run.last_error().zip(fault).is_none_or(|(error, fault)| error.contains(fault)));
    }
}

async fn what_a_later_release_has_added_is_kept(database: &Database) {
    let node = Database::node_on(database.open().await).start().await.unwrap();
    node.add(idle("a")).await.unwrap();
    let add = |column| format!(r#"{column} = '{{"later":[1],' || substr({column}, 2)"#);
    database
        .sql(&format!("UPDATE scheduler_jobs SET {}, {}", add("definition"), add("progress")))
        .await;

    node.add_trigger("a", Trigger::after(secs(3600))).await.unwrap();
    assert!(node.run_now("a").await.unwrap().await.outcome().is_success());
    for column in ["definition", "progress"] {
        let json = database.sql(&format!("SELECT {column} FROM scheduler_jobs")).await.remove(0);
        assert!(json.ends_with(r#","later":[1]}"#), "{json}");
    }
}

#[scheduler_runtime::job(retries = 2, backoff = "1ms", data = 7)]
async fn stubborn(Data(number): Data<u32>) -> Result<(), String> {
    Err(number.to_string())
}

async fn a_process_without_the_handler_gets_its_defaults(database: &Database) {
    let node = Database::node_on(database.open().await).handler("stubborn", stubborn);
    let (_node, client) = (node.start().await.unwrap(), client(database).await);
    let job = Job::for_handler("a", "stubborn");
    let run = client.enqueue(job.clone()).await.unwrap().await;
    assert_eq!((run.attempts(), run.last_error()), (3, Some("7")));
    assert!(run.info().is_enqueued());

    client.add(job.retries(1)).await.unwrap();
    let run = client.run_now("a").await.unwrap().await;
    assert_eq!((run.attempts(), run.last_error()), (2, Some("7")));
    assert!(!run.info().is_enqueued());
}

async fn calls_that_come_together_each_get_their_own_answer(database: &Database) {
    let node = Database::node_on(database.open().await).start().await.unwrap();
    node.pause_all().await.unwrap();
    database.sql("CREATE UNIQUE INDEX one_each ON scheduler_queue (data)").await;
    node.enqueue(idle("first").data("taken")).await.unwrap();

    let mut calls = tokio::task::JoinSet::new();
    for number in 0..60 {
        let (node, job) = (node.clone(), idle(&format!("run/{}", number % 50)));
        let job = if number == 25 { job.data("taken") } else { job };
        calls
            .spawn(async move { (number, node.enqueue(job).await.map(|run| run.was_duplicate())) });
    }
    let answers = calls.join_all().await;
    let refused = answers.iter().filter(|(_, answer)| answer.is_err()).map(|(number, _)| *number);
    assert_eq!(Vec::from_iter(refused), [25]);
    assert_eq!(answers.iter().filter(|(_, answer)| matches!(answer, Ok(true))).count(), 10);
    assert_eq!(database.sql("SELECT job_id FROM scheduler_queue").await.len(), 1 + 49);
}
