use futures::stream;
use scheduler_runtime::Notification;

use super::*;

#[apply(everywhere)]
async fn an_id_is_fetched_and_applied_at_once() {
    let table = Table::new();
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.save("7", period(3.0));
    table.notify(7);
    rig.until(5.0).await;
    table.publish("7", period(4.0));
    rig.until(10.0).await;
    table.retract("7");
    rig.until(20.0).await;
    assert_eq!(rig.starts("s/7"), [1.0, 4.0, 5.0, 9.0]);
    assert_eq!(rig.changes("s/7"), [JobChange::Added, JobChange::Updated, JobChange::Removed]);
    assert_eq!(table.calls(Call::List), [0.0]);
}

#[apply(everywhere)]
async fn ids_that_are_repeated_out_of_order_or_unknown_are_harmless() {
    let table = Table::with([("a", period(4.0)), ("b", yearly())]);
    let (rig, long) = (following(table.source()).await, "x".repeat(255));
    rig.until(0.5).await;
    table.save("a", period(4.0));
    table.erase("b");
    for (second, id) in (1..).zip(["b", "a", "unknown", "a", "b", &long, "unknown", "a"]) {
        rig.until(f64::from(second) + 0.5).await;
        table.notify(id);
    }
    rig.until(9.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 4.0, 8.0]);
    assert_eq!(versions(&rig).await, ["s/a v2"]);
    let is_news = |event: &Event| !matches!(event, Event::Started { .. } | Event::Finished(_));
    assert_eq!(rig.drain().into_iter().filter(is_news).count(), 4);
}

#[apply(everywhere)]
async fn what_cannot_be_an_id_is_reported_and_not_fetched() {
    let table = Table::new();
    let rig = following(table.source()).await;
    ["", "a\0", &"x".repeat(256)].into_iter().for_each(|id| table.notify(id));
    rig.until(1.0).await;
    let failures = rig.failures();
    assert_eq!(failures.iter().filter(|why| why.contains("notification is ignored")).count(), 3);
    assert_eq!(table.calls(Call::Fetch), NEVER);
}

#[apply(everywhere)]
async fn eight_fetches_go_at_once_and_a_listing_holds_up_none() {
    let table = Table::new();
    table.script(Call::List, [Act::Hang]);
    table.script(Call::Fetch, [Act::Take(2.0); 9]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    (0..9).for_each(|id| table.publish(&id.to_string(), yearly()));
    rig.until(6.0).await;
    assert_eq!(table.calls(Call::Fetch), [&[1.0; 8][..], &[3.0]].concat());
    assert_eq!(versions(&rig).await.len(), 9);
}

#[apply(everywhere)]
async fn an_id_that_comes_during_its_fetch_is_fetched_once_more() {
    let table = Table::new();
    let rig = following(table.source()).await;
    table.script(Call::Fetch, [Act::Take(5.0)]);
    for second in [1.0, 2.0, 3.0] {
        rig.until(second).await;
        table.publish("a", yearly());
    }
    rig.until(20.0).await;
    assert_eq!(table.calls(Call::Fetch), [1.0, 6.0]);
    assert_eq!(versions(&rig).await, ["s/a v3"]);
}

#[apply(everywhere)]
async fn a_poll_makes_up_for_a_fetch_that_fails_panics_or_hangs() {
    let table = Table::new();
    table.script(Call::Fetch, [Act::Fail, Act::Panic, Act::Hang]);
    let rig = following(table.source().timeout(secs(5.0))).await;
    for (second, id) in [(10.0, "a"), (20.0, "b"), (30.0, "c")] {
        rig.until(second).await;
        table.publish(id, period(500.0));
    }
    rig.until(40.0).await;
    assert_eq!(["s/a", "s/b", "s/c"].map(|id| rig.starts(id)), [[10.0], [20.0], [35.0]]);
    let failures = [
        "s/a: `fetch` failed: it is down",
        "s/b: `fetch` panicked: oh",
        "s/c: `fetch` gave no answer in 5s",
    ];
    assert_eq!(rig.failures(), failures);
}

#[apply(everywhere)]
async fn a_gap_brings_a_poll_once_the_last_has_rested_for_a_second_and_its_own_length() {
    let table = Table::new();
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.script(Call::List, [Act::Take(0.0), Act::Take(4.0)]);
    for second in [10.0, 10.2, 10.4, 12.0, 13.0] {
        rig.until(second).await;
        table.notify(Notification::Gap);
    }
    rig.until(50.0).await;
    assert_eq!(table.calls(Call::List), [0.0, 10.0, 11.0, 19.0]);
}

#[apply(everywhere)]
async fn a_stream_that_ends_or_panics_leaves_the_others_and_the_polls_going() {
    let table = Table::new();
    let panics = stream::poll_fn(|_| -> std::task::Poll<Option<String>> { panic!("oh") });
    let rig = following(table.source().subscribe(stream::empty::<u64>()).subscribe(panics)).await;
    rig.until(1.0).await;
    table.publish("heard", period(500.0));
    table.save("polled", period(500.0));
    rig.until(101.0).await;
    assert_eq!([rig.starts("s/heard"), rig.starts("s/polled")], [[1.0], [100.0]]);
    assert_eq!(rig.failures(), ["s/: a stream of ids panicked: oh"]);
}
