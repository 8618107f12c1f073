//! Objects that go missing and come back, as after a listing that was empty by mistake.

use std::sync::Arc;

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Data, JobState, Trigger};

use super::*;
use crate::observing::{log_to, read};

/// Empties the table, and returns the rows as they were.
fn lose_all(table: &Table) -> Vec<SourceObject> {
    let objects = table.objects();
    objects.iter().for_each(|object| table.erase(object.id()));
    objects
}

#[apply(everywhere)]
async fn an_object_that_returns_keeps_its_pause_and_next_time() {
    let table = Table::with([
        ("daily", period(86_400.0)),
        ("paused", period(86_400.0)),
        ("limited", Mode::Trigger(rate(10.0).max_runs(2))),
        ("delayed", Mode::Trigger(Trigger::after(secs(500.0)))),
    ]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    rig.pause("s/paused").await.unwrap();
    let objects = lose_all(&table);
    rig.until(101.0).await;
    assert_eq!(versions(&rig).await, NO_JOBS);

    objects.into_iter().for_each(|object| table.force(object));
    rig.until(201.0).await;

    assert_eq!(rig.info("s/daily").await.next_time(), Some(wall(86_400.0)));
    assert_eq!(rig.info("s/delayed").await.next_time(), Some(wall(500.0)));
    assert_eq!(rig.info("s/paused").await.state(), JobState::Paused);
    assert_eq!((rig.starts("s/daily"), rig.starts("s/paused")), (vec![0.0], vec![0.0]));
    assert_eq!(rig.starts("s/limited"), [0.0, 10.0]);
}

#[apply(everywhere)]
async fn a_slot_that_passes_meanwhile_is_a_misfire_only_if_the_object_is_unchanged() {
    let table = Table::with([("lost", period(150.0)), ("restored", period(150.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    let objects = lose_all(&table);
    rig.until(101.0).await;
    table.force(objects[0].clone());
    table.save("restored", period(150.0));
    rig.until(301.0).await;

    assert_eq!(rig.starts("s/lost"), [0.0, 200.0, 300.0]);
    assert_eq!(rig.starts("s/restored"), [0.0, 300.0]);
}

#[apply(everywhere)]
async fn an_object_that_returns_unchanged_keeps_its_saved_data() {
    let count = |ctx: JobContext, Data(count): Data<u32>| async move { ctx.save_data(count + 1) };
    let table = Table::new();
    for id in ["lost", "edited"] {
        table.save_with(id, period(1000.0), |object| object.data(0));
    }
    let rig = following(table.source_for(count)).await;
    rig.until(1.0).await;
    let objects = lose_all(&table);
    rig.poll().await;

    objects.into_iter().for_each(|object| table.force(object));
    table.save_with("edited", period(1000.0), |object| object.data(7));
    rig.poll().await;

    assert_eq!(rig.info("s/lost").await.data(), Some(&json!(1)));
    assert_eq!(rig.info("s/edited").await.data(), Some(&json!(7)));
}

#[apply(everywhere)]
async fn one_poll_restores_all_that_an_empty_listing_removed_and_the_removal_is_warned_of() {
    // More than memory remembers of objects that go one by one.
    let count = in_memory_or_stored(12_000, 600);
    let file = Arc::new(tempfile::tempfile().unwrap());
    let _logging = log_to(Arc::clone(&file));
    let table = Table::new();
    (0..count).for_each(|id| table.save(&id.to_string(), yearly()));
    let rig = following(table.source()).await;
    rig.poll().await;
    rig.pause("s/1").await.unwrap();
    table.erase("0");
    rig.poll().await;
    let objects = lose_all(&table);
    rig.poll().await;

    objects.into_iter().for_each(|object| table.force(object));
    rig.poll().await;

    assert_eq!(rig.count_jobs(JobFilter::new()).await.unwrap(), count - 1);
    assert_eq!(rig.info("s/1").await.state(), JobState::Paused);
    assert_eq!(table.calls(Call::Fetch), NEVER);
    let warning = format!(
        r#"WARN a poll has removed most of the source's jobs source="s" removed={0} of={0}"#,
        count - 1
    );
    assert_eq!(read(file).trim(), warning);
}

#[apply(everywhere)]
async fn plans_that_leave_the_listing_once_they_have_run_draw_no_warning() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let _logging = log_to(Arc::clone(&file));
    let table = Table::with([("a", plan(1.0)), ("b", plan(2.0)), ("c", plan(3.0))]);
    let rig = following(table.source()).await;
    rig.until(101.0).await;
    assert_eq!((versions(&rig).await.len(), read(file)), (0, String::new()));
}
