//! Workflows that can't be added.

use std::time::Duration;

use scheduler_runtime::{ErrorKind, Scheduler, State, Step};

use super::support::*;

#[apply(everywhere)]
async fn an_unfit_workflow_is_refused_and_the_old_one_stays() {
    let rig = Rig::new().await;
    rig.put(workflow([step("old", "", 0.0)])).await;
    let half = "x".repeat(1 << 19);
    let endless = (0..).map(|own: u32| step(&own.to_string(), "", 0.0));
    let cases = [
        (workflow([]), "a workflow needs at least one step"),
        (workflow(endless), "a workflow has 1000 steps at most"),
        (workflow([step("a", "b", 0.0), step("b", "a", 0.0)]), r#"a cycle: "a" -> "b" -> "a""#),
        (workflow([step("a", "", 0.0), step("a", "", 0.0)]), r#"two steps are called "a""#),
        (workflow([step("a", "nobody", 0.0)]), r#"step "a" waits for "nobody", which is no step"#),
        (workflow([Step::for_handler("a", "missing")]), r#""missing""#),
        (workflow([step("a", "", 0.0).timeout(Duration::ZERO)]), r#"step "a": `timeout`"#),
        (workflow([Step::new("a", |_: State<u8>| async {})]), r#"step "a": it needs state"#),
        (workflow(["a", "b"].map(|own| step(own, "", 0.0).data(&half))), "limit of 1 MiB"),
    ];
    for (job, why) in cases {
        let error = rig.replace(job).await.unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(message.starts_with(r#"job "w": "#) && message.contains(why), "{message}");
    }
    assert_eq!(rig.info("w").await.steps()[0].name(), "old");
}

#[tokio::test]
async fn start_names_every_fault_of_a_declared_workflow() {
    let steps = [Step::new("a", || async {}).after(["a"]), Step::for_handler("b", "missing")];
    let starting = Scheduler::builder().no_discovery().job(workflow(steps)).start();
    let message = starting.await.unwrap_err().to_string();
    assert!(message.contains(r#""a" -> "a""#) && message.contains(r#""missing""#), "{message}");
}

#[apply(everywhere)]
async fn a_setting_that_does_not_go_with_a_steps_kind_is_refused() {
    use scheduler_runtime::{Scope, Step};

    let rig = Rig::new().await;
    let (handler, nap) = (|| step("s", "", 0.0), || Step::sleep("s", secs(1.0)));
    for (step, why) in [
        (handler().for_each("plann"), r#"waits for "plann", which is no step"#),
        (handler().for_each("plan").parallelism(0), "`parallelism` must be at least 1"),
        (handler().parallelism(2), "`parallelism` needs `for_each`"),
        (handler().for_each("plan").broadcast(), "only one `for_each` or `broadcast`"),
        (nap().for_each("plan"), "need a step with a handler"),
        (nap().timeout(secs(1.0)), "a sleep has no timeout"),
        (Step::sleep("s", std::time::Duration::MAX), "100 years"),
        (Step::signal("s").retries(1), "it only waits"),
        (Step::for_job("s", "other").priority(1), "its own limits and priority"),
        (Step::for_job("s", ""), "job id"),
    ] {
        let error = rig.add(workflow([listing(0.into()), step])).await.unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    let error = rig.add(workflow([handler()]).scope(Scope::Broadcast)).await.unwrap_err();
    assert!(error.to_string().contains("use `Step::broadcast`"), "{error}");
}
