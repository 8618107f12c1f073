//! `complete_in`: a run's success in its handler's own transaction.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{bail, ensure};
use scheduler_runtime::sqlx::{self, Executor, Pool, Transaction};
use scheduler_runtime::{
    Data, ErrorKind, FinishedRun, Job, JobContext, Outcome, Recovery, Scheduler, Scope, Step,
    StoreTransaction,
};
use tokio::sync::{Notify, mpsc};

use crate::support::*;

/// A transaction's type is its database's, so each test is compiled for both.
macro_rules! with_both_pools {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn sqlite() {
                in_real_time(Backend::Sqlite, async |own| $test(Bank::open::<sqlx::Sqlite>(own).await).await);
            }

            #[cfg(feature = "servers")]
            #[test]
            fn postgres() {
                in_real_time(Backend::Postgres, async |own| $test(Bank::open::<sqlx::Postgres>(own).await).await);
            }
        }
    )+};
}

with_both_pools!(
    after_a_commit_the_run_has_succeeded_whatever_follows,
    after_a_rollback_the_run_goes_on_as_if_it_had_not_been_called,
    a_handler_that_repeats_a_commit_whose_answer_was_lost_is_refused,
    without_its_lease_the_call_fails_and_so_does_the_commit,
    a_run_whose_node_is_lost_after_the_commit_is_not_run_again,
    a_task_that_outlives_its_handler_is_refused,
    a_run_in_memory_is_refused,
);

/// A node whose handler `credit` adds a row to a table, and does what its data says around that.
struct Bank<'a> {
    database: &'a Database,
    node: Scheduler,
    shared: Arc<Shared>,
    /// Hears when a handler waits for `Shared::go_on`.
    waiting: mpsc::UnboundedReceiver<()>,
}

struct Shared {
    calls: AtomicU32,
    waits: mpsc::UnboundedSender<()>,
    go_on: Notify,
    /// The context of a handler that has returned.
    left: OnceLock<JobContext>,
}

async fn credit<DB: sqlx::Database>(
    ctx: JobContext,
    pool: Pool<DB>,
    shared: Arc<Shared>,
    how: String,
) -> anyhow::Result<()>
where
    for<'c> Transaction<'c, DB>: StoreTransaction,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    shared.calls.fetch_add(1, SeqCst);
    let begin = async || {
        let mut tx = pool.begin().await?;
        sqlx::raw_sql("INSERT INTO credits VALUES ('credit')").execute(&mut *tx).await?;
        anyhow::Ok(tx)
    };
    let wait = async || {
        shared.waits.send(()).unwrap();
        shared.go_on.notified().await;
    };
    if how == "leave a task" {
        _ = shared.left.set(ctx);
        bail!("left");
    }
    if how == "wait, and commit in any case" {
        wait().await;
        let mut tx = begin().await?;
        let (completed, committed) = (ctx.complete_in(&mut tx).await, tx.commit().await);
        let noted = ctx.checkpoint(1).await;
        if [completed, noted]
            .iter()
            .all(|own| own.as_ref().is_err_and(|own| own.kind() == ErrorKind::LeaseLost))
        {
            ensure!(committed.is_err());
            shared.waits.send(())?;
        }
        return Ok(());
    }
    let mut tx = begin().await?;
    ctx.set_output("paid");
    ctx.complete_in(&mut tx).await?;
    match &*how {
        "roll back once" if ctx.attempt() == 1 => {
            tx.rollback().await?;
            bail!("rolled back")
        }
        "drop once" if ctx.attempt() == 1 => bail!("dropped"),
        _ => tx.commit().await?,
    }
    match &*how {
        "fail" => bail!("the answer was lost"),
        "panic" => panic!("on purpose"),
        "snooze" => ctx.snooze(secs(0)),
        "hang" => bail!(ctx.cancelled().await),
        "wait" => wait().await,
        "repeat" => {
            let mut tx = begin().await?;
            _ = ctx.complete_in(&mut tx).await;
            tx.commit().await?;
        }
        _ => {}
    }
    Ok(())
}

