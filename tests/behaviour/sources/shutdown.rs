use scheduler_runtime::{CancelReason, ErrorKind, Outcome, Recovery};

use super::*;

#[apply(everywhere)]
async fn a_plan_that_ends_during_shutdown_is_marked_before_the_scheduler_stops() {
    let table = Table::with([("a", plan(1.0))]);
    table.script(Call::Mark, [Act::Take(2.0)]);
    let rig = following(table.source_for(|| sleep(secs(10.0)))).await;
    rig.until(2.0).await;
    rig.shutdown().await;
    assert_eq!((rig.elapsed(), table.outcomes()), (13.0, vec![Outcome::Succeeded]));
}

#[apply(everywhere)]
async fn a_marking_that_has_failed_gets_one_more_try() {
    let table = Table::with([("a", plan(1.0)), ("b", plan(1.0))]);
    table.script(Call::Mark, [Act::Fail; 3]);
    let rig = following(table.source()).await;
    rig.until(1.5).await;
    rig.shutdown().await;
    assert_eq!(table.calls(Call::Mark), [1.0, 1.0, 1.5, 1.5]);
    assert_eq!((rig.elapsed(), table.marked().len()), (1.5, 1));
}

#[apply(everywhere)]
async fn a_marking_that_hangs_holds_shutdown_up_until_the_deadline() {
    let table = Table::with([("a", plan(1.0))]);
    table.script(Call::Mark, [Act::Hang]);
    let rig = following(table.source()).await;
    rig.until(2.0).await;
    rig.shutdown().await;
    assert_eq!((rig.elapsed(), table.is_in_use()), (32.0, false));
}

#[apply(everywhere)]
async fn a_plan_that_is_cut_off_is_marked_only_if_its_recovery_is_abandon() {
    let abandoned = vec![Outcome::Cancelled(CancelReason::Shutdown)];
    for (recovery, marked) in [(Recovery::Rerun, vec![]), (Recovery::Abandon, abandoned)] {
        let table = Table::with([("a", plan(1.0))]);
        let rig = following(table.source_for(work).each_job(|job| job.recovery(recovery))).await;
        rig.until(2.0).await;
        assert_eq!(rig.shutdown().await.cut_off().len(), 1);
        assert_eq!(table.outcomes(), marked);
    }
}

#[apply(everywhere)]
async fn shutdown_waits_for_no_read_and_drops_the_source_and_its_streams() {
    let table = Table::new();
    table.script(Call::List, [Act::Hang]);
    table.script(Call::Fetch, [Act::Hang]);
    let held = table.clone();
    let handler = move || {
        held.erase("a");
        async {}
    };
    let rig = following(table.source_for(handler)).await;
    table.notify("a");
    rig.until(1.0).await;
    assert!(table.is_in_use());
    let (polled, _) = tokio::join!(biased; rig.poll_source("s"), rig.shutdown());
    assert_eq!((rig.elapsed(), table.is_in_use()), (1.0, false));
    assert_eq!(polled.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(rig.poll_source("s").await.unwrap_err().kind(), ErrorKind::Stopped);
}
