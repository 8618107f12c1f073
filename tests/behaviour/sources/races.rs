//! A reading that is old by the time that it is applied.

use scheduler_runtime::Notification;

use super::*;

/// A poll that began at 100 s, as the table was after `before`, and ends at 110 s. It is now 101 s.
async fn during_a_slow_poll(table: &Table, before: impl FnOnce()) -> Rig {
    let rig = following(table.source()).await;
    rig.until(99.0).await;
    before();
    table.script(Call::List, [Act::Take(10.0)]);
    rig.until(101.0).await;
    rig.drain();
    rig
}

/// A fetch of `a` that began at 95 s, as the table was after `before`, and ends at 105 s. It is now
/// 96 s, so a poll is about to overtake it.
async fn during_a_slow_fetch(table: &Table, before: impl FnOnce()) -> Rig {
    let rig = following(table.source()).await;
    rig.until(95.0).await;
    before();
    table.script(Call::Fetch, [Act::Take(10.0)]);
    table.notify("a");
    rig.until(96.0).await;
    rig.drain();
    rig
}

#[apply(everywhere)]
async fn a_slow_poll_does_not_remove_what_was_added_since() {
    let table = Table::new();
    let rig = during_a_slow_poll(&table, || {}).await;
    table.publish("a", period(7.0));
    rig.until(120.0).await;
    assert_eq!(rig.starts("s/a"), [101.0, 108.0, 115.0]);
    assert_eq!(rig.changes("s/a"), [JobChange::Added]);
    assert_eq!(table.calls(Call::Fetch), [101.0, 110.0]);
}

#[apply(everywhere)]
async fn a_slow_poll_does_not_undo_an_edit() {
    let table = Table::with([("a", yearly())]);
    let rig = during_a_slow_poll(&table, || table.save("a", period(1.0))).await;
    table.publish("a", period(7.0));
    rig.until(120.0).await;
    assert_eq!(rig.starts("s/a"), [101.0, 108.0, 115.0]);
    assert_eq!(versions(&rig).await, ["s/a v3"]);
}

#[apply(everywhere)]
async fn a_slow_poll_does_not_bring_back_what_was_deleted_since() {
    let ids = ["known", "edited", "unseen"].map(|kind| [kind.to_owned(), format!("{kind}, soft")]);
    let table = Table::new();
    ids[..2].iter().flatten().for_each(|id| table.save(id, period(500.0)));
    let edit = || ids[1..].iter().flatten().for_each(|id| table.save(id, period(1.0)));
    let rig = during_a_slow_poll(&table, edit).await;
    for [hard, soft] in &ids {
        table.retract(hard);
        table.soft_delete(soft);
        table.notify(soft.as_str());
    }
    rig.until(120.0).await;
    assert_eq!(versions(&rig).await, NO_JOBS);
    assert_eq!(rig.log.all().len(), 4);
}

#[apply(everywhere)]
async fn a_slow_poll_does_not_remove_what_was_made_again_since() {
    let table = Table::with([("hard", yearly()), ("soft", yearly()), ("back", yearly())]);
    let delete = || {
        ["hard", "back"].into_iter().for_each(|id| table.erase(id));
        table.soft_delete("soft");
    };
    let rig = during_a_slow_poll(&table, delete).await;
    ["hard", "soft"].into_iter().for_each(|id| table.publish(id, yearly()));
    table.force(SourceObject::new("back", 1, yearly()));
    table.notify("back");
    rig.until(120.0).await;
    assert_eq!(versions(&rig).await, ["s/back v1", "s/hard v2", "s/soft v3"]);
    assert_eq!(rig.drain().len(), 2);
}

#[apply(everywhere)]
async fn a_slow_poll_still_applies_what_no_notification_has_overtaken() {
    let table = Table::with([("erased", yearly()), ("edited", yearly())]);
    let edit = || {
        table.erase("erased");
        ["edited", "new"].into_iter().for_each(|id| table.save(id, yearly()));
    };
    let rig = during_a_slow_poll(&table, edit).await;
    table.publish("other", yearly());
    rig.until(111.0).await;
    assert_eq!(versions(&rig).await, ["s/edited v2", "s/new v1", "s/other v1"]);
}

#[apply(everywhere)]
async fn a_listing_from_a_cache_does_not_bring_back_what_was_deleted() {
    let table = Table::with([("a", period(500.0))]);
    table.cache(table.objects());
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.retract("a");
    rig.until(201.0).await;
    assert_eq!(rig.changes("s/a"), [JobChange::Added, JobChange::Removed]);
}

#[apply(everywhere)]
async fn a_slow_fetch_does_not_undo_a_polls_edit() {
    let table = Table::with([("a", yearly())]);
    let rig = during_a_slow_fetch(&table, || table.save("a", period(1.0))).await;
    table.save("a", period(7.0));
    rig.until(110.0).await;
    assert_eq!(rig.starts("s/a"), [100.0, 107.0]);
}

#[apply(everywhere)]
async fn a_slow_fetch_does_not_remove_what_a_poll_has_added() {
    let table = Table::new();
    let rig = during_a_slow_fetch(&table, || {}).await;
    table.save("a", yearly());
    rig.until(110.0).await;
    assert_eq!(rig.changes("s/a"), [JobChange::Added]);
}

#[apply(everywhere)]
async fn a_slow_fetch_does_not_bring_back_what_a_poll_has_removed() {
    let table = Table::with([("a", yearly())]);
    let rig = during_a_slow_fetch(&table, || table.save("a", period(1.0))).await;
    table.erase("a");
    rig.until(110.0).await;
    assert_eq!(rig.changes("s/a"), [JobChange::Removed]);
}

#[apply(everywhere)]
async fn a_slow_fetch_does_not_add_what_the_poll_after_a_gap_found_gone() {
    let table = Table::with([("again", yearly())]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.retract("again");
    rig.until(2.0).await;
    table.script(Call::Fetch, [Act::Take(10.0); 2]);
    ["new", "again"].into_iter().for_each(|id| table.publish(id, period(1.0)));
    rig.until(3.0).await;
    ["new", "again"].into_iter().for_each(|id| table.erase(id));
    table.notify(Notification::Gap);
    rig.until(20.0).await;
    assert_eq!((versions(&rig).await.len(), rig.log.all().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_slow_poll_does_not_bring_back_what_was_deleted_and_then_forgotten() {
    let table = Table::new();
    let rig = during_a_slow_poll(&table, || table.save("a", period(1.0))).await;
    table.retract("a");
    for (second, ids) in [(102.0, 0..6_000), (103.0, 6_000..10_100)] {
        rig.until(second).await;
        ids.for_each(|id| table.notify(id));
    }
    rig.until(120.0).await;
    assert_eq!(rig.starts("s/a"), NEVER);
    assert_eq!(table.calls(Call::Fetch).last(), Some(&110.0));
}
