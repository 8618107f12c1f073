//! When a plan runs, and when it doesn't run again.

use scheduler_runtime::{JobState, Misfire, Outcome, Trigger};

use super::*;

#[apply(everywhere)]
async fn a_plan_runs_once_is_marked_and_loses_its_job_at_the_next_poll() {
    let table = Table::with([("a", plan(5.0))]);
    let rig = following(table.source_for(work)).await;
    rig.until(99.0).await;
    assert_eq!(rig.info("s/a").await.state(), JobState::Finished);
    rig.until(201.0).await;
    assert_eq!((rig.starts("s/a"), table.calls(Call::Mark)), (vec![5.0], vec![15.0]));
    let marked = &table.marked()[0];
    assert_eq!((marked.id(), marked.version(), marked.scheduled_at()), ("a", 1, wall(5.0)));
    assert_eq!(marked.outcome(), &Outcome::Succeeded);
    assert_eq!(versions(&rig).await, NO_JOBS);
}

#[apply(everywhere)]
async fn a_plan_whose_time_has_passed_runs_at_once_whatever_the_misfire_policy() {
    let table = Table::with([("a", Mode::Plan(wall(0.0) - secs(1e6)))]);
    let rig = following(table.source().each_job(|job| job.misfire(Misfire::Skip))).await;
    rig.until(1.0).await;
    assert_eq!((rig.starts("s/a"), table.outcomes()), (vec![0.0], vec![Outcome::Succeeded]));
    assert_eq!(table.marked()[0].scheduled_at(), wall(0.0) - secs(1e6));
}

#[apply(everywhere)]
async fn a_plan_that_stays_listed_does_not_run_again_for_the_same_time_at_any_version() {
    let modes = [plan(5.0), Mode::Trigger(Trigger::at(wall(5.0))), Mode::Trigger(once(5.0))];
    let rows = || ["plan", "at", "after"].into_iter().zip(modes.clone());
    let table = Table::new();
    table.on_mark(OnMark::Nothing);
    rows().for_each(|(id, mode)| table.save(id, mode));
    let rig = following(table.source()).await;
    rig.until(101.0).await;
    for (id, mode) in rows() {
        table.save_with(id, mode, |object| object.data("other work"));
        table.notify(id);
    }
    rig.until(201.0).await;
    assert_eq!(versions(&rig).await, ["s/after v2", "s/at v2", "s/plan v2"]);
    assert_eq!((rig.log.all().len(), table.calls(Call::Mark)), (3, vec![5.0; 3]));
}

#[apply(everywhere)]
async fn a_plan_does_not_run_again_when_marking_raises_its_version() {
    let table = Table::with([("a", plan(5.0))]);
    table.on_mark(OnMark::Bump);
    let rig = following(table.source()).await;
    rig.until(201.0).await;
    assert_eq!((rig.starts("s/a"), table.marked().len()), (vec![5.0], 1));
    assert_eq!(versions(&rig).await, ["s/a v2"]);
}

