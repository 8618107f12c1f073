use std::time::Duration;

use scheduler_runtime::chrono::{DateTime, Utc};

use super::*;

#[apply(everywhere)]
async fn an_invalid_object_is_reported_and_holds_up_no_other() {
    let object = |id: &str, mode| SourceObject::new(id, 1, mode);
    let invalid = [
        object("cron", by_cron("61 * * * *")),
        object("never", by_cron("0 0 30 2 *")),
        object("zone", yearly()).zone("Mars/Olympus"),
        object("no period", period(0.0)),
        object("long period", Mode::Period(Duration::MAX)),
        object("trigger", Mode::Trigger(rate(1.0).start(wall(9.0)).end(wall(1.0)))),
        object("said so", Mode::Invalid("no such mode".into())),
        object("name", yearly()).name("x".repeat(1025)),
        object("data", yearly()).data("x".repeat(1 << 20)),
        object("", yearly()),
        object("a\0", yearly()),
        object(&"x".repeat(254), yearly()),
    ];
    let table = Table::new();
    invalid.iter().cloned().for_each(|object| table.force(object));
    table.force(object("good", period(500.0)).name("a\0").data("a\0"));
    let rig = following(table.source()).await;
    rig.until(101.0).await;
    assert_eq!((versions(&rig).await, rig.starts("s/good")), (vec!["s/good v1".into()], vec![0.0]));
    let failures = rig.failures();
    for object in &invalid {
        let report = format!("s/{}: version 1 is refused: ", object.id());
        assert_eq!(failures.iter().filter(|own| own.starts_with(&report)).count(), 1, "{report}");
    }
    assert_eq!(failures.len(), invalid.len());
}

#[apply(everywhere)]
async fn the_furthest_times_and_versions_hold_up_no_other_object() {
    let table = Table::with([("good", plan(1.0))]);
    table.force(SourceObject::new("first", i64::MIN, Mode::Plan(DateTime::<Utc>::MIN_UTC)));
    table.force(SourceObject::new("last", i64::MAX, Mode::Plan(DateTime::<Utc>::MAX_UTC)));
    let rig = following(table.source()).await;
    rig.until(101.0).await;
    rig.poll().await;
    assert_eq!((rig.starts("s/good"), rig.starts("s/last")), (vec![1.0], vec![]));
    assert!(rig.starts("s/first").len() <= 1);
}

#[apply(everywhere)]
async fn an_invalid_object_keeps_its_last_good_schedule_and_is_reported_once_for_each_version() {
    let table = Table::with([("a", period(70.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.publish("a", Mode::Invalid("no such mode".into()));
    rig.until(201.0).await;
    table.notify("a");
    rig.until(202.0).await;
    assert_eq!(rig.failures(), ["s/a: version 2 is refused: no such mode"]);
    table.save("a", period(0.0));
    rig.until(401.0).await;
    assert_eq!((rig.failures().len(), versions(&rig).await), (1, vec!["s/a v1".into()]));
    table.publish("a", period(500.0));
    rig.until(430.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 70.0, 140.0, 210.0, 280.0, 350.0, 401.0]);
}

#[apply(everywhere)]
async fn a_slow_poll_has_no_version_reported_twice() {
    let invalid = || Mode::Invalid("no".into());
    let table = Table::with([("was invalid", invalid()), ("was valid", yearly())]);
    table.script(Call::List, [Act::Take(10.0)]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    ["new", "was invalid", "was valid"].into_iter().for_each(|id| table.publish(id, invalid()));
    rig.until(2.0).await;
    assert_eq!(rig.failures().len(), 3);
    rig.until(201.0).await;
    assert_eq!(rig.failures(), [""; 0]);
}

#[apply(everywhere)]
async fn an_invalid_object_can_be_deleted() {
    let table = Table::with([("hard", yearly()), ("soft", yearly())]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    ["hard", "soft"].into_iter().for_each(|id| table.save(id, by_cron("nonsense")));
    rig.poll().await;
    table.erase("hard");
    table.soft_delete("soft");
    rig.poll().await;
    assert_eq!((versions(&rig).await.len(), rig.failures().len()), (0, 2));
}
