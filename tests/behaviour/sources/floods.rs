use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::stream;
use tokio::task::yield_now;

use super::*;

#[apply(everywhere)]
async fn an_id_waits_once_however_often_it_comes() {
    let table = Table::new();
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.script(Call::Fetch, [Act::Take(5.0); 8]);
    (0..8).for_each(|id| table.notify(id));
    rig.until(2.0).await;
    table.save("100", period(500.0));
    (0..12_000).for_each(|count| table.notify(100 + count % 3));
    rig.until(20.0).await;
    assert_eq!(table.calls(Call::Fetch)[8..], [6.0; 3]);
    assert_eq!((rig.starts("s/100"), table.calls(Call::List)), (vec![6.0], vec![0.0]));
}

#[apply(everywhere)]
async fn a_poll_takes_the_place_of_more_than_ten_thousand_fetches() {
    let table = Table::with([("erased", yearly())]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.script(Call::Fetch, [Act::Take(5.0); 8]);
    (0..8).for_each(|id| table.notify(format!("slow {id}")));
    rig.until(2.0).await;
    table.publish("new", period(500.0));
    table.retract("erased");
    (0..9_998).for_each(|id| table.notify(id));
    rig.until(3.0).await;
    table.notify("one too many");
    rig.until(20.0).await;
    assert_eq!((table.calls(Call::Fetch).len(), table.calls(Call::List)), (8, vec![0.0, 3.0]));
    assert_eq!((rig.starts("s/new"), versions(&rig).await), (vec![3.0], vec!["s/new v1".into()]));
}

/// A paused clock would never advance, as the runtime is never idle.
#[tokio::test]
async fn a_stream_that_is_always_ready_starves_no_firing_poll_marking_or_other_stream() {
    let (table, flood) = (Table::new(), stream::repeat("unknown"));
    let other = stream::iter(["plan"]);
    table.save("plan", plan(0.0));
    table.save("often", period(0.001));
    table.cache(vec![SourceObject::new("often", 1, period(0.001))]);
    table.script(Call::List, [Act::Take(0.02)]);
    let source = Source::new("s", table.clone(), note).subscribe(flood).subscribe(other);
    let rig = following(source).await;
    let all_happen = async {
        while rig.starts("s/often").len() < 3 || table.marked().is_empty() {
            sleep(secs(0.001)).await;
        }
        rig.shutdown().await;
    };
    tokio::time::timeout(secs(60.0), all_happen).await.unwrap();
    assert_eq!(rig.starts("s/plan").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn other_tasks_have_turns_all_through_a_poll() {
    let table = Table::new();
    (0..5_000).for_each(|id| table.save(&id.to_string(), plan(1e6)));
    let (rig, turns) = (following(table.source()).await, Arc::new(AtomicUsize::new(0)));
    rig.poll().await;
    let counted = Arc::clone(&turns);
    tokio::spawn(async move {
        loop {
            counted.fetch_add(1, Relaxed);
            yield_now().await;
        }
    });
    rig.poll().await;
    // It goes through the objects three times.
    assert!(turns.load(Relaxed) > 3 * 5_000 / 300, "{turns:?}");
}
