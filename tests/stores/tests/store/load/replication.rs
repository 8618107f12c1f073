//! Logical replication copies a store's rows, and not its sequence.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use scheduler_runtime::{
    HandledPlan, Job, JobContext, JobSource, Mode, Scheduler, Source, SourceObject, State,
};
use scheduler_store_tests::Postgres;

use crate::deployed::sql;
use crate::support::*;

#[derive(Clone, Default)]
struct Table(Arc<Mutex<Vec<SourceObject>>>);

impl JobSource for Table {
    type Error = Infallible;

    async fn list(&self) -> Result<Vec<SourceObject>, Infallible> {
        Ok(self.0.lock().unwrap().clone())
    }

    async fn fetch(&self, id: &str) -> Result<Option<SourceObject>, Infallible> {
        Ok(self.list().await?.into_iter().find(|object| object.id() == id))
    }

    async fn mark_handled(&self, plan: &HandledPlan) -> Result<(), Infallible> {
        unreachable!("no object is a plan, yet {plan:?} has run")
    }
}

type Fences = Arc<Mutex<Vec<u64>>>;

async fn note_fence(ctx: JobContext, State(fences): State<Fences>) {
    fences.lock().unwrap().push(ctx.fence());
}

/// It keeps no history, so no row tells which fences have been used.
async fn start(world: &World<'_>, table: &Table, fences: &Fences) -> Scheduler {
    let node = world.node().store(world.store.clone().keep_history(false)).state(fences.clone());
    let node = node.job(Job::new("fenced", note_fence).trigger(rate(1)));
    node.source(Source::new("table", table.clone(), note)).start().await.unwrap()
}

/// Returns once the subscriber has all that the publisher has committed.
async fn catch_up(publisher: &Postgres, subscriber: &Postgres, mark: &str) {
    sql(&publisher.url(), &format!("INSERT INTO marks VALUES ('{mark}')")).await;
    let arrived = format!(
        "SELECT mark FROM marks WHERE mark = '{mark}'
           AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')"
    );
    while sql(&subscriber.url(), &arrived).await.is_empty() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

#[test]
fn fences_rise_and_a_deleted_object_stops_firing_after_a_move_to_another_database() {
    let publisher = Postgres::with_settings("wal_level = logical");
    let subscriber = Postgres::with_settings("wal_retrieve_retry_interval = 50");
    let old = Database::on_server(publisher.url());
    let new = old.namesake_on(subscriber.url());
    runtime(true).block_on(patiently(async {
        let (old, mut new) = (World::on(&old).await, World::on(&new).await);
        new.store = new.store.__in_virtual_time(old.clock.clone());
        new.clock = old.clock.clone();
        new.database.sql("DELETE FROM scheduler_format").await;
        let marks = "CREATE TABLE marks (mark text)";
        sql(&subscriber.url(), marks).await;
        sql(&publisher.url(), &format!("{marks}; CREATE PUBLICATION moving FOR ALL TABLES")).await;
        let subscribe = format!("CONNECTION '{}' PUBLICATION moving", publisher.url());
        sql(&subscriber.url(), &format!("CREATE SUBSCRIPTION moving {subscribe}")).await;
        catch_up(&publisher, &subscriber, "subscribed").await;

        let (table, fences) = (Table::default(), Fences::default());
        let node = start(&old, &table, &fences).await;
        old.pass(20).await;
        table.0.lock().unwrap().push(SourceObject::new("a", 1, Mode::Cron("*/5 * * * * *".into())));
        node.poll_source("table").await.unwrap();
        node.enqueue(once("enqueued", 28)).await.unwrap();
        old.pass(22).await;
        node.shutdown().await;
        catch_up(&publisher, &subscriber, "stopped").await;
        sql(&subscriber.url(), "DROP SUBSCRIPTION moving").await;
        // A schema that is copied by `pg_dump` has the sequence at its start.
        new.database.sql("ALTER SEQUENCE scheduler_fence RESTART").await;

        let node = start(&new, &table, &fences).await;
        new.pass(25).await;
        table.0.lock().unwrap().clear();
        node.poll_source("table").await.unwrap();
        new.pass(40).await;

        assert_eq!((new.starts("table/a"), new.starts("enqueued")), (vec![25], vec![28]));
        let fences = fences.lock().unwrap();
        assert!(fences.len() == 40 && fences.is_sorted_by(|old, new| old < new), "{fences:?}");
    }));
}
