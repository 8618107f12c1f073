//! A source's jobs beside those of others, and under management calls.

use scheduler_runtime::{ErrorKind, JobState, Scope};

use super::*;

#[apply(everywhere)]
async fn sources_never_touch_each_others_jobs() {
    let (table, other) = (Table::with([("a", yearly())]), Table::with([("a", yearly())]));
    // Their jobs' ids sort on either side of those of `s`.
    let names = ["s.", "s0", "ss"];
    let rig = Rig::with(MIDNIGHT, |builder| {
        let others = names.map(|name| Source::new(name, other.clone(), note));
        let others = others.map(|source| source.each_job(|job| job.group("s")));
        others.into_iter().fold(builder.source(table.source()), SchedulerBuilder::source)
    })
    .await;
    rig.until(1.0).await;
    table.retract("a");
    rig.until(101.0).await;
    assert_eq!(versions(&rig).await, ["s./a v1", "s0/a v1", "ss/a v1"]);
}

#[apply(everywhere)]
async fn a_job_that_has_an_objects_id_is_left_alone_and_the_object_is_invalid() {
    let table = Table::new();
    let declared = lasting("s/declared", 0.0).group("s");
    let rig = Rig::with(MIDNIGHT, |builder| builder.job(declared).source(table.source())).await;
    rig.put(rig.quick("s/added").group("s")).await;
    rig.put(rig.quick("s/local").scope(Scope::Node)).await;
    let ids = ["added", "declared", "local"];
    rig.until(1.0).await;
    ids.into_iter().for_each(|id| table.publish(id, period(1.0)));
    rig.until(101.0).await;
    let failures = rig.failures();
    assert_eq!(failures.iter().filter(|why| why.contains("didn't make")).count(), 3);
    ids.into_iter().for_each(|id| table.retract(id));
    rig.until(201.0).await;
    assert_eq!(versions(&rig).await, ["s/added", "s/declared", "s/local"]);
    assert!(rig.log.all().is_empty());

    table.save("added", yearly());
    rig.remove("s/added").await.unwrap();
    rig.poll().await;
    assert_eq!(versions(&rig).await[0], "s/added v2");
}

#[apply(everywhere)]
async fn a_job_that_takes_the_id_of_one_that_has_gone_is_not_the_sources() {
    let table = Table::with([("erased", yearly()), ("removed", yearly())]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.erase("erased");
    rig.poll().await;
    rig.remove("s/removed").await.unwrap();
    for id in ["s/erased", "s/removed"] {
        rig.put(rig.quick(id)).await;
    }
    table.erase("removed");
    table.notify("erased");
    rig.until(201.0).await;
    assert_eq!(versions(&rig).await, ["s/erased", "s/removed"]);
}

#[apply(everywhere)]
async fn replacing_a_sources_job_or_changing_its_triggers_is_refused_in_any_scope() {
    let table = Table::with([("a", yearly())]);
    let local = Source::new("local", table.clone(), note).each_job(|job| job.scope(Scope::Node));
    let rig = Rig::with(MIDNIGHT, |builder| builder.source(table.source()).source(local)).await;
    rig.until(1.0).await;
    for id in ["s/a", "local/a"] {
        let errors = [
            rig.replace(rig.quick(id)).await.unwrap_err(),
            rig.replace(rig.quick(id).scope(Scope::Node)).await.unwrap_err(),
            rig.add_trigger(id, rate(1.0)).await.unwrap_err(),
            rig.remove_trigger(id, "0").await.unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().contains("follows the source"), "{error}");
        }
        assert_eq!(rig.add(rig.quick(id)).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
    assert_eq!(versions(&rig).await, ["local/a v1", "s/a v1"]);
}

#[apply(everywhere)]
async fn the_next_poll_brings_back_a_job_that_was_removed_by_hand() {
    let table = Table::with([("a", period(70.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    rig.remove("s/a").await.unwrap();
    rig.until(171.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 100.0, 170.0]);
}

#[apply(everywhere)]
async fn a_pause_outlasts_edits_and_polls() {
    let table = Table::with([("a", yearly())]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    rig.pause("s/a").await.unwrap();
    table.publish("a", by_cron("*/10 * * * * *"));
    rig.until(105.0).await;
    assert_eq!(rig.info("s/a").await.state(), JobState::Paused);
    rig.resume("s/a").await.unwrap();
    rig.until(121.0).await;
    assert_eq!(rig.starts("s/a"), [110.0, 120.0]);
}

#[apply(everywhere)]
async fn a_pause_of_the_group_holds_the_objects_that_come_later() {
    let table = Table::new();
    let rig = following(table.source()).await;
    rig.pause_group("s").await.unwrap();
    table.publish("a", plan(2.0));
    rig.until(50.0).await;
    assert_eq!(rig.resume_group("s").await.unwrap(), 1);
    rig.until(51.0).await;
    assert_eq!((rig.starts("s/a"), table.marked().len()), (vec![50.0], 1));
}
