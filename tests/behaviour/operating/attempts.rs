//! A run's attempts, data and progress.

use scheduler_runtime::{AttemptInfo, Run, RunDescription};

use super::*;

/// Each as `number@seconds outcome`.
fn attempts(run: &RunDescription) -> Vec<String> {
    let show = |own: &AttemptInfo| match own.ended_at().zip(own.outcome()) {
        Some((at, outcome)) => {
            format!("{}@{} {outcome}", own.number(), (at - wall(0.0)).num_seconds())
        }
        None => format!("{} going", own.number()),
    };
    run.attempts().iter().map(show).collect()
}

async fn describe(rig: &Rig, run: RunId) -> RunDescription {
    rig.describe_run(run).await.unwrap().unwrap()
}

/// It counts a step a second, and its first attempts break after four.
async fn count_to_ten(ctx: JobContext, Data(failures): Data<u32>) -> Result<(), String> {
    for done in 1..=10 {
        ctx.progress(done, 10);
        tokio::time::sleep(secs(1.0)).await;
        if done == 4 && ctx.attempt() <= failures {
            ctx.retry_after(secs(6.0));
            return Err(format!("broke in attempt {}", ctx.attempt()));
        }
    }
    ctx.progress(11, 10);
    Ok(())
}

async fn counting() -> Rig {
    Rig::with(MIDNIGHT, |builder| builder.handler("count", count_to_ten)).await
}

fn count(failures: u32) -> Job {
    Job::for_handler("a", "count").data(failures).retries(1)
}

#[apply(everywhere)]
async fn it_shows_each_attempt_with_its_error_and_how_far_the_last_has_got() {
    let rig = counting().await;
    let run = rig.submit(count(1)).await.run_id();
    let progress =
        |run: &RunDescription| run.progress().map(|own| (own.attempt(), own.done(), own.total()));
    rig.until(1.5).await;
    let seen = describe(&rig, run).await;
    assert_eq!((attempts(&seen), progress(&seen)), (vec!["1 going".into()], Some((1, 2, 10))));
    assert_eq!(seen.data(), Some(&json!(1)));

    rig.until(7.0).await;
    let (seen, first) = (describe(&rig, run).await, "1@4 failed: broke in attempt 1");
    assert_eq!((attempts(&seen), progress(&seen)), (vec![first.into()], Some((1, 4, 10))));
    rig.until(12.5).await;
    assert_eq!(attempts(&describe(&rig, run).await), [first, "2 going"]);
    rig.until(21.0).await;
    let seen = describe(&rig, run).await;
    assert_eq!(attempts(&seen), [first, "2@20 succeeded"]);
    assert_eq!(progress(&seen), Some((2, 10, 10)));
    assert!(matches!(seen.run(), Run::Ended(_)));
    assert!(seen.attempts().iter().all(|own| own.node().is_some() == is_stored()));
}

#[apply(everywhere)]
async fn a_retry_adds_its_attempts_and_a_cancellation_between_two_adds_none() {
    let rig = counting().await;
    let run = rig.ended(count(9)).await;
    rig.until(20.0).await;
    rig.retry(run).await.unwrap();
    rig.until(26.0).await;
    rig.cancel(run).await.unwrap();
    rig.until(27.0).await;
    let seen = describe(&rig, run).await;
    let failed = |attempt, at| format!("{attempt}@{at} failed: broke in attempt {attempt}");
    assert_eq!(attempts(&seen), [failed(1, 4), failed(2, 14), failed(1, 24)]);
    assert_eq!((seen.run().outcome(), seen.data()), (Some(&REQUESTED), Some(&json!(9))));
}

#[apply(everywhere)]
async fn a_jobs_run_has_only_the_data_of_its_request_and_a_step_is_a_run_too() {
    let rig = counting().await;
    rig.put(count(0)).await;
    let (going, queued) =
        (rig.run_now_with("a", 0).await.unwrap(), rig.run_now("a").await.unwrap());
    let flow = Job::workflow("w", [Step::for_handler("s", "count").data(1).retries(1)]);
    let flow = rig.submit(flow).await.run_id();
    rig.until(1.0).await;
    assert_eq!(describe(&rig, going.run_id()).await.data(), Some(&json!(0)));
    let waiting = describe(&rig, queued.run_id()).await;
    assert_eq!((waiting.data(), waiting.attempts(), waiting.progress()), (None, &[][..], None));

    rig.until(21.0).await;
    let step = describe(&rig, rig.step_id(flow, "s").await).await;
    assert_eq!(attempts(&step), ["1@4 failed: broke in attempt 1", "2@20 succeeded"]);
    assert!(rig.describe_run("0".repeat(32).parse().unwrap()).await.unwrap().is_none());
}

#[apply(on_stores)]
async fn an_attempt_that_was_lost_names_its_node() {
    let rig = Rig::new().await;
    let start = |name| rig.another(node(name), |builder| builder.handler("count", count_to_ten));
    let lost = start("lost").await;
    let run = lost.submit(count(0)).await.run_id();
    rig.until(0.5).await;
    lost.crash().await;
    let _other = start("other").await;
    rig.until(99.0).await;
    let seen = describe(&rig, run).await;
    let show = |own: &AttemptInfo| {
        format!("{} {} {}", own.number(), own.node().unwrap(), own.outcome().unwrap())
    };
    let shown = Vec::from_iter(seen.attempts().iter().map(show));
    assert_eq!(shown, ["1 lost cancelled: its lease was lost", "1 other succeeded"]);
}
