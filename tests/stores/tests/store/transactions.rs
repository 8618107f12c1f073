//! Changes that happen together or not at all: the application's transactions, and `add_all`.

use scheduler_runtime::ErrorKind::{AlreadyExists, Invalid, NotFound};
use scheduler_runtime::sqlx::{self, Pool, Transaction};
use scheduler_runtime::{
    Clock, Job, JobFilter, JobState, Outcome, Scheduler, Scope, SkipReason, Step, Store, StorePool,
    StoreTransaction, Trigger,
};

use crate::support::*;

on_both_stores!(in_real_time: add_all_adds_all_or_none_in_a_store);

/// A transaction's type is its database's, so each test is compiled for both.
macro_rules! with_both_pools {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn sqlite() {
                with_pool::<sqlx::Sqlite>(Backend::Sqlite, $test);
            }

            #[cfg(feature = "servers")]
            #[test]
            fn postgres() {
                with_pool::<sqlx::Postgres>(Backend::Postgres, $test);
            }
        }
    )+};
}

with_both_pools!(
    a_commit_makes_the_changes,
    a_rollback_undoes_the_changes,
    a_refusal_leaves_the_transaction_usable,
    a_job_that_is_looked_at_does_not_start_until_the_transaction_ends,
    a_tests_scheduler_acts_at_once,
    a_run_is_enqueued_only_by_a_commit,
    add_all_in_adds_all_or_none,
    a_signal_is_sent_only_by_a_commit,
    removing_a_nested_job_fails_its_step_at_the_commit,
);

fn with_pool<DB: sqlx::Database>(backend: Backend, test: impl AsyncFnOnce(Pool<DB>, Scheduler))
where
    Pool<DB>: StorePool,
{
    in_real_time(backend, async |database| {
        let pool = Pool::connect(&database.url).await.unwrap();
        let store = Store::from_pool(pool.clone()).await.unwrap();
        let node = Database::node_on(store).start().await.unwrap();
        node.add_all([job("replaced").data("old"), job("removed")]).await.unwrap();
        test(pool, node).await;
    });
}

fn job(id: &str) -> Job {
    Job::for_handler(id, "idle")
}

fn due(id: &str) -> Job {
    job(id).trigger(Trigger::after(secs(0)))
}

async fn has_run(node: &Scheduler, id: &str) {
    until(async || info(node, id).await.stats().succeeded() == 1).await;
}

async fn change(node: &Scheduler, transaction: &mut impl StoreTransaction) {
    node.add_in(transaction, due("added")).await.unwrap();
    node.replace_in(transaction, job("replaced").data("new")).await.unwrap();
    node.remove_in(transaction, "removed").await.unwrap();
}

async fn assert_unchanged(node: &Scheduler) {
    assert!(!exists(node, "added").await && exists(node, "removed").await);
    assert_eq!(info(node, "replaced").await.data(), Some(&json!("old")));
}

async fn a_commit_makes_the_changes<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    let mut transaction = pool.begin().await.unwrap();
    change(&node, &mut transaction).await;
    assert_unchanged(&node).await;
    transaction.commit().await.unwrap();

    has_run(&node, "added").await;
    assert!(!exists(&node, "removed").await);
    assert_eq!(info(&node, "replaced").await.data(), Some(&json!("new")));
}

async fn a_rollback_undoes_the_changes<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    let mut transaction = pool.begin().await.unwrap();
    change(&node, &mut transaction).await;
    transaction.rollback().await.unwrap();

    assert!(node.run_now("removed").await.unwrap().await.outcome().is_success());
    assert_unchanged(&node).await;
}

async fn a_signal_is_sent_only_by_a_commit<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    let order = |id| Job::workflow(id, [Step::signal("paid")]);
    let waiting = node.enqueue(order("a")).await.unwrap().run_id();
    until(async || node.workflow_run(waiting).await.unwrap().is_some()).await;
    let mut transaction = pool.begin().await.unwrap();
    node.signal_in(&mut transaction, waiting, "paid", "undone").await.unwrap();
    transaction.rollback().await.unwrap();

    let mut transaction = pool.begin().await.unwrap();
    let new = node.enqueue_in(&mut transaction, order("b")).await.unwrap().run_id();
    let unknown = node.signal_in(&mut transaction, waiting, "payed", "kept").await;
    assert_eq!(unknown.unwrap_err().kind(), NotFound);
    node.signal_in(&mut transaction, waiting, "paid", "kept").await.unwrap();
    assert_eq!(node.signal_job_in(&mut transaction, "b", "paid", "kept").await.unwrap(), new);
    let second = node.signal_in(&mut transaction, new, "paid", "other").await;
    assert_eq!(second.unwrap_err().kind(), AlreadyExists);
    transaction.commit().await.unwrap();
    for run in [waiting, new] {
        assert!(node.wait_for(run).await.unwrap().outcome().is_success());
        let view = node.workflow_run(run).await.unwrap().unwrap();
        assert_eq!(view.steps()[0].output(), Some(&json!("kept")));
    }
}

