//! Tables that a later release has changed.

use scheduler_runtime::{ErrorKind, Store};

use crate::support::*;

on_both_stores!(in_virtual_time:
    a_newer_format_is_refused_at_open_and_by_a_running_node,
    a_node_that_is_too_old_writes_nothing,
    a_newer_format_that_is_compatible_works,
);

async fn a_newer_format_is_refused_at_open_and_by_a_running_node(world: &World<'_>) {
    let words = "knows format 7, and this one knows format 2; upgrade it";
    let node = world.start().await;
    node.add(every("job", 2)).await.unwrap();
    world.pass(2).await;
    world.database.sql("UPDATE scheduler_format SET version = 9, oldest_reader = 7").await;
    world.pass(6).await;

    assert_eq!(world.starts("job"), [2]);
    assert_refused(still(Store::open(&world.database.url)).await, ErrorKind::Store, words);
    assert_refused(node.add(once("new", 9)).await, ErrorKind::Store, words);
    assert_refused(node.remove("job").await, ErrorKind::Store, words);
    assert!(node.health().await.store_error().unwrap().to_string().contains(words));
}

async fn a_node_that_is_too_old_writes_nothing(world: &World<'_>) {
    let node = world.node().store(world.store.clone().retention(secs(2))).start().await.unwrap();
    node.add(once("finished", 0)).await.unwrap();
    world.pass(0).await;
    world.database.sql("UPDATE scheduler_format SET version = 3, oldest_reader = 3").await;

    assert_refused(node.pause_all().await, ErrorKind::Store, "upgrade it");
    assert!(world.database.sql("SELECT namespace FROM scheduler_pauses").await.is_empty());
    assert_refused(world.node().start().await, ErrorKind::Store, "upgrade it");
    assert_eq!(world.database.sql("SELECT name FROM scheduler_nodes").await.len(), 1);
    world.pass(5).await;
    assert_eq!(world.database.sql("SELECT id FROM scheduler_jobs").await, ["finished"]);
}

async fn a_newer_format_that_is_compatible_works(world: &World<'_>) {
    let node = world.start().await;
    node.add(every("job", 2)).await.unwrap();
    world.pass(0).await;
    let upgrade = r#"
        UPDATE scheduler_format SET version = 3;
        ALTER TABLE scheduler_jobs ADD COLUMN priority integer;
        UPDATE scheduler_jobs SET definition = '{"new":1,' || substr(definition, 2),
                                  progress = '{"new":1,' || substr(progress, 2)"#;
    world.database.sql(upgrade).await;

    drop(world.database.open().await);
    node.add(once("new", 3)).await.unwrap();
    world.pass(4).await;

    assert_eq!((world.starts("job"), world.starts("new")), (vec![2, 4], vec![3]));
    let version = world.database.sql("SELECT CAST(version AS text) FROM scheduler_format").await;
    assert_eq!(version, ["3"]);
}
