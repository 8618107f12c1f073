use std::time::Duration;

use scheduler_runtime::{
    Calendar, Days, ErrorKind, Job, JobFilter, Overlap, Scheduler, State, Trigger,
};

use crate::rig::*;

fn job(id: &str) -> Job {
    Job::new(id, || async {})
}

#[apply(everywhere)]
async fn add_names_the_cause_and_leaves_nothing_behind() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("remind", || async {})).await;
    let long_ago = time("2020-01-01T00:00:00Z");
    let cases = [
        (job(" "), "is blank"),
        (job("a\x1b[2J"), r"`a\u{1b}[2J` contains a control character"),
        (job(&"x".repeat(256)), "is 256 bytes long; the limit is 255"),
        (job("a").group(""), "the group `` is blank"),
        (job("a").data("x".repeat(1 << 20)), "larger than the limit of 1 MiB"),
        (
            job("a").data(std::collections::BTreeMap::from([((1, 2), 3)])),
            "can't be written as JSON",
        ),
        (job("a").trigger(rate(0.0)), "`fixed_rate` must be at least 1 ms"),
        (job("a").trigger(Trigger::fixed_delay(Duration::MAX)), "at most 100 years"),
        (job("a").trigger(rate(1.0).start(wall(9.0)).end(wall(8.0))), "is before `start`"),
        (job("a").trigger(rate(1.0).end(long_ago)), "its lifetime ended"),
        (job("a").trigger(cron("0 0 0 1 1 ? 2020")), "no firing left"),
        (job("a").trigger(cron("0 0 30 2 *")), "can never match"),
        (
            job("a").trigger(rate(0.001).calendar(Calendar::new().exclude_days(Days::ALL))),
            "exclude every firing",
        ),
        (job("a").trigger(cron("@daily").initial_delay(secs(1.0))), "`initial_delay` goes with"),
        (job("a").trigger(once(1.0).id("1")).trigger(once(2.0)), r#"two triggers have the id "1""#),
        ((0..1025).map(|_| once(1.0)).fold(job("a"), Job::trigger), "1024 triggers at most"),
        (job("a").trigger(delay(1.0)).overlap(Overlap::Allow), "can't overlap"),
        (job("a").timeout(Duration::ZERO), "`timeout` must be at least 1 ms"),
        (job("a").backoff(Duration::MAX), "`backoff` must be at most 100 years"),
        (job("a").max_concurrent(0), "`max_concurrent` must be at least 1"),
        (job("a").max_concurrent(2).overlap(Overlap::Skip), "needs `overlap`"),
        (Job::for_handler("a", "remnid"), r#"did you mean "remind"?"#),
        (Job::new("a", |_: State<u8>| async {}), "it needs state of type `u8`"),
    ];
    for (job, cause) in cases {
        let error = rig.add(job).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(rig.count_jobs(JobFilter::new()).await.unwrap(), 0);
    assert_eq!(rig.drain(), []);
    rig.put(job(&"x".repeat(255)).data("x".repeat((1 << 20) - 2))).await;
}

#[apply(everywhere)]
async fn add_refuses_an_id_that_exists_in_any_group() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(1.0))).await;
    assert_eq!(
        rig.add(job("a").group("other")).await.unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
    rig.until(1.5).await;
    assert_eq!(rig.starts("a"), [0.0, 1.0]);
}

#[apply(everywhere)]
async fn calls_about_a_missing_job_say_so() {
    let rig = Rig::new().await;
    let errors = [
        rig.remove("a").await.err(),
        rig.pause("a").await.err(),
        rig.resume("a").await.err(),
        rig.run_now("a").await.err(),
        rig.add_trigger("a", once(1.0)).await.err(),
        rig.remove_trigger("a", "0").await.err(),
    ];
    assert_eq!(
        errors.map(|error| format!("{:?}", error.unwrap())),
        [r#"NotFound: there is no job "a""#; 6]
    );
}

#[tokio::test]
async fn start_names_every_offender_at_once() {
    let error = Scheduler::builder()
        .max_concurrent_runs(0)
        .handler("h", |_: State<bool>| async {})
        .job(job("twin"))
        .job(job("twin"))
        .job(Job::new("needy", |_: State<u8>| async {}).trigger(cron("0 0 31 4 *")))
        .start()
        .await
        .unwrap_err();
    let expected = r#"the scheduler can't start:
  - `max_concurrent_runs` must be at least 1
  - handler "h": it needs state of type `bool`; give one to the builder's `.state(…)`
  - two jobs are called "twin": one given to the builder and one given to the builder; give one of them another name
  - job "needy": it needs state of type `u8`; give one to the builder's `.state(…)`
  - job "needy": trigger "0": the cron expression `0 0 31 4 *` can never match; to turn the trigger off, write `cron = "-"` or leave the trigger out"#;
    assert_eq!(error.to_string(), expected);
}

#[test]
fn starting_outside_a_runtime_is_an_error() {
    use futures::FutureExt;
    assert_eq!(Scheduler::run().now_or_never().unwrap().unwrap_err().kind(), ErrorKind::System);
}

#[apply(everywhere)]
async fn limitless_settings_are_taken_as_meant() {
    let rig = Rig::with(MIDNIGHT, |builder| {
        builder.shutdown_timeout(Duration::MAX).max_concurrent_runs(usize::MAX)
    })
    .await;
    rig.put(
        rig.lasting("a", 1000.0)
            .trigger(once(0.0))
            .trigger(Trigger::at(time("9999-12-31T00:00:00Z"))),
    )
    .await;
    rig.until(1.0).await;
    assert!(rig.shutdown().await.is_clean());
}