async fn removing_a_nested_job_fails_its_step_at_the_commit<DB: sqlx::Database>(
    pool: Pool<DB>,
    node: Scheduler,
) where
    Transaction<'static, DB>: StoreTransaction,
{
    node.add(job("inner")).await.unwrap();
    node.pause("inner").await.unwrap();
    let steps = [Step::for_job("call", "inner"), Step::signal("beside")];
    let run = node.enqueue(Job::workflow("outer", steps)).await.unwrap().run_id();
    let step = async |at: usize| Some(node.workflow_run(run).await.unwrap()?.steps()[at].clone());
    until(async || step(0).await.is_some_and(|call| call.nested_run_id().is_some())).await;
    let mut transaction = pool.begin().await.unwrap();
    node.remove_in(&mut transaction, "inner").await.unwrap();
    // SQLite has one writer at a time, so only PostgreSQL can go on with the workflow meanwhile.
    if DB::NAME == "PostgreSQL" {
        node.signal(run, "beside", ()).await.unwrap();
        until(async || step(1).await.unwrap().outcome().is_some()).await;
        assert_eq!(step(0).await.unwrap().outcome(), None);
    }
    transaction.commit().await.unwrap();
    until(async || step(0).await.unwrap().outcome().is_some()).await;
    assert_eq!(step(0).await.unwrap().outcome(), Some(&Outcome::Skipped(SkipReason::Removed)));
}

async fn a_run_is_enqueued_only_by_a_commit<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    let mut transaction = pool.begin().await.unwrap();
    let undone = node.enqueue_in(&mut transaction, job("a")).await.unwrap();
    assert!(node.find_run(undone.run_id()).await.unwrap().is_none());
    transaction.rollback().await.unwrap();
    assert_eq!(undone.await.outcome(), &Outcome::Skipped(SkipReason::Removed));

    let mut transaction = pool.begin().await.unwrap();
    let first = node.enqueue_in(&mut transaction, job("a")).await.unwrap();
    let more = node.enqueue_all_in(&mut transaction, ["b", "a", "b"].map(job)).await.unwrap();
    assert_eq!(Vec::from_iter(more.iter().map(|run| run.was_duplicate())), [false, true, true]);
    assert_eq!([more[1].run_id(), more[2].run_id()], [first.run_id(), more[0].run_id()]);
    transaction.commit().await.unwrap();
    for run in more.into_iter().chain([first]) {
        assert!(run.await.outcome().is_success());
    }
}

async fn add_all_in_adds_all_or_none<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    // The job that exists sorts last, so a whole batch has been written before it is refused.
    let many = || (0..1500).map(|number| job(&format!("many/{number}")));
    let mut transaction = pool.begin().await.unwrap();
    let refused = node.add_all_in(&mut transaction, many().chain([job("removed")])).await;
    assert_refused(refused, AlreadyExists, "removed");
    node.add_all_in(&mut transaction, many().skip(1)).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), 2 + 1499);
}

