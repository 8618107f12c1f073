//! The namespace "sources" has the jobs of three objects: a live one, one that is gone, and a plan
//! that has run but couldn't be marked.

use std::sync::{Arc, Mutex};

use scheduler_runtime::{HandledPlan, JobSource, Mode, Outcome, Scheduler, Source, SourceObject};

use super::on_each_fixture;
use crate::support::*;

on_each_fixture!(since 1:
    a_live_object_keeps_its_job_and_its_times,
    an_object_that_is_gone_is_not_brought_back_by_an_older_version,
    a_plan_that_has_run_is_marked_and_does_not_run_again,
);

#[derive(Clone)]
struct Table {
    objects: Arc<Mutex<Vec<SourceObject>>>,
    /// What a fetch finds while the listing lags. A fetch is believed, whatever its version.
    deleted: Arc<Mutex<Option<SourceObject>>>,
    /// Absent if marking fails.
    marked: Option<Arc<Mutex<Vec<HandledPlan>>>>,
}

impl JobSource for Table {
    type Error = &'static str;

    async fn list(&self) -> Result<Vec<SourceObject>, Self::Error> {
        Ok(self.objects.lock().unwrap().clone())
    }

    async fn fetch(&self, id: &str) -> Result<Option<SourceObject>, Self::Error> {
        let deleted = self.deleted.lock().unwrap().clone();
        Ok(deleted.into_iter().chain(self.list().await?).find(|object| object.id() == id))
    }

    async fn mark_handled(&self, plan: &HandledPlan) -> Result<(), Self::Error> {
        self.marked.as_ref().ok_or("it is read-only")?.lock().unwrap().push(plan.clone());
        Ok(())
    }
}

impl Table {
    /// Its listing is from before the deletion.
    fn new() -> Self {
        let objects = vec![
            SourceObject::new("live", 3, Mode::Period(secs(30))).name("Live").data(json!({"a": 1})),
            SourceObject::new("plan", 4, Mode::Plan(at(5))),
            gone(5),
        ];
        let deleted = Arc::new(Mutex::new(Some(gone(6).deleted(true))));
        Self { objects: Arc::new(Mutex::new(objects)), deleted, marked: Some(Arc::default()) }
    }

    /// Returns after the first poll.
    async fn follow(&self, world: &World<'_>) -> Scheduler {
        let store = world.store.clone().namespace("sources").node_name("follower");
        let source = Source::new("table", self.clone(), note).each_job(|job| job.retries(1));
        let node = world.bare_node().store(store).source(source).start().await.unwrap();
        node.poll_source("table").await.unwrap();
        node
    }
}

/// A node that follows the source, once it has polled it.
pub async fn follow(world: &World<'_>) -> Scheduler {
    Table::new().follow(world).await
}

fn gone(version: i64) -> SourceObject {
    SourceObject::new("gone", version, Mode::Cron("30 * * * * *".into()))
}

#[cfg(feature = "servers")]
pub async fn write(world: &World<'_>) -> Scheduler {
    let table = Table { marked: None, deleted: Arc::default(), ..Table::new() };
    let node = table.follow(world).await;
    table.objects.lock().unwrap()[2] = gone(6).deleted(true);
    node.poll_source("table").await.unwrap();
    node
}

async fn a_live_object_keeps_its_job_and_its_times(world: &World<'_>) {
    // The job is rewritten if the hash of the source's settings is no longer the same.
    let row = "SELECT definition || progress FROM scheduler_jobs WHERE id = 'table/live'";
    let before = world.database.sql(row).await;
    let node = follow(world).await;
    assert_eq!(world.database.sql(row).await, before);

    let job = info(&node, "table/live").await;
    let origin = job.origin().unwrap();
    assert_eq!((origin.id(), origin.name(), origin.version()), ("live", "Live", 3));
    assert_eq!((job.data(), job.stats().succeeded()), (Some(&json!({"a": 1})), 1));
    world.pass(60).await;
    assert_eq!(world.starts("table/live"), [30, 60]);
}

async fn an_object_that_is_gone_is_not_brought_back_by_an_older_version(world: &World<'_>) {
    let table = Table::new();
    let node = table.follow(world).await;
    world.pass(22).await;
    assert!(!exists(&node, "table/gone").await);

    table.deleted.lock().unwrap().take();
    table.objects.lock().unwrap()[2] = gone(7);
    node.poll_source("table").await.unwrap();
    world.pass(30).await;
    assert_eq!(world.starts("table/gone"), [30]);
}

async fn a_plan_that_has_run_is_marked_and_does_not_run_again(world: &World<'_>) {
    let table = Table::new();
    let node = table.follow(world).await;
    world.pass(30).await;
    node.poll_source("table").await.unwrap();
    world.pass(40).await;

    let marked = table.marked.unwrap().lock().unwrap().clone();
    let [plan] = &marked[..] else { panic!("{marked:?}") };
    assert_eq!((plan.id(), plan.version(), plan.scheduled_at()), ("plan", 4, at(5)));
    assert_eq!(plan.outcome(), &Outcome::Succeeded);
    assert_eq!(world.starts("table/plan"), NEVER);
}
