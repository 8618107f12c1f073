//! Declaring limits, changing them, and mistakes with them.

use scheduler_runtime::{Error, ErrorKind, Job, Scheduler, Step};

use super::*;

#[track_caller]
fn refused<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.err().expect(words);
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
}

#[apply(everywhere)]
async fn a_change_takes_effect_at_once_and_leaves_the_runs_that_are_going() {
    let rig = limited([at_once("pool", 0)]).await;
    rig.enqueue_all(["a", "b", "c", "d", "e"].map(|id| task(id, 10.0).limit_by("pool", "k")))
        .await
        .unwrap();
    rig.until(5.0).await;
    rig.set_limit(at_once("pool", 3)).await.unwrap();
    rig.until(6.0).await;
    rig.set_limit(at_once("pool", 1)).await.unwrap();
    assert_eq!(rig.counts().await, "pool 3+2");
    assert_eq!(rig.limits().await.unwrap()[0].limit(), &at_once("pool", 1));
    rig.until(40.0).await;
    assert_eq!(rig.timeline(), "a@5 b@5 c@5 d@15 e@25");
}

#[apply(everywhere)]
async fn a_new_rate_counts_the_starts_that_came_before_it() {
    let rig = limited([Limit::new("api").rate(1, secs(3600.0))]).await;
    rig.enqueue_all(["a", "b", "c", "d"].map(|id| task(id, 0.0).limit_by("api", "k")))
        .await
        .unwrap();
    rig.until(5.0).await;
    rig.set_limit(Limit::new("api").rate(2, secs(60.0))).await.unwrap();
    rig.until(62.0).await;
    rig.set_limit(Limit::new("api")).await.unwrap();
    rig.until(70.0).await;
    assert_eq!(rig.timeline(), "a@0 b@5 c@60 d@62");
}

#[apply(everywhere)]
async fn a_job_that_is_replaced_waits_under_its_new_limits() {
    let rig = limited([at_once("closed", 0), at_once("open", 1)]).await;
    let job = |id| task(id, 0.0).trigger(once(0.0));
    rig.add_all(["freed", "moved"].map(|id| job(id).limit("closed"))).await.unwrap();
    rig.until(5.0).await;
    rig.replace(job("freed")).await.unwrap();
    rig.replace(job("moved").limit_by("open", "k")).await.unwrap();
    rig.until(10.0).await;
    assert_eq!(
        (rig.timeline(), rig.counts().await),
        ("freed@5 moved@5".into(), "closed 0+0, open 0+0".into())
    );
    assert!(rig.info("moved").await.policies().limits().eq([("open", Some("k"))]));
}

#[apply(everywhere)]
async fn a_limit_that_is_undeclared_or_unfit_is_refused_by_name() {
    let rig = limited([at_once("tenant", 1)]).await;
    let (job, near) =
        (|| task("job", 0.0), r#"there is no limit "tennant"; did you mean "tenant"?"#);
    refused(rig.enqueue(job().limit("tennant")).await, ErrorKind::Invalid, near);
    refused(rig.add(job().limit_by("tennant", 1)).await, ErrorKind::Invalid, near);
    let flow = Job::workflow("flow", [Step::for_handler("step", "work").limit("tennant")]);
    refused(rig.add(flow).await, ErrorKind::Invalid, near);
    refused(rig.set_limit(at_once("tennant", 2)).await, ErrorKind::NotFound, near);
    refused(
        rig.enqueue(job().limit_by("tenant", " ")).await,
        ErrorKind::Invalid,
        r#"limit "tenant": the key"#,
    );
    refused(
        rig.enqueue(job().limit_by("tenant", "k".repeat(256))).await,
        ErrorKind::Invalid,
        "256 bytes",
    );
    let many = (0..100).fold(job(), |job, key| job.limit_by("tenant", key));
    refused(rig.enqueue(many).await, ErrorKind::Invalid, "8 limits at most");
    refused(
        rig.set_limit(Limit::new("tenant").rate(1, secs(0.0))).await,
        ErrorKind::Invalid,
        "`period`",
    );
    assert_eq!(rig.counts().await, "tenant 0+0");
}

#[apply(everywhere)]
async fn the_longest_keys_in_any_script_are_only_text() {
    let rig = limited([at_once("tenant", 1)]).await;
    let key = |n| format!("{n}'\"\\$1;--{}", "界".repeat(80));
    let job = |id| (0..8).fold(task(id, 1.0), |job, n| job.limit_by("tenant", key(n)));
    let last = rig.enqueue_all([job("a"), job("b")]).await.unwrap().pop().unwrap();
    rig.until(0.5).await;
    assert_eq!(rig.held_by(last.run_id()).await, format!("tenant/{}", key(0)));
    assert_eq!(last.await.started_at(), Some(wall(1.0)));
}

#[tokio::test]
async fn the_start_names_every_mistake() {
    let builder =
        Scheduler::builder().no_discovery().limit(at_once("twice", 1)).limit(at_once("twice", 2));
    let builder = builder.limit(Limit::new("")).job(Job::new("job", async || {}).limit("mail"));
    let error = builder.start().await.unwrap_err().to_string();
    for words in [
        r#"two limits are called "twice""#,
        "is blank",
        r#"job "job": there is no limit "mail"; declare"#,
    ] {
        assert!(error.contains(words), "{error}");
    }
}

#[apply(everywhere)]
async fn a_change_cannot_move_a_limit_between_the_cluster_and_the_nodes() {
    let rig = limited([at_once("cluster", 1), at_once("node", 1).per_node()]).await;
    for limit in [at_once("cluster", 2).per_node(), at_once("node", 2)] {
        let error = rig.set_limit(limit).await.unwrap_err();
        assert!(error.to_string().contains("`per_node`"), "{error}");
    }
    assert!(rig.limits().await.unwrap().iter().all(|own| own.limit().max_concurrent() == Some(1)));
}