#[apply(everywhere)]
async fn a_plan_does_not_run_again_when_a_poll_races_with_its_marking() {
    let table = Table::with([("a", plan(101.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.script(Call::List, [Act::Take(10.0)]);
    rig.until(102.0).await;
    table.notify("a");
    rig.until(201.0).await;
    assert_eq!((rig.starts("s/a"), table.marked().len()), (vec![101.0], 1));
    assert_eq!(rig.changes("s/a"), [JobChange::Added, JobChange::Removed]);
}

#[apply(everywhere)]
async fn a_handled_plan_that_only_fetch_still_gives_does_not_run_again() {
    let table = Table::with([("at", plan(5.0)), ("after", Mode::Trigger(once(5.0)))]);
    table.on_mark(OnMark::Nothing);
    let rig = following(table.source()).await;
    rig.until(6.0).await;
    table.cache(Vec::new());
    rig.until(101.0).await;
    assert_eq!(versions(&rig).await, NO_JOBS);
    ["at", "after"].into_iter().for_each(|id| table.notify(id));
    rig.until(201.0).await;
    assert_eq!([rig.starts("s/at"), rig.starts("s/after")], [[5.0]; 2]);
    assert_eq!(table.marked().len(), 2);
}

#[apply(everywhere)]
async fn a_plan_whose_job_is_removed_by_hand_runs_once_all_the_same() {
    let table = Table::with([("ran", plan(1.0)), ("going", plan(15.0)), ("to come", plan(50.0))]);
    table.on_mark(OnMark::Nothing);
    let rig = following(table.source_for(work)).await;
    rig.until(20.0).await;
    assert_eq!(rig.remove_group("s").await.unwrap(), 3);
    rig.until(201.0).await;
    let starts = ["s/ran", "s/going", "s/to come"].map(|id| rig.starts(id));
    assert_eq!(starts, [[1.0], [15.0], [100.0]]);
    assert_eq!(table.calls(Call::Mark), [11.0, 25.0, 110.0]);
}

#[apply(everywhere)]
async fn more_finished_plans_than_are_kept_of_other_jobs_do_not_run_again() {
    let (table, count) = (Table::new(), in_memory_or_stored(1100, 20));
    table.on_mark(OnMark::Nothing);
    (0..count).for_each(|id| table.save(&id.to_string(), plan(1.0)));
    let rig = following(table.source()).await;
    rig.until(2.0).await;
    assert_eq!(rig.count_jobs(JobFilter::new().limit(1)).await.unwrap(), count);
    rig.until(101.0).await;
    assert_eq!((rig.log.all().len(), table.marked().len()), (count, count));
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_is_gone_is_remembered_however_often_a_few_other_ids_are_found_gone() {
    let table = Table::with([("a", plan(1.0))]);
    let rig = following(table.source()).await;
    rig.until(101.0).await;
    for _ in 0..1_260 {
        (0..8).for_each(|id| table.notify(id));
        sleep(secs(0.001)).await;
    }
    table.publish("a", plan(1.0));
    rig.until(150.0).await;
    assert_eq!((rig.starts("s/a"), versions(&rig).await), (vec![1.0], vec!["s/a v2".into()]));
}

#[apply(everywhere)]
async fn a_plan_runs_again_for_a_higher_version_with_another_time() {
    let table = Table::with([("a", plan(5.0))]);
    let rig = following(table.source()).await;
    rig.until(6.0).await;
    table.force(SourceObject::new("a", 1, plan(7.0)));
    table.notify("a");
    rig.until(8.0).await;
    table.publish("a", plan(9.0));
    rig.until(101.0).await;
    table.save("a", plan(2.0));
    rig.until(201.0).await;
    assert_eq!(rig.starts("s/a"), [5.0, 9.0, 200.0]);
    let marked = table.marked().into_iter().map(|plan| (plan.version(), plan.scheduled_at()));
    assert_eq!(Vec::from_iter(marked), [(1, wall(5.0)), (2, wall(9.0)), (3, wall(2.0))]);
}

#[apply(everywhere)]
async fn a_plan_that_is_moved_or_deleted_before_its_time_does_not_run_then() {
    let table = Table::with([("moved", plan(5.0)), ("deleted", plan(5.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.publish("moved", plan(9.0));
    table.retract("deleted");
    rig.until(20.0).await;
    assert_eq!((rig.starts("s/moved"), rig.log.all().len()), (vec![9.0], 1));
    assert_eq!(table.calls(Call::Mark), [9.0]);
}

#[apply(everywhere)]
async fn a_plan_that_is_planned_anew_during_its_run_runs_after_it_and_is_marked_for_that() {
    let table = Table::with([("a", plan(5.0))]);
    let rig = following(table.source_for(work)).await;
    rig.until(6.0).await;
    table.publish("a", plan(8.0));
    rig.until(101.0).await;
    assert_eq!((rig.starts("s/a"), table.calls(Call::Mark)), (vec![5.0, 15.0], vec![25.0]));
    assert_eq!(table.marked()[0].scheduled_at(), wall(8.0));
}

#[apply(everywhere)]
async fn a_plan_that_is_edited_or_deleted_and_restored_during_its_run_has_only_that_run() {
    let table = Table::with([("edited", plan(5.0)), ("restored", plan(5.0))]);
    let rig = following(table.source_for(work)).await;
    rig.until(6.0).await;
    table.retract("restored");
    rig.until(7.0).await;
    ["edited", "restored"].into_iter().for_each(|id| table.publish(id, plan(5.0)));
    rig.until(101.0).await;
    assert_eq!([rig.starts("s/edited"), rig.starts("s/restored")], [[5.0]; 2]);
    assert_eq!(Vec::from_iter(table.marked().iter().map(|plan| plan.version())), [2, 2]);
}

#[apply(everywhere)]
async fn a_manual_run_is_not_the_plans_and_a_pause_only_delays_that() {
    let table = Table::with([("a", plan(5.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    rig.run_now("s/a").await.unwrap().await;
    rig.pause("s/a").await.unwrap();
    rig.until(150.0).await;
    rig.resume("s/a").await.unwrap();
    rig.until(151.0).await;
    assert_eq!((rig.starts("s/a"), table.calls(Call::Mark)), (vec![1.0, 150.0], vec![150.0]));
}
