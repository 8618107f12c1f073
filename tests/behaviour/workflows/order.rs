//! Which steps run and when, and how triggers start whole runs.

use scheduler_runtime::{JobContext, JobState, Outcome, Overlap, Scope, SkipReason, Step};

use super::support::*;

#[apply(everywhere)]
async fn ready_steps_run_side_by_side_and_a_join_runs_once_after_all() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(step("b", "", 1.0))).await;
    assert_eq!(rig.timeline(), "a@0 b@1 c@1 d@3");
    assert_eq!((run.outcome(), run.duration()), (&Outcome::Succeeded, secs(4.0)));
    assert_eq!(rig.states(id(&run)).await, "a:ok b:ok c:ok d:ok");
}

#[apply(everywhere)]
async fn a_step_waits_for_no_others_than_it_names_in_whatever_order_they_are_given() {
    let rig = Rig::new().await;
    let steps =
        [step("c", "b", 1.0), step("slow", "", 9.0), step("b", "a", 1.0), step("a", "", 1.0)];
    assert_eq!(rig.run(workflow(steps)).await.duration(), secs(9.0));
    assert_eq!(rig.timeline(), "a@0 slow@0 b@1 c@2");
}

#[apply(everywhere)]
async fn overlap_counts_whole_runs() {
    let job = workflow([step("a", "", 3.0), step("b", "a", 3.0)]);
    let rig = Rig::declaring(job.clone().trigger(cron("*/5 * * * * *"))).await;
    rig.until(19.0).await;
    assert_eq!(rig.timeline(), "a@5 b@8 a@15 b@18");
    assert_eq!(rig.skips(), [(10.0, SkipReason::Overlap)]);

    rig.replace(job.trigger(rate(4.0))).await.unwrap();
    rig.until(28.0).await;
    assert_eq!(rig.starts("a"), [5.0, 15.0, 21.0, 27.0]);
}

#[apply(everywhere)]
async fn runs_that_overlap_each_have_their_own_steps() {
    let job = workflow([step("a", "", 3.0), step("b", "a", 3.0)]).overlap(Overlap::Allow);
    let rig = Rig::declaring(job.trigger(rate(2.0).max_runs(3))).await;
    rig.until(11.0).await;
    assert_eq!(rig.timeline(), "a@0 a@2 b@3 a@4 b@5 b@7");
    assert_eq!(rig.slots("b"), [0.0, 2.0, 4.0]);
    let info = rig.info("w").await;
    assert_eq!((info.state(), info.stats().succeeded()), (JobState::Finished, 3));
}

#[apply(everywhere)]
async fn a_fixed_delay_counts_from_the_end_of_the_last_step() {
    let rig = Rig::declaring(diamond(step("b", "", 1.0)).trigger(delay(2.0))).await;
    rig.until(13.5).await;
    assert_eq!(rig.starts("a"), [0.0, 6.0, 12.0]);
}

#[apply(everywhere)]
async fn missed_slots_come_to_one_whole_run() {
    let job = workflow([step("a", "", 1.0), step("b", "a", 1.0)]);
    let rig = Rig::declaring(job.trigger(cron("0 * * * * *"))).await;
    rig.until(1.0).await;
    rig.clock.step(scheduler_runtime::chrono::TimeDelta::minutes(3));
    rig.until(10.0).await;
    assert_eq!((rig.slots("a"), rig.slots("b")), (vec![180.0], vec![180.0]));
    assert_eq!(rig.info("w").await.stats().misfired(), 2);
}

#[apply(everywhere)]
async fn a_workflow_can_have_the_nodes_scope() {
    let rig = Rig::new().await;
    let run = rig.run(diamond(flaky("b", "", 1.0, 1)).scope(Scope::Node)).await;
    assert_eq!(rig.states(id(&run)).await, "a:ok b:failed c:ok d:blocked");
    assert!(rig.retry(id(&run)).await.unwrap().await.outcome().is_success());
}

#[apply(everywhere)]
async fn a_thousand_steps_fan_out_and_join() {
    let rig = Rig::new().await;
    let names: Vec<_> = (0..998).map(|step| step.to_string()).collect();
    let part = |name| Step::new(name, |ctx: JobContext| async move { ctx.set_output(1) });
    let join = doing("join", "", |ctx, _| async move {
        ctx.set_output(ctx.inputs::<u32>().await?.values().sum::<u32>());
        Ok(())
    });
    let parts = names.iter().map(|name| part(name).after(["a"]));
    let run = rig.run(workflow(parts.chain([step("a", "", 1.0), join.after(&names)]))).await;
    assert_eq!(rig.timeline(), "a@0 join@1");
    assert_eq!(rig.view(id(&run)).await.step("join").unwrap().output(), Some(&998.into()));
}

#[apply(everywhere)]
async fn a_failure_skips_a_chain_of_a_thousand() {
    let rig = Rig::new().await;
    let rest = (1..1000).map(|own| step(&own.to_string(), &(own - 1).to_string(), 1.0));
    // The store's turn for each step is too long for a test of them all.
    let breaks_at = in_memory_or_stored(990, 10);
    let mut steps: Vec<_> = [step("0", "", 1.0)].into_iter().chain(rest).collect();
    steps[breaks_at] = flaky(&breaks_at.to_string(), &(breaks_at - 1).to_string(), 1.0, 1);
    let run = rig.run(workflow(steps)).await;
    assert_eq!(run.duration(), secs(breaks_at as f64 + 1.0));
    assert_eq!(rig.states(id(&run)).await.matches("blocked").count(), 999 - breaks_at);
}
