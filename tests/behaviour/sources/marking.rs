use scheduler_runtime::{CancelReason, Misfire, Next, Outcome};

use super::*;

#[apply(everywhere)]
async fn a_marking_that_fails_panics_or_hangs_is_tried_again_and_the_plan_is_not() {
    let table = Table::with([("a", plan(50.0))]);
    table.script(Call::Mark, [Act::Fail, Act::Panic, Act::Hang].into_iter().chain([Act::Fail; 4]));
    let rig = following(table.source().timeout(secs(5.0))).await;
    rig.until(301.0).await;
    assert_eq!(table.calls(Call::Mark), [50.0, 51.0, 53.0, 62.0, 70.0, 86.0, 116.0, 146.0]);
    assert_eq!((rig.starts("s/a"), table.marked().len()), (vec![50.0], 1));
    let failures = rig.failures();
    assert_eq!((failures.len(), &*failures[0]), (7, "s/a: `mark_handled` failed: it is down"));
}

#[apply(everywhere)]
async fn the_waits_between_tries_begin_anew_once_every_marking_has_succeeded() {
    let table = Table::with([("a", plan(1.0)), ("b", plan(1.0)), ("later", plan(20.0))]);
    table.script(Call::Mark, [Act::Fail; 6]);
    let rig = following(table.source()).await;
    rig.until(19.0).await;
    table.script(Call::Mark, [Act::Fail]);
    rig.until(99.0).await;
    assert_eq!(table.calls(Call::Mark), [1.0, 1.0, 2.0, 2.0, 4.0, 4.0, 8.0, 8.0, 20.0, 21.0]);
}

#[apply(everywhere)]
async fn a_marking_that_hangs_holds_up_no_other_marking_fetch_or_poll() {
    let table = Table::with([("stuck", plan(90.0)), ("polled", yearly())]);
    table.script(Call::Mark, [Act::Hang]);
    let rig = following(table.source()).await;
    rig.until(91.0).await;
    table.publish("heard", plan(0.0));
    table.save("polled", plan(0.0));
    rig.until(149.0).await;
    assert_eq!(table.calls(Call::Mark), [90.0, 91.0, 100.0]);
    assert_eq!(rig.starts("s/stuck"), [90.0]);
}

#[apply(everywhere)]
async fn a_marking_that_is_owed_is_dropped_for_a_new_time_but_not_for_a_deletion() {
    let table = Table::with([("moved", plan(5.0)), ("deleted", plan(5.0))]);
    table.script(Call::Mark, [Act::Fail; 2]);
    let rig = following(table.source()).await;
    rig.until(5.5).await;
    table.publish("moved", plan(20.0));
    table.retract("deleted");
    rig.until(30.0).await;
    let marked = table.marked();
    let marked = Vec::from_iter(marked.iter().map(|plan| (plan.id(), plan.scheduled_at())));
    assert_eq!(marked, [("deleted", wall(5.0)), ("moved", wall(20.0))]);
}

#[apply(everywhere)]
async fn a_slow_marking_is_not_taken_for_that_of_the_next_run() {
    let table = Table::with([("a", plan(5.0))]);
    table.script(Call::Mark, [Act::Take(10.0)]);
    let rig = following(table.source()).await;
    rig.until(6.0).await;
    table.publish("a", plan(7.0));
    rig.until(30.0).await;
    let times = Vec::from_iter(table.marked().iter().map(|plan| plan.scheduled_at()));
    assert_eq!((rig.starts("s/a"), times), (vec![5.0, 7.0], vec![wall(5.0), wall(7.0)]));
}

#[apply(everywhere)]
async fn a_plan_that_fails_is_marked_once_with_the_outcome_of_its_last_attempt() {
    let table = Table::with(["fails", "hangs", "mends", "panics"].map(|id| (id, plan(1.0))));
    let source = table.source_for(|ctx: JobContext| async move {
        match (ctx.origin().unwrap().id(), ctx.attempt()) {
            ("hangs", _) => std::future::pending().await,
            ("panics", _) => panic!("oh"),
            ("mends", 2) => Ok(()),
            (_, attempt) => Err(format!("attempt {attempt}")),
        }
    });
    let rig = following(source.each_job(|job| job.retries(1).timeout(secs(1.0)))).await;
    rig.until(101.0).await;
    let describe =
        |plan: &scheduler_runtime::HandledPlan| format!("{} {}", plan.id(), plan.outcome());
    let mut marked = Vec::from_iter(table.marked().iter().map(describe));
    marked.sort();
    let ends =
        ["fails failed: attempt 2", "hangs timed out", "mends succeeded", "panics panicked: oh"];
    assert_eq!(marked, ends);
}

#[apply(everywhere)]
async fn a_plan_that_is_cancelled_going_or_waiting_is_marked_so() {
    let table = Table::with([("going", plan(5.0)), ("waiting", plan(5.0))]);
    table.on_mark(OnMark::Nothing);
    let rig = following(table.source_for(work)).await;
    rig.until(1.0).await;
    rig.run_now("s/waiting").await.unwrap();
    rig.until(6.0).await;
    rig.cancel(rig.info("s/going").await.running()[0].run_id()).await.unwrap();
    rig.cancel(rig.info("s/waiting").await.waiting()[0].run_id()).await.unwrap();
    rig.until(101.0).await;
    assert_eq!(table.outcomes(), vec![Outcome::Cancelled(CancelReason::Requested); 2]);
    assert_eq!([rig.starts("s/going"), rig.starts("s/waiting")], [[5.0], [1.0]]);
}

#[apply(everywhere)]
async fn a_plan_that_is_vetoed_is_marked_so() {
    let table = Table::with([("a", plan(5.0))]);
    table.on_mark(OnMark::Nothing);
    let veto = |_, _: Next| async { Outcome::vetoed("no") };
    let rig = following(table.source().each_job(|job| job.middleware(veto))).await;
    rig.until(101.0).await;
    assert_eq!((rig.starts("s/a"), table.outcomes()), (vec![], vec![Outcome::vetoed("no")]));
}

#[apply(everywhere)]
async fn a_plan_that_the_misfire_policy_drops_is_marked_as_failed() {
    let table = Table::with([("a", plan(50.0))]);
    table.on_mark(OnMark::Bump);
    let rig = following(table.source().each_job(|job| job.misfire(Misfire::Skip))).await;
    rig.until(1.0).await;
    rig.clock.step(scheduler_runtime::chrono::TimeDelta::hours(1));
    rig.until(201.0).await;
    let failed = Outcome::failed("its time had passed, and the misfire policy dropped it");
    assert_eq!((rig.starts("s/a"), table.outcomes()), (vec![], vec![failed]));
    assert_eq!(table.marked()[0].scheduled_at(), wall(50.0));
}
