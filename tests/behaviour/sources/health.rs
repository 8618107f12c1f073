//! A source that keeps failing shows in health, and one failure doesn't.

use scheduler_runtime::HealthProblemKind::{MissingHandler, SourceFailing};

use super::*;
use crate::health::problems;

#[apply(everywhere)]
async fn a_listing_that_keeps_failing_is_a_problem_until_one_succeeds() {
    let table = Table::new();
    table.script(Call::List, [Act::Fail; 3]);
    let rig = following(table.source()).await;
    rig.until(2.0).await;
    assert_eq!(problems(&rig.health().await), []);

    rig.until(4.0).await;
    let reason = r#"polling the source "s" keeps failing: `list` failed: it is down"#;
    assert_eq!(problems(&rig.health().await), [(SourceFailing, reason.into())]);

    rig.until(8.0).await;
    assert_eq!(problems(&rig.health().await), []);
}

#[apply(everywhere)]
async fn marking_that_keeps_failing_is_a_problem_until_it_succeeds() {
    let table = Table::with([("a", plan(0.0))]);
    table.script(Call::Mark, [Act::Fail; 3]);
    let rig = following(table.source()).await;
    rig.until(4.0).await;
    let reason =
        r#"marking plans of the source "s" keeps failing: `mark_handled` failed: it is down"#;
    assert_eq!(problems(&rig.health().await), [(SourceFailing, reason.into())]);

    rig.until(8.0).await;
    assert_eq!(problems(&rig.health().await), []);
}

#[apply(on_stores)]
async fn a_source_that_keeps_failing_on_a_node_is_seen_from_outside_within_a_poll() {
    let (rig, table) = (Rig::new().await, Table::new());
    table.script(Call::List, [Act::Fail; 3]);
    let store = |store: scheduler_runtime::Store| store.node_name("blue").poll_interval(secs(1.0));
    let _blue = rig.another(store, |builder| builder.source(table.source())).await;

    rig.until(4.5).await;
    let reason =
        r#"on node "blue", polling the source "s" keeps failing: `list` failed: it is down"#;
    assert_eq!(problems(&rig.health_from_outside().await), [(SourceFailing, reason.into())]);

    rig.until(8.5).await;
    assert_eq!(problems(&rig.health_from_outside().await), []);
}

#[apply(on_stores)]
async fn a_job_whose_source_no_live_node_has_is_a_problem() {
    let (rig, table) = (Rig::new().await, Table::with([("a", plan(3600.0))]));
    let follower = rig.another(|store| store, |builder| builder.source(table.source())).await;
    rig.until(2.0).await;
    assert_eq!(problems(&rig.health().await), []);

    follower.shutdown().await;
    let reason = r#"no live node has the source "s", which job "s/a" needs"#;
    assert_eq!(problems(&rig.health().await), [(MissingHandler, reason.into())]);
}
