//! Runs a test on each store, in a database of its own.

mod database;
mod world;

use std::fmt::Debug;
use std::sync::mpsc;
use std::time::Duration;

pub use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{Error, ErrorKind, Event, Events, JobInfo, Scheduler};
use scheduler_store_tests::load_size;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

pub use self::database::{Backend, Database};
pub use self::world::*;

/// Only turns a hang into a failure.
fn patience() -> Duration {
    secs(load_size(120, 1800) as u64)
}

/// Makes a test for each store of each function, which `$runner` is given.
macro_rules! on_both_stores {
    ($runner:ident: $($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$runner(super::Backend::Sqlite, super::$test);
            }

            #[cfg(feature = "servers")]
            #[test]
            fn postgres() {
                super::$runner(super::Backend::Postgres, super::$test);
            }
        }
    )+};
}
pub(crate) use on_both_stores;

pub fn in_real_time(backend: Backend, test: impl AsyncFnOnce(&Database)) {
    let database = Database::new(backend);
    runtime(false).block_on(patiently(test(&database)));
}

pub fn in_virtual_time(backend: Backend, test: impl AsyncFnOnce(&World)) {
    let database = Database::new(backend);
    runtime(true).block_on(patiently(async { test(&World::on(&database).await).await }));
}

pub fn runtime(is_paused: bool) -> Runtime {
    Builder::new_current_thread().enable_all().start_paused(is_paused).build().unwrap()
}

/// The watchdog is a thread, since virtual time stands still while a store is busy.
pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    let ((_working, done), (alarm, rung)) = (mpsc::channel::<()>(), oneshot::channel::<()>());
    std::thread::spawn(move || (done.recv_timeout(patience()), alarm));
    tokio::select! {
        result = work => result,
        _ = rung => panic!("the test hangs"),
    }
}

/// Keeps virtual time from leaping to a timeout while `work` waits for a database.
pub async fn still<T>(work: impl Future<Output = T>) -> T {
    let (_working, done) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || done.recv());
    work.await
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn info(node: &Scheduler, id: &str) -> JobInfo {
    node.job(id).await.unwrap().unwrap_or_else(|| panic!("there is no job {id:?}"))
}

pub async fn exists(node: &Scheduler, id: &str) -> bool {
    node.job(id).await.unwrap().is_some()
}

/// Stops the node, which ends its stream of events.
pub async fn all_events(node: Scheduler, mut events: Events) -> Vec<Event> {
    node.shutdown().await;
    let mut all = Vec::new();
    while let Some(event) = events.recv().await {
        all.push(event);
    }
    all
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, kind: ErrorKind, words: &str) {
    let error = result.expect_err(words);
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    assert_eq!(error.kind(), kind, "{error}");
}
