//! Several schedulers on one store.

use scheduler_runtime::Scope;

use super::*;

#[apply(on_stores)]
async fn each_firing_runs_once_among_three_nodes() {
    let table = Table::with([("cron", by_cron("*/40 * * * * *")), ("plan", plan(5.0))]);
    let tables = [table.clone(), table.for_another_node(), table.for_another_node()];
    let rig = following(table.source()).await;
    for table in &tables[1..] {
        rig.join(table.source()).await;
    }
    rig.until(1.0).await;
    table.save("period", period(45.0));
    table.save("heard", plan(0.0));
    for id in ["period", "heard"] {
        tables.iter().for_each(|table| table.notify(id));
    }
    rig.until(110.0).await;
    assert_eq!(rig.starts("s/cron"), [40.0, 60.0, 100.0]);
    assert_eq!(rig.starts("s/period"), [1.0, 46.0, 91.0]);
    assert_eq!([rig.starts("s/plan"), rig.starts("s/heard")], [[5.0], [1.0]]);
    assert_eq!(table.marked().len(), 2);
}

#[apply(on_stores)]
async fn one_nodes_slow_poll_does_not_undo_what_another_has_heard() {
    let deaf = Table::with([("deleted", yearly()), ("edited", yearly())]);
    let hearing = deaf.for_another_node();
    let rig = following(Source::new("s", deaf.clone(), note).poll_interval(secs(100.0))).await;
    rig.join(hearing.source().poll_interval(secs(1000.0))).await;
    rig.until(99.0).await;
    ["deleted", "edited", "unseen"].into_iter().for_each(|id| deaf.save(id, period(1.0)));
    deaf.script(Call::List, [Act::Take(10.0)]);
    rig.until(101.0).await;
    rig.drain();
    ["added", "edited"].into_iter().for_each(|id| hearing.publish(id, yearly()));
    ["deleted", "unseen"].into_iter().for_each(|id| hearing.retract(id));
    rig.until(120.0).await;
    assert_eq!(versions(&rig).await, ["s/added v1", "s/edited v3"]);
    assert_eq!((rig.drain(), rig.log.all().len()), (vec![], 0));
}

#[apply(on_stores)]
async fn a_node_without_the_source_runs_none_of_its_jobs() {
    let (rig, table) = (Rig::new().await, Table::with([("a", period(10.0))]));
    let follower = rig.join(table.source()).await;
    rig.until(15.0).await;
    follower.shutdown().await;
    rig.pause("s/a").await.unwrap();
    rig.resume("s/a").await.unwrap();
    rig.until(50.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 10.0]);
    assert_eq!(rig.info("s/a").await.stats().runs(), 2);
    assert_eq!(rig.remove_group("s").await.unwrap(), 1);
    assert_eq!(versions(&rig).await, NO_JOBS);
}

#[apply(on_stores)]
async fn with_the_nodes_scope_every_node_runs_each_firing() {
    let table = Table::with([("a", period(10.0))]);
    let local = |table: &Table| table.source().each_job(|job| job.scope(Scope::Node));
    let rig = following(local(&table)).await;
    rig.join(local(&table.for_another_node())).await;
    rig.until(11.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 0.0, 10.0, 10.0]);
}

#[apply(on_stores)]
async fn another_nodes_poll_marks_a_plan_even_if_its_listing_fails() {
    let table = Table::with([("a", plan(1.0))]);
    table.script(Call::Mark, [Act::Hang]);
    let rig = following(table.source()).await;
    rig.until(10.0).await;
    let other = table.for_another_node();
    other.script(Call::List, [Act::Fail; 9]);
    rig.join(other.source()).await;
    rig.until(99.0).await;
    assert_eq!((table.calls(Call::Mark), other.calls(Call::Mark)), (vec![1.0], vec![10.0]));
    assert_eq!(rig.starts("s/a"), [1.0]);
}
