//! What a stored job leaves behind when it is removed, changes its code or loses its last node.

use std::convert::identity;

use scheduler_runtime::{
    CancelReason, ErrorKind, Job, JobContext, JobState, Outcome, Scheduler, Step, Store,
};

use crate::rig::*;

const REQUESTED: Outcome = Outcome::Cancelled(CancelReason::Requested);

/// Two nodes with leases of 30 s, of which only the second polls.
async fn two_nodes() -> (Rig, Rig) {
    let rig = Rig::new().await;
    rig.shutdown().await;
    let leased = |store: Store| store.lease(secs(30.0));
    let first = rig.another(leased, identity).await;
    (first, rig.another(|store| leased(store).poll_interval(secs(1.0)), identity).await)
}

async fn hang(ctx: JobContext) -> anyhow::Result<()> {
    Err(ctx.cancelled().await.into())
}

#[apply(on_stores)]
async fn a_workflow_can_be_cancelled_though_its_steps_last_node_died_running_it() {
    let (dead, live) = two_nodes().await;
    dead.put(Job::workflow("w", [Step::new("a", hang)])).await;
    let run = dead.run_now("w").await.unwrap().run_id();
    dead.until(1.0).await;
    dead.crash().await;
    live.cancel(run).await.unwrap();
    live.until(29.0).await;
    assert_eq!(live.outcomes(), []);
    live.until(33.0).await;
    assert_eq!(live.outcomes(), [REQUESTED]);
}

#[apply(on_stores)]
async fn so_can_an_orphans_run_once_its_lease_has_run_out() {
    let (dead, live) = two_nodes().await;
    dead.put(Job::new("a", hang)).await;
    let run = dead.run_now("a").await.unwrap().run_id();
    dead.until(1.0).await;
    dead.crash().await;
    live.until(40.0).await;
    live.cancel(run).await.unwrap();
    assert_eq!(live.outcomes(), [REQUESTED]);
}

#[apply(on_stores)]
async fn any_node_ends_the_run_of_a_removed_job_whose_node_has_died() {
    let (dead, live) = two_nodes().await;
    dead.put(Job::new("a", hang).trigger(once(0.0))).await;
    dead.until(1.0).await;
    live.remove("a").await.unwrap();
    dead.crash().await;
    live.until(33.0).await;
    assert_eq!(live.outcomes(), [Outcome::Cancelled(CancelReason::LeaseLost)]);
}

#[apply(on_stores)]
async fn a_removed_workflows_closures_do_not_run_its_successors_steps() {
    let (new, old) = two_nodes().await;
    old.put(Job::workflow("w", [Step::new("a", || async { Err("the old code") })])).await;
    new.remove("w").await.unwrap();
    let steps = [
        Step::new("first", || tokio::time::sleep(secs(2.0))),
        Step::new("a", || async {}).after(["first"]),
    ];
    new.put(Job::workflow("w", steps)).await;
    let run = new.run_now("w").await.unwrap().run_id();
    new.until(1.0).await;
    new.shutdown().await;
    old.until(10.0).await;
    let view = old.workflow_run(run).await.unwrap().unwrap();
    assert_eq!((view.steps()[0].attempts(), view.steps()[1].attempts()), (1, 0));
}

#[apply(on_stores)]
async fn a_job_whose_kind_of_handler_changes_is_orphaned_without_the_node_that_changed_it() {
    let (new, old) = two_nodes().await;
    old.put(Job::workflow("a", [Step::new("only", || async {})])).await;
    new.replace(new.quick("a")).await.unwrap();
    new.shutdown().await;
    assert_eq!(old.info("a").await.state(), JobState::Orphaned);
}

#[apply(on_stores)]
async fn a_node_takes_up_a_job_that_was_removed_and_added_again_elsewhere() {
    let (first, second) = two_nodes().await;
    let job = first.quick("a").trigger(once(5.0));
    second.put(job.clone()).await;
    first.remove("a").await.unwrap();
    first.put(job.clone()).await;
    assert_eq!(second.add(job).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    first.shutdown().await;
    second.until(6.0).await;
    assert_eq!(second.starts("a"), [5.0]);
}

#[apply(on_stores)]
async fn it_then_runs_the_closure_that_it_was_last_given() {
    let (first, second) = two_nodes().await;
    second.put(Job::new("a", || async { Err("the old code") }).trigger(once(5.0))).await;
    first.remove("a").await.unwrap();
    let job = Job::new("a", || async {}).trigger(once(5.0));
    first.put(job.clone()).await;
    assert_eq!(second.add(job).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    first.shutdown().await;
    second.until(6.0).await;
    assert_eq!(second.outcomes(), [Outcome::Succeeded]);
}

#[apply(on_stores)]
async fn a_workflow_whose_row_is_mended_learns_that_its_run_has_ended() {
    let (_, rig) = two_nodes().await;
    rig.put(Job::workflow("mended", [Step::new("a", || tokio::time::sleep(secs(2.0)))])).await;
    let key = job_key(rig.run_now("mended").await.unwrap().run_id());
    rig.until(1.0).await;
    let set = |to| format!("UPDATE scheduler_jobs SET progress = {to} WHERE job_key = {key}");
    assert_eq!(rig.tamper(set("'!' || progress")).await, 1);
    rig.until(5.0).await;
    assert_eq!(rig.info("mended").await.state(), JobState::Unreadable);
    rig.tamper(set("substr(progress, 2)")).await;
    rig.resume("mended").await.unwrap();
    rig.until(40.0).await;
    let info = rig.info("mended").await;
    assert_eq!((info.state(), info.stats().succeeded()), (JobState::OnRequest, 1));
}

#[apply(on_stores)]
async fn an_attached_scheduler_sets_no_row_aside() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a")).await;
    let key = job_key(rig.run_now("a").await.unwrap().await.info().run_id());
    rig.tamper(format!("UPDATE scheduler_jobs SET progress = '!' WHERE job_key = {key}")).await;
    let onlooker = Scheduler::attach(rig.store.clone().unwrap()).await.unwrap();
    assert_eq!(onlooker.pause("a").await.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(rig.health().await.unreadable_jobs(), 0);
    assert_eq!(rig.pause("a").await.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(rig.health().await.unreadable_jobs(), 1);
}

fn job_key(run: scheduler_runtime::RunId) -> i64 {
    (u128::from_str_radix(&run.to_string(), 16).unwrap() >> 64) as i64
}
