//! A claim that waits for a connection holds no permit.

use std::time::Duration;

use scheduler_runtime::chrono::Utc;
use scheduler_runtime::sqlx::pool::PoolOptions;
use scheduler_runtime::{Job, Scope, Store, Trigger, sqlx};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::support::*;

on_both_stores!(in_real_time: jobs_of_the_node_run_while_the_application_has_every_connection);

/// Half as long as a claim waits for a connection.
const PATIENCE: Duration = secs(5);

async fn jobs_of_the_node_run_while_the_application_has_every_connection(database: &Database) {
    macro_rules! on_a_pool_of {
        ($driver:ty) => {{
            let options = PoolOptions::<$driver>::new().max_connections(2);
            let pool = options.connect(&database.url).await.unwrap();
            let store = Store::from_pool(pool.clone()).await.unwrap();
            let fill = async || [pool.acquire().await.unwrap(), pool.acquire().await.unwrap()];
            while_full(store, fill).await;
        }};
    }
    drop(database.open().await);
    match database.backend {
        Backend::Sqlite => on_a_pool_of!(sqlx::Sqlite),
        #[cfg(feature = "servers")]
        Backend::Postgres => on_a_pool_of!(sqlx::Postgres),
    }
}

async fn while_full<T>(store: Store, fill: impl AsyncFnOnce() -> T) {
    let (ticking, mut ticks) = watch::channel(Utc::now());
    let tick = move || std::future::ready(_ = ticking.send(Utc::now()));
    let often = Trigger::fixed_rate(Duration::from_millis(20));
    let node = Database::node_on(store).max_concurrent_runs(1);
    let node = node.job(Job::new("tick", tick).scope(Scope::Node).trigger(often));
    let node = node.start().await.unwrap();
    let due = Utc::now() + secs(1);
    node.add(Job::for_handler("stored", "idle").trigger(Trigger::at(due))).await.unwrap();

    let connections = fill().await;
    while *ticks.borrow_and_update() < due + secs(1) {
        timeout(PATIENCE, ticks.changed()).await.expect("the node's own job runs").unwrap();
    }
    drop(connections);
    until(async || info(&node, "stored").await.stats().succeeded() == 1).await;
}
