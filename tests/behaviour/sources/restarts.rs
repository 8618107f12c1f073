//! A node that follows a source stops, and another starts on its store.

use scheduler_runtime::{Outcome, Recovery, Scope};

use super::*;

impl Rig {
    async fn down_between(&self, stop: f64, start: f64) {
        self.until(stop).await;
        self.shutdown().await;
        self.until(start).await;
    }
}

#[apply(on_stores)]
async fn a_restart_shifts_no_timing() {
    let table = Table::with([("a", period(30.0))]);
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    rig.join(table.source()).await;
    rig.until(61.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 30.0, 60.0]);
}

#[apply(on_stores)]
async fn a_plan_that_ran_but_was_not_marked_is_marked_after_a_restart_and_not_run() {
    let table = Table::with([("listed", plan(1.0)), ("erased", plan(1.0))]);
    table.script(Call::Mark, [Act::Fail; 4]);
    let rig = following(table.source()).await;
    rig.until(1.2).await;
    table.retract("erased");
    rig.down_between(1.5, 10.0).await;
    assert_eq!(table.marked(), []);
    rig.join(table.source()).await;
    rig.until(211.0).await;
    assert_eq!((rig.log.all().len(), &table.calls(Call::Mark)[4..]), (2, &[10.0; 2][..]));
    assert_eq!(table.outcomes(), vec![Outcome::Succeeded; 2]);
}

#[apply(on_stores)]
async fn a_plan_that_was_cut_off_runs_at_the_next_start_unless_its_recovery_is_abandon() {
    for (recovery, starts) in [(Recovery::Rerun, &[1.0, 10.0][..]), (Recovery::Abandon, &[1.0])] {
        let table = Table::with([("a", plan(1.0))]);
        table.on_mark(OnMark::Bump);
        let source = || table.source_for(work).each_job(|job| job.recovery(recovery));
        let rig = following(source()).await;
        rig.down_between(2.0, 10.0).await;
        rig.join(source()).await;
        rig.until(111.0).await;
        assert_eq!((&rig.starts("s/a")[..], table.marked().len()), (starts, 1));
    }
}

#[apply(on_stores)]
async fn what_was_deleted_or_moved_while_no_node_was_up_does_not_fire() {
    let table = Table::with(["erased", "flagged", "moved", "kept"].map(|id| (id, plan(5.0))));
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    table.erase("erased");
    table.soft_delete("flagged");
    table.save("moved", plan(20.0));
    table.script(Call::List, [Act::Take(3.0)]);
    rig.join(table.source()).await;
    rig.until(30.0).await;
    assert_eq!([rig.starts("s/kept"), rig.starts("s/moved")], [[13.0], [20.0]]);
    assert_eq!(rig.log.all().len(), 2);
}

#[apply(on_stores)]
async fn stored_jobs_run_once_the_first_poll_has_failed_and_other_jobs_do_not_wait_for_it() {
    let table = Table::with([("a", plan(5.0))]);
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    table.script(Call::List, [Act::Hang; 2]);
    let node = rig.peer().job(lasting("other", 0.0).trigger(once(1.0)));
    node.source(table.source().timeout(secs(3.0))).start().await.unwrap();
    rig.until(15.0).await;
    assert_eq!([rig.starts("other"), rig.starts("s/a")], [[11.0], [13.0]]);
}

#[apply(on_stores)]
async fn a_changed_each_job_reaches_the_stored_jobs_and_repeats_no_plan() {
    let table = Table::with([("period", period(30.0)), ("plan", plan(0.0))]);
    table.on_mark(OnMark::Nothing);
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    let node = rig.join(table.source().each_job(|job| job.group("g").data(1))).await;
    rig.until(31.0).await;
    assert_eq!(node.count_jobs(JobFilter::new().group("g")).await.unwrap(), 2);
    assert_eq!((rig.starts("s/period"), rig.starts("s/plan")), (vec![0.0, 30.0], vec![0.0]));
}

#[apply(on_stores)]
async fn a_changed_zone_of_the_scheduler_reaches_the_stored_jobs() {
    let table = Table::with([("a", by_cron("0 0 10 * * *"))]);
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    let node = rig.peer().zone("Asia/Tokyo".parse().unwrap()).source(table.source());
    let node = node.start().await.unwrap();
    rig.until(11.0).await;
    assert_eq!(node.job("s/a").await.unwrap().unwrap().next_time(), Some(wall(3600.0)));
}

#[apply(on_stores)]
async fn once_a_source_has_the_nodes_scope_the_jobs_that_it_stored_no_longer_run() {
    let table = Table::with(["kept", "erased"].map(|id| (id, by_cron("*/20 * * * * *"))));
    let rig = following(table.source()).await;
    rig.down_between(1.0, 10.0).await;
    table.erase("erased");
    rig.join(table.source().each_job(|job| job.scope(Scope::Node))).await;
    rig.until(41.0).await;
    assert_eq!((rig.starts("s/kept"), rig.starts("s/erased")), (vec![20.0, 40.0], vec![]));
}

#[apply(on_stores)]
async fn a_plan_that_is_deleted_and_restored_in_mid_run_and_then_cut_off_runs_again() {
    let table = Table::with([("a", plan(1.0))]);
    let rig = following(table.source_for(work)).await;
    rig.until(2.0).await;
    table.retract("a");
    rig.until(3.0).await;
    table.publish("a", plan(1.0));
    rig.down_between(4.0, 5.0).await;
    rig.join(table.source_for(work)).await;
    rig.until(20.0).await;
    assert_eq!((rig.starts("s/a"), table.outcomes()), (vec![1.0, 5.0], vec![Outcome::Succeeded]));
}