impl<'a> Bank<'a> {
    async fn open<DB: sqlx::Database>(database: &'a Database) -> Self
    where
        for<'c> Transaction<'c, DB>: StoreTransaction,
        for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    {
        let store = database.open().await.poll_interval(Duration::from_millis(20));
        database.sql("CREATE TABLE credits (what text)").await;
        let (pool, (waits, waiting)) =
            (Pool::<DB>::connect(&database.url).await.unwrap(), mpsc::unbounded_channel());
        let shared = Arc::new(Shared {
            calls: 0.into(),
            waits,
            go_on: Notify::new(),
            left: OnceLock::new(),
        });
        let own = Arc::clone(&shared);
        let handler = move |ctx: JobContext, Data(how): Data<String>| {
            credit(ctx, pool.clone(), Arc::clone(&own), how)
        };
        let node = Database::node_on(store).handler("credit", handler).start().await.unwrap();
        Self { database, node, shared, waiting }
    }

    /// Runs it enqueued, as a job, and as a step.
    async fn each_way(&self, how: &str) -> [FinishedRun; 3] {
        let timeout = if how == "hang" { secs(1) } else { secs(600) };
        let job = job(how).retries(2).backoff(secs(0)).timeout(timeout);
        let step = Step::for_handler("step", "credit")
            .data(how)
            .retries(2)
            .backoff(secs(0))
            .timeout(timeout);
        self.node.replace(job.clone()).await.unwrap();
        [
            self.node.enqueue(job).await.unwrap().await,
            self.node.run_now("job").await.unwrap().await,
            self.node.enqueue(Job::workflow("flow", [step])).await.unwrap().await,
        ]
    }

    /// How often the handler has been called, and how many rows it has added.
    async fn counts(&self) -> (u32, usize) {
        (self.shared.calls.load(SeqCst), self.database.sql("SELECT what FROM credits").await.len())
    }

    /// Gives the leases to a node that is gone, and lets them run out.
    async fn lose_leases(&self) {
        let sql = "UPDATE scheduler_queue SET fence = fence + 500, node_id = 1, lease_until = 1, wake_at = 1";
        self.database.sql(sql).await;
    }
}

fn job(how: &str) -> Job {
    Job::for_handler("job", "credit").data(how)
}

async fn after_a_commit_the_run_has_succeeded_whatever_follows(bank: Bank<'_>) {
    for (how, round) in ["return", "fail", "panic", "snooze", "hang"].into_iter().zip(1..) {
        let [enqueued, of_job, flow] = bank.each_way(how).await;
        for run in [enqueued, of_job] {
            assert_eq!(
                (run.outcome(), run.attempts(), run.output()),
                (&Outcome::Succeeded, 1, Some(&json!("paid"))),
                "{how}"
            );
        }
        assert_eq!(
            (flow.outcome(), bank.counts().await),
            (&Outcome::Succeeded, (3 * round, 3 * round as usize)),
            "{how}"
        );
    }
}

async fn after_a_rollback_the_run_goes_on_as_if_it_had_not_been_called(bank: Bank<'_>) {
    for (how, round) in ["roll back once", "drop once"].into_iter().zip(1..) {
        let runs = bank.each_way(how).await;
        assert!(
            runs.iter().all(|run| run.outcome().is_success()) && runs[0].attempts() == 2,
            "{runs:?}"
        );
        assert_eq!(bank.counts().await, (6 * round, 3 * round as usize));
    }
}

async fn a_handler_that_repeats_a_commit_whose_answer_was_lost_is_refused(bank: Bank<'_>) {
    assert!(bank.each_way("repeat").await.iter().all(|run| run.outcome().is_success()));
    assert_eq!(bank.counts().await, (3, 3));
}

async fn without_its_lease_the_call_fails_and_so_does_the_commit(mut bank: Bank<'_>) {
    bank.node
        .enqueue(job("wait, and commit in any case").recovery(Recovery::Abandon))
        .await
        .unwrap();
    bank.waiting.recv().await;
    bank.lose_leases().await;
    bank.shared.go_on.notify_one();
    bank.waiting.recv().await;
    assert_eq!(bank.counts().await, (1, 0));
}

async fn a_run_whose_node_is_lost_after_the_commit_is_not_run_again(mut bank: Bank<'_>) {
    bank.node.add(job("wait")).await.unwrap();
    let runs =
        [bank.node.enqueue(job("wait")).await.unwrap(), bank.node.run_now("job").await.unwrap()];
    for _ in &runs {
        bank.waiting.recv().await;
    }
    // The first node's handlers never return, so only this one's recovery can end their runs.
    let store = bank.database.open().await.poll_interval(Duration::from_millis(20));
    let peer = Database::node_on(store).handler("credit", || async { Err("it ran again") });
    let peer = peer.start().await.unwrap();
    while !bank.database.sql("SELECT kind FROM scheduler_queue").await.is_empty() {
        bank.database.sql("UPDATE scheduler_queue SET lease_until = 1, wake_at = 1").await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    for run in runs {
        let run = peer.wait_for(run.run_id()).await.unwrap();
        assert_eq!((run.outcome(), run.output()), (&Outcome::Succeeded, Some(&json!("paid"))));
    }
    assert_eq!(
        (bank.counts().await, info(&bank.node, "job").await.stats().succeeded()),
        ((2, 2), 1)
    );
}

async fn a_task_that_outlives_its_handler_is_refused(bank: Bank<'_>) {
    let run = bank.node.enqueue(job("leave a task")).await.unwrap().await;
    let (ctx, url) = (bank.shared.left.get().unwrap(), &bank.database.url);
    let result = match url.starts_with("sqlite") {
        true => {
            let pool = Pool::<sqlx::Sqlite>::connect(url).await.unwrap();
            ctx.complete_in(&mut pool.begin().await.unwrap()).await
        }
        false => {
            let pool = Pool::<sqlx::Postgres>::connect(url).await.unwrap();
            ctx.complete_in(&mut pool.begin().await.unwrap()).await
        }
    };
    assert_eq!(result.unwrap_err().kind(), ErrorKind::LeaseLost);
    assert_eq!(bank.node.wait_for(run.info().run_id()).await.unwrap().last_error(), Some("left"));
}

async fn a_run_in_memory_is_refused(bank: Bank<'_>) {
    let run = bank.node.enqueue(job("return").scope(Scope::Node)).await.unwrap().await;
    assert!(run.outcome().error().unwrap().contains("kept in memory"), "{run:?}");
    assert_eq!(bank.counts().await, (1, 0));
}