async fn a_refusal_leaves_the_transaction_usable<DB: sqlx::Database>(
    pool: Pool<DB>,
    node: Scheduler,
) where
    Transaction<'static, DB>: StoreTransaction,
{
    let mut transaction = pool.begin().await.unwrap();
    node.add_in(&mut transaction, due("before")).await.unwrap();
    for (job, kind, words) in [
        (job("before"), AlreadyExists, "before"),
        (job("replaced"), AlreadyExists, "replaced"),
        (Job::for_handler("a", "idel"), Invalid, "idle"),
        (Job::new("b", || async {}), Invalid, "`Job::for_handler`"),
        (job("c").scope(Scope::Node), Invalid, "scope"),
        (job("d").trigger(Trigger::fixed_rate(secs(0))), Invalid, "fixed_rate"),
    ] {
        assert_refused(node.add_in(&mut transaction, job).await, kind, words);
    }
    assert_refused(node.remove_in(&mut transaction, "missing").await, NotFound, "missing");
    let in_memory = Scheduler::builder().no_discovery().start().await.unwrap();
    assert_refused(in_memory.add_in(&mut transaction, job("e")).await, Invalid, "has no store");
    node.add_in(&mut transaction, due("after")).await.unwrap();
    transaction.commit().await.unwrap();

    has_run(&node, "before").await;
    has_run(&node, "after").await;
    assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), 4);
}

/// SQLite has one writer at a time, so there it does.
#[cfg(feature = "servers")]
#[test]
fn an_open_transaction_on_one_job_does_not_hold_up_the_others() {
    with_pool::<sqlx::Postgres>(Backend::Postgres, async |pool, node| {
        let often = Trigger::fixed_rate(secs(1) / 50);
        let runs = async |id| info(&node, id).await.stats().succeeded();
        node.add_all(["held", "free"].map(|id| job(id).trigger(often.clone()))).await.unwrap();
        let mut transaction = pool.begin().await.unwrap();
        node.remove_in(&mut transaction, "held").await.unwrap();
        change(&node, &mut transaction).await;

        let (held, free) = (runs("held").await, runs("free").await);
        node.add(due("new")).await.unwrap();
        has_run(&node, "new").await;
        until(async || runs("free").await > free + 5).await;
        assert_eq!(runs("held").await, held);

        transaction.rollback().await.unwrap();
        until(async || runs("held").await > held + 1).await;
    });
}

#[cfg(feature = "servers")]
#[test]
fn a_transaction_on_another_kind_of_database_is_refused() {
    with_pool::<sqlx::Postgres>(Backend::Postgres, async |_, node| {
        let other = sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap();
        let added = node.add_in(&mut other.begin().await.unwrap(), job("job")).await;
        assert_refused(added, Invalid, "not on the store");
    });
}

async fn assert_all_or_none(node: &Scheduler) {
    // More than a store writes in one statement, and the culprit sorts last.
    let many_and = |last| (0..600).map(|number| job(&number.to_string())).chain([last]);
    let total = async || node.count_jobs(JobFilter::new()).await.unwrap();
    node.add(job("taken")).await.unwrap();
    for (last, kind, words) in [
        (job("taken"), AlreadyExists, "taken"),
        (job("7"), Invalid, "two of the jobs have the id \"7\""),
        (Job::for_handler("z", "unknown"), Invalid, "unknown"),
        (job("z").trigger(Trigger::fixed_rate(secs(0))), Invalid, "fixed_rate"),
    ] {
        assert_refused(node.add_all(many_and(last)).await, kind, words);
        assert_eq!(total().await, 1);
    }
    node.add_all([]).await.unwrap();
    node.add_all(many_and(due("z"))).await.unwrap();
    assert_eq!(total().await, 602);
    has_run(node, "z").await;
}

#[tokio::test]
async fn add_all_adds_all_or_none_in_memory() {
    let builder = Scheduler::builder().no_discovery().handler("idle", || async {});
    patiently(assert_all_or_none(&builder.start().await.unwrap())).await;
}

async fn add_all_adds_all_or_none_in_a_store(database: &Database) {
    let node = Database::node_on(database.open().await).start().await.unwrap();
    assert_all_or_none(&node).await;
    let mixed = node.add_all([job("a"), job("b").scope(Scope::Node)]).await;
    assert_refused(mixed, Invalid, "same scope");
    assert_refused(node.add_all([job("taken").scope(Scope::Node)]).await, AlreadyExists, "taken");
}

async fn a_job_that_is_looked_at_does_not_start_until_the_transaction_ends<DB: sqlx::Database>(
    pool: Pool<DB>,
    node: Scheduler,
) where
    Transaction<'static, DB>: StoreTransaction,
{
    let slot = node.now() + secs(2);
    node.add(job("soon").trigger(Trigger::at(slot))).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    assert!(node.job_in(&mut tx, "missing").await.unwrap().is_none());
    assert_eq!(node.job_in(&mut tx, "soon").await.unwrap().unwrap().state(), JobState::Scheduled);
    until(async || node.now() > slot + secs(1) / 4).await;
    assert_eq!(node.job_in(&mut tx, "soon").await.unwrap().unwrap().state(), JobState::Waiting);
    tx.commit().await.unwrap();
    has_run(&node, "soon").await;
}

