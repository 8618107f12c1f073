//! Which node of a store runs which step, and with what code.

use std::convert::identity;

use scheduler_runtime::{JobContext, Next, Outcome, State, Step, Store};

use super::support::*;

async fn note(ctx: JobContext, State(log): State<Log>) {
    log.note(&ctx);
    tokio::time::sleep(secs(1.0)).await;
}

/// No notification is sent in virtual time.
fn polling(store: Store) -> Store {
    store.poll_interval(secs(4.0)).node_name("second")
}

#[apply(on_stores)]
async fn each_step_runs_on_a_node_that_has_its_handler() {
    let first = Rig::with(MIDNIGHT, |builder| builder.handler("here", note)).await;
    let second = first.another(polling, |builder| builder.handler("there", note)).await;
    first.until(1.0).await;
    let steps = [Step::for_handler("a", "here"), Step::for_handler("b", "there").after(["a"])];
    let run = first.begin(workflow(steps)).await.run_id();
    first.until(3.0).await;
    assert_eq!(second.states(run).await, "a:ok b:waiting");
    first.until(6.0).await;
    let view = first.view(run).await;
    assert_eq!(
        Vec::from_iter(view.steps().iter().map(|own| own.node() == Some("second"))),
        [false, true]
    );
    assert_eq!((first.timeline().as_str(), view.outcome()), ("a@1 b@4", Some(&Outcome::Succeeded)));
}

#[apply(on_stores)]
async fn a_caller_hears_of_an_end_elsewhere_though_the_run_is_retried_first() {
    let first = Rig::new().await;
    let fail = || async { Err("no") };
    let _second = first.another(polling, |builder| builder.handler("fail", fail)).await;
    first.until(1.0).await;
    let handle = first.begin(workflow([Step::for_handler("a", "fail")])).await;
    first.until(5.0).await;
    first.retry(handle.run_id()).await.unwrap();
    assert_eq!(handle.await.outcome(), &Outcome::failed(r#"step "a" failed: no"#));
}

#[apply(on_stores)]
async fn a_run_whose_step_no_node_has_waits_until_it_is_cancelled() {
    let rig = Rig::declaring(workflow([step("a", "", 1.0), step("gone", "a", 1.0)])).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(0.5).await;
    rig.shutdown().await;
    let rig = rig.another(identity, |builder| builder.job(workflow([step("a", "", 1.0)]))).await;
    rig.until(100.0).await;
    assert_eq!(rig.states(run).await, "a:ok gone:waiting");
    rig.cancel(run).await.unwrap();
    rig.until(101.0).await;
    assert_eq!(rig.outcomes(), [REQUESTED]);
}

#[apply(on_stores)]
async fn a_step_of_an_old_graph_runs_though_a_deploy_changed_its_kind_of_handler() {
    let pass = |_: JobContext, next: Next| next.run();
    let old = [step("a", "", 1.0), step("b", "a", 1.0), Step::for_handler("c", "old").after(["b"])];
    let new = [Step::for_handler("b", "new"), step("c", "", 1.0)];
    let (old, new) = (workflow(old).middleware(pass), workflow(new).middleware(pass));
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("old", note).job(old)).await;
    let run = rig.run_now("w").await.unwrap().run_id();
    rig.until(0.5).await;
    rig.shutdown().await;
    let rig = rig.another(identity, |builder| builder.handler("new", note).job(new)).await;
    rig.until(5.0).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@2");
    assert_eq!(rig.view(run).await.outcome(), Some(&Outcome::Succeeded));
}
