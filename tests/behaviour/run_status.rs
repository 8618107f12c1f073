//! What a run that hasn't ended says of itself, and what is kept of its errors afterwards.

use scheduler_runtime::{
    CancelReason, Job, JobContext, JobFilter, Next, Outcome, RunFilter, RunState, RunStatus, Step,
    Store,
};
use tokio::time::sleep;

use crate::rig::*;

/// Each attempt lasts a second, and then fails.
async fn flaky(ctx: JobContext) -> Result<(), String> {
    sleep(secs(1.0)).await;
    Err(format!("error {}", ctx.attempt()))
}

async fn on_blue(adjust: impl FnOnce(Store) -> Store) -> Rig {
    let rig = Rig::new().await;
    rig.shutdown().await;
    rig.another(|store| adjust(store.node_name("blue")), |builder| builder.keep_history()).await
}

impl Rig {
    async fn status(&self, id: &str) -> RunStatus {
        self.info(id).await.run_statuses()[0].clone()
    }

    async fn is_failing(&self, id: &str) -> bool {
        let listed = self.count_jobs(JobFilter::new().id_prefix(id).failing()).await.unwrap() == 1;
        assert_eq!(self.info(id).await.stats().is_failing(), listed);
        listed
    }
}

#[apply(everywhere)]
async fn a_run_tells_its_node_attempt_last_error_and_next_attempt() {
    let rig = on_blue(|store| store).await;
    rig.put(Job::new("a", flaky).retries(9).backoff(secs(10.0)).trigger(once(1.0))).await;
    let node = in_memory_or_stored(None, Some("blue"));

    rig.until(1.5).await;
    let run = rig.status("a").await;
    assert_eq!((run.state(), run.attempt(), run.node()), (RunState::Running, 1, node));
    assert_eq!((run.started_at(), run.last_error()), (Some(wall(1.0)), None));
    assert_eq!(run.info(), &rig.info("a").await.running()[0]);

    rig.until(3.0).await;
    let run = rig.status("a").await;
    assert_eq!((run.state(), run.attempt(), run.node()), (RunState::Retrying, 2, node));
    assert_eq!(run.last_error(), Some("error 1"));
    let next = (run.next_attempt_at().unwrap() - wall(0.0)).as_seconds_f64();
    assert!((12.0..=14.5).contains(&next), "{next}");

    rig.until(next - 0.002).await;
    assert_eq!(rig.status("a").await.state(), RunState::Retrying);
    rig.until(next + 0.002).await;
    let run = rig.status("a").await;
    assert_eq!((run.state(), run.attempt(), run.next_attempt_at()), (RunState::Running, 2, None));
    assert_eq!((run.started_at(), run.last_error()), (Some(wall(1.0)), Some("error 1")));
}

#[apply(everywhere)]
async fn a_step_between_attempts_tells_its_error_and_its_workflow_is_known_in_the_history() {
    let rig = on_blue(|store| store).await;
    rig.put(Job::workflow("a", [Step::new("s", flaky).retries(1).backoff(secs(10.0))])).await;
    rig.put(rig.quick("plain")).await;
    let run = rig.run_now("a").await.unwrap();
    rig.until(2.0).await;

    let view = rig.workflow_run(run.run_id()).await.unwrap().unwrap();
    let step = view.steps()[0].status().unwrap();
    assert_eq!((step.state(), step.last_error()), (RunState::Retrying, Some("error 1")));

    rig.run_now("plain").await.unwrap().await;
    assert!(run.await.is_workflow());
    let history = rig.runs(RunFilter::new()).await.unwrap().into_iter();
    assert_eq!(Vec::from_iter(history.map(|run| run.is_workflow())), [true, false]);
}

#[apply(everywhere)]
async fn a_run_that_is_cancelled_after_a_failed_attempt_keeps_the_error() {
    let rig = on_blue(|store| store).await;
    let hangs_at_last = |ctx: JobContext| async move {
        match ctx.attempt() {
            1 => Err("error 1".to_owned()),
            _ => Err::<(), _>(ctx.cancelled().await.to_string()),
        }
    };
    rig.put(Job::new("between", flaky).retries(9).backoff(secs(100.0))).await;
    rig.put(Job::new("during", hangs_at_last).retries(9)).await;
    for id in ["between", "during"] {
        let run = rig.run_now(id).await.unwrap();
        sleep(secs(5.0)).await;
        rig.cancel(run.run_id()).await.unwrap();

        let (run, cancelled) = (run.await, Outcome::Cancelled(CancelReason::Requested));
        assert_eq!((run.outcome(), run.last_error()), (&cancelled, Some("error 1")));
        let history = rig.runs(RunFilter::new().job(id)).await.unwrap();
        assert_eq!(history.runs()[0].last_error(), Some("error 1"));
        assert_eq!(rig.info(id).await.stats().last_error(), Some("error 1"));
        assert!(rig.is_failing(id).await);
    }
}

#[apply(everywhere)]
async fn a_failing_job_stays_so_through_a_cancelled_run_until_one_succeeds() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |_, earlier| async move {
        anyhow::ensure!(earlier > 0, "no");
        sleep(secs(10.0)).await;
        Ok(())
    });
    rig.put(job).await;
    rig.run_now("a").await.unwrap().await;
    let run = rig.run_now("a").await.unwrap();
    rig.until(1.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    assert!(rig.status("a").await.is_cancelling());
    assert!(rig.is_failing("a").await);

    assert_eq!(run.await.last_error(), None);
    assert!(rig.is_failing("a").await);
    rig.run_now("a").await.unwrap().await;
    assert!(!rig.is_failing("a").await);
}

#[apply(on_stores)]
async fn a_failure_is_kept_when_middleware_vetoes_the_next_attempt() {
    let rig = Rig::new().await;
    let guard = |ctx: JobContext, next: Next| async move {
        if ctx.attempt() > 1 { Outcome::vetoed("not now") } else { next.run().await }
    };
    rig.put(Job::new("a", flaky).retries(3).middleware(guard)).await;

    let run = rig.run_now("a").await.unwrap().await;

    assert_eq!((run.outcome(), run.attempts()), (&Outcome::failed("error 1"), 1));
    let job = rig.info("a").await;
    assert_eq!((job.stats().failed(), job.stats().skipped()), (1, 0));
}

#[apply(on_stores)]
async fn a_run_whose_node_is_gone_does_not_pass_for_running() {
    let rig = on_blue(|store| store.lease(secs(30.0))).await;
    rig.put(rig.lasting("a", 2.0).trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.crash().await;
    rig.expire_heartbeats().await;

    let other = rig.another(|store| store, |builder| builder).await;

    let run = other.status("a").await;
    assert_eq!((run.state(), run.node()), (RunState::NodeLost, Some("blue")));
}

#[tokio::test(start_paused = true)]
async fn the_history_in_memory_says_when_it_has_dropped_an_output() {
    let rig = on_blue(|store| store).await;
    for (id, length, is_dropped) in [("small", 10, false), ("large", 5000, true)] {
        let job = move |ctx: JobContext| async move { ctx.set_output("x".repeat(length)) };
        rig.put(Job::new(id, job)).await;
        rig.run_now(id).await.unwrap().await;
        let page = rig.runs(RunFilter::new().job(id)).await.unwrap();
        let run = &page.runs()[0];
        assert_eq!((run.is_output_dropped(), run.output().is_none()), (is_dropped, is_dropped));
    }
}
