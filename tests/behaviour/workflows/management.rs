//! Management calls while a run is going.

use std::time::Duration;

use scheduler_runtime::{Data, JobContext, JobFilter, JobState, Outcome, Step};

use super::support::*;

#[apply(everywhere)]
async fn a_run_ends_on_the_graph_and_data_that_it_began_with() {
    let rig = Rig::new().await;
    let echo = Step::new("b", |ctx: JobContext, Data(data): Data<u32>| async move {
        ctx.set_output(data);
    });
    let old = rig.begin(diamond(echo).data(1)).await;
    rig.until(0.5).await;
    let new = rig.run(workflow([step("new", "", 1.0)]).data(2)).await;
    let old = old.await;
    assert_eq!(rig.timeline(), "a@0 c@1 d@3 new@4");
    assert_eq!(rig.output(&old, "b").await, 1);
    assert_eq!(rig.states(id(&new)).await, "new:ok");
}

#[apply(everywhere)]
async fn a_run_and_its_attempts_outlive_the_jobs_being_a_workflow() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(flaky("b", "", 1.0, 1)).retries(1).backoff(Duration::ZERO)).await;
    rig.until(0.5).await;
    rig.run(rig.quick("w").retries(1).backoff(Duration::ZERO)).await;
    assert!(run.await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@3 d@4 w@5");
}

#[apply(everywhere)]
async fn a_run_outlives_its_job_but_is_not_retried() {
    let rig = Rig::new().await;
    let b = flaky("b", "", 1.0, 1).retries(1).backoff(Duration::ZERO);
    let steps = [step("a", "", 1.0), b.after(["a"]), flaky("c", "b", 1.0, 1)];
    let run = rig.begin(workflow(steps).group("g").retries(3)).await;
    rig.until(0.5).await;
    assert_eq!(rig.remove_group("g").await.unwrap(), 1);
    assert!(rig.job("w").await.unwrap().is_none());
    assert_eq!(run.await.outcome(), &Outcome::failed(r#"step "c" failed: no"#));
    assert_eq!(rig.timeline(), "a@0 b@1 b@2 c@3");
}

#[apply(everywhere)]
async fn the_run_of_a_removed_job_can_be_cancelled_and_holds_back_its_successor() {
    let rig = Rig::new().await;
    let old = rig.begin(workflow([hanging("a", "")])).await;
    rig.until(1.0).await;
    rig.remove("w").await.unwrap();
    let new = rig.begin(workflow([step("new", "", 1.0)])).await;
    rig.until(2.0).await;
    rig.cancel(old.run_id()).await.unwrap();
    assert_eq!((old.await.outcome(), new.await.outcome()), (&REQUESTED, &Outcome::Succeeded));
    assert_eq!(rig.timeline(), "a@0 new@2");
}

#[apply(everywhere)]
async fn no_pause_holds_up_the_steps_of_a_run_that_is_going() {
    let b = flaky("b", "", 0.5, 1).retries(1).backoff(Duration::ZERO);
    let rig = Rig::declaring(diamond(b).group("g").trigger(rate(10.0))).await;
    rig.until(0.5).await;
    rig.pause("w").await.unwrap();
    assert_eq!(rig.pause_group("g").await.unwrap(), 1);
    rig.pause_all().await.unwrap();
    rig.until(15.0).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@1.5 d@3");
    assert_eq!(rig.outcomes(), [Outcome::Succeeded]);
}

#[apply(everywhere)]
async fn a_pause_holds_the_runs_next_attempt() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(flaky("b", "", 1.0, 1)).retries(1).backoff(Duration::ZERO)).await;
    rig.until(0.5).await;
    rig.pause("w").await.unwrap();
    rig.until(10.0).await;
    rig.resume("w").await.unwrap();
    assert!(run.await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 b@10 d@11");
}

#[apply(everywhere)]
async fn steps_are_in_no_listing_or_count() {
    let rig = Rig::new().await;
    let run = rig.begin(diamond(step("b", "", 1.0)).group("g")).await;
    rig.until(1.5).await;
    let all = JobFilter::new;
    for filter in [all(), all().group("g"), all().state(JobState::Running), all().id_prefix("")] {
        let count = rig.count_jobs(filter.clone()).await.unwrap();
        let page = rig.jobs(filter).await.unwrap();
        assert_eq!((count, page.jobs().len(), page.jobs()[0].id()), (1, 1, "w"));
    }
    assert_eq!(rig.count_jobs(all().search("/00")).await.unwrap(), 0);
    assert_eq!(rig.resume_group("g").await.unwrap(), 1);
    assert_eq!(rig.info("w").await.running().len(), 1);

    let row = format!("\u{1f}{}/001", run.run_id());
    assert!(rig.job(&row).await.unwrap().is_none());
    assert!(rig.remove(&row).await.is_err() && rig.pause(&row).await.is_err());
    assert!(rig.run_now(&row).await.is_err());
    assert!(run.await.outcome().is_success());
    assert_eq!(rig.info("w").await.stats().runs(), 1);
}