async fn a_tests_scheduler_acts_at_once<DB: sqlx::Database>(pool: Pool<DB>, node: Scheduler)
where
    Transaction<'static, DB>: StoreTransaction,
{
    let builder = || Scheduler::builder().no_discovery().handler("idle", || async {});
    let mut tx = pool.begin().await.unwrap();
    let storeless = builder().start().await.unwrap();
    assert_refused(storeless.add_in(&mut tx, job("a")).await, Invalid, "has no store");

    let tested = builder().clock(Clock::simulated(node.now())).start().await.unwrap();
    tested.add_in(&mut tx, job("a")).await.unwrap();
    assert!(tested.job_in(&mut tx, "a").await.unwrap().is_some());
    tested.remove_in(&mut tx, "a").await.unwrap();
    assert!(!exists(&tested, "a").await);
    let closure = Job::new("a", || async {});
    assert_refused(tested.add_in(&mut tx, closure).await, Invalid, "use `Job::for_handler`");
}

#[cfg(feature = "servers")]
#[test]
fn a_pool_that_the_application_keeps_full_costs_the_node_no_outcome() {
    in_real_time(Backend::Postgres, async |database| {
        let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1);
        let pool = pool.connect(&database.url).await.unwrap();
        let store = Store::from_pool(pool.clone()).await.unwrap();
        let node = Database::node_on(store).start().await.unwrap();
        let (kept, mut taken) = tokio::sync::mpsc::unbounded_channel();
        let hog = move || {
            let (pool, kept) = (pool.clone(), kept.clone());
            async move { kept.send(pool.acquire().await.unwrap()) }
        };
        node.add(Job::new("hog", hog).trigger(Trigger::after(secs(0)))).await.unwrap();
        let _only_connection = taken.recv().await;
        has_run(&Scheduler::attach(database.open().await).await.unwrap(), "hog").await;
    });
}

#[cfg(feature = "servers")]
#[test]
fn nor_does_it_keep_a_caller_from_hearing_of_a_run_elsewhere() {
    in_real_time(Backend::Postgres, async |database| {
        let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1);
        let pool = pool.connect(&database.url).await.unwrap();
        let onlooker = Scheduler::attach(Store::from_pool(pool.clone()).await.unwrap());
        let (onlooker, go) = (onlooker.await.unwrap(), tokio::sync::watch::Sender::new(false));
        let node = Database::node_on(database.open().await).start().await.unwrap();
        let told = go.subscribe();
        let waits = move || {
            let mut told = told.clone();
            async move { told.wait_for(|go| *go).await.map(drop) }
        };
        node.add(Job::new("a", waits)).await.unwrap();
        let run = onlooker.run_now("a").await.unwrap();
        let _only_connection = pool.acquire().await.unwrap();
        go.send_replace(true);
        assert!(tokio::time::timeout(secs(30), run).await.unwrap().outcome().is_success());
    });
}

#[cfg(feature = "servers")]
#[test]
fn shutdown_closes_the_nodes_own_connections_and_not_the_applications() {
    in_real_time(Backend::Postgres, async |database| {
        let name = format!("closing {}", std::process::id());
        let options: sqlx::postgres::PgConnectOptions = database.url.parse().unwrap();
        let pool = sqlx::PgPool::connect_with(options.application_name(&name)).await.unwrap();
        let store = Store::from_pool(pool.clone()).await.unwrap();
        let node = Database::node_on(store.clone()).start().await.unwrap();
        let onlooker = Scheduler::attach(store).await.unwrap();
        node.add(due("a")).await.unwrap();
        onlooker.run_now("a").await.unwrap().await;
        tokio::join!(node.shutdown(), onlooker.shutdown());
        assert!(!pool.is_closed());
        pool.close().await;

        let other = sqlx::PgPool::connect(&database.url).await.unwrap();
        let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1";
        let count = async || sqlx::query_scalar(sql).bind(&name).fetch_one(&other).await;
        until(async || matches!(count().await, Ok(0_i64))).await;
    });
}
