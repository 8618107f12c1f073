use scheduler_runtime::{CancelReason, ErrorKind, Job, JobContext, Outcome, RunId, Scheduler};
use tokio::time::sleep;

use crate::rig::*;

const REQUESTED: Outcome = Outcome::Cancelled(CancelReason::Requested);

#[apply(everywhere)]
async fn a_run_that_never_ends_times_out_and_the_next_starts() {
    let rig = Rig::new().await;
    rig.put(rig.doing("a", |_, _| std::future::pending()).trigger(delay(1.0)).timeout(secs(2.0)))
        .await;
    rig.until(7.5).await;
    assert_eq!(rig.starts("a"), [0.0, 4.0]);
    assert_eq!(rig.outcomes(), [Outcome::TimedOut, Outcome::TimedOut]);
}

#[apply(everywhere)]
async fn a_handler_hears_of_its_timeout_and_what_it_returns_decides() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, earlier| async move {
        let why = ctx.cancelled().await;
        ctx.set_output(why.reason() == CancelReason::Timeout && ctx.is_cancelled());
        sleep(secs(0.5)).await;
        if earlier == 0 { Err(why.into()) } else { Ok(()) }
    });
    rig.put(job.timeout(secs(2.0))).await;
    for expected in [Outcome::TimedOut, Outcome::Succeeded] {
        let run = rig.run_now("a").await.unwrap().await;
        assert_eq!(
            (run.outcome(), run.duration(), run.output()),
            (&expected, secs(2.5), Some(&true.into()))
        );
    }
}

#[apply(everywhere)]
async fn a_cancelled_run_that_gives_up_is_cut_off_and_not_retried() {
    let rig = Rig::new().await;
    for retries in [0, 3] {
        let job = rig.doing("a", |ctx, _| async move { Err(ctx.cancelled().await.into()) });
        rig.replace(job.retries(retries)).await.unwrap();
        let run = rig.run_now("a").await.unwrap();
        sleep(secs(5.0)).await;
        rig.cancel(run.run_id()).await.unwrap();
        let run = run.await;
        assert_eq!((run.outcome(), run.duration(), run.attempts()), (&REQUESTED, secs(5.0), 1));
    }
    let stats = rig.info("a").await.stats().clone();
    assert_eq!((stats.cancelled(), stats.failed(), stats.last_error()), (2, 0, None));
}

#[apply(everywhere)]
async fn a_cancelled_run_that_carries_on_is_dropped_a_second_later() {
    let rig = Rig::new().await;
    for job in [rig.lasting("a", 100.0), rig.lasting("a", 100.0).timeout(secs(50.0))] {
        rig.replace(job).await.unwrap();
        let run = rig.run_now("a").await.unwrap();
        sleep(secs(5.0)).await;
        rig.cancel(rig.info("a").await.running()[0].run_id()).await.unwrap();
        let run = run.await;
        assert_eq!((run.outcome(), run.duration()), (&REQUESTED, secs(6.0)));
    }
}

#[apply(everywhere)]
async fn cancelling_touches_that_run_only() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.0)).await;
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push(rig.run_now("a").await.unwrap());
    }
    let waiting: RunId = runs[1].run_id().to_string().to_uppercase().parse().unwrap();
    rig.cancel(waiting).await.unwrap();
    assert_eq!(rig.cancel(waiting).await.unwrap_err().kind(), ErrorKind::NotFound);
    let runs = futures::future::join_all(runs.into_iter().map(IntoFuture::into_future)).await;
    let ends: Vec<_> = runs.iter().map(|run| (run.outcome().clone(), run.started_at())).collect();
    assert_eq!(
        ends,
        [
            (Outcome::Succeeded, Some(wall(0.0))),
            (REQUESTED, None),
            (Outcome::Succeeded, Some(wall(3.0)))
        ]
    );
}

#[apply(everywhere)]
async fn cancelling_between_attempts_ends_the_run_at_once() {
    let rig = Rig::new().await;
    rig.put(rig.doing("a", |_, _| async { anyhow::bail!("no") }).retries(1).backoff(secs(60.0)))
        .await;
    let run = rig.run_now("a").await.unwrap();
    rig.until(5.0).await;
    rig.cancel(run.run_id()).await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome(), run.duration()), (&REQUESTED, secs(5.0)));
}

#[tokio::test]
async fn a_test_context_can_be_cancelled_and_read() {
    let ctx = JobContext::for_test();
    ctx.set_output(7);
    assert_eq!(
        (ctx.job_id(), ctx.attempt(), ctx.output(), ctx.is_cancelled()),
        ("test", 1, Some(7.into()), false)
    );
    ctx.cancellation_token().cancel();
    assert_eq!(ctx.cancelled().await.reason(), CancelReason::Requested);
    assert_eq!(ctx.spawn(async { 1 }).await.unwrap(), 1);
}

/// On the real clock, since a paused one doesn't advance while a task is busy.
#[tokio::test]
async fn a_handler_that_always_spends_its_budget_is_still_timed_out_or_dropped() {
    let busy = || async {
        loop {
            tokio::task::coop::consume_budget().await;
        }
    };
    let (timed, cancelled) =
        (Job::new("timed", busy).timeout(secs(0.01)), Job::new("cancelled", busy));
    let scheduler = Scheduler::builder().job(timed).job(cancelled).start().await.unwrap();
    let timed = scheduler.run_now("timed").await.unwrap();
    let cancelled = scheduler.run_now("cancelled").await.unwrap();
    tokio::task::yield_now().await;
    scheduler.cancel(cancelled.run_id()).await.unwrap();
    let both = async { [timed.await.outcome().clone(), cancelled.await.outcome().clone()] };
    assert_eq!(
        tokio::time::timeout(secs(60.0), both).await.unwrap(),
        [Outcome::TimedOut, REQUESTED]
    );
}

#[apply(everywhere)]
async fn a_handler_that_cancels_its_token_has_not_cancelled_its_run() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, _| async move {
        drop(ctx.cancellation_token().drop_guard());
        anyhow::bail!("a real error")
    });
    rig.put(job.trigger(once(0.0))).await;
    rig.until(1.0).await;
    assert_eq!(rig.outcomes(), [Outcome::failed("a real error")]);
}

#[apply(everywhere)]
async fn the_first_scheduled_run_of_a_plain_job_can_be_listed_and_cancelled() {
    let rig = Rig::new().await;
    rig.put(
        rig.doing("a", |ctx, _| async move { Err(ctx.cancelled().await.into()) })
            .trigger(once(1.0)),
    )
    .await;
    rig.until(2.0).await;
    let run = rig.info("a").await.running()[0].clone();
    assert_eq!((run.trigger_id(), run.scheduled_at()), (Some("0"), wall(1.0)));
    rig.cancel(run.run_id()).await.unwrap();
    rig.until(2.5).await;
    assert_eq!(rig.outcomes(), [REQUESTED]);
}

#[apply(everywhere)]
async fn spawned_work_that_first_looks_after_the_end_learns_why_the_run_was_stopped() {
    let rig = Rig::new().await;
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    for (id, timeout) in [("times out", 1.0), ("is cancelled", 60.0)] {
        let tell = tell.clone();
        let job = Job::new(id, move |ctx: JobContext| {
            let tell = tell.clone();
            tokio::spawn(async move {
                sleep(secs(f64::min(timeout, 5.0) + 9.0)).await;
                assert!(ctx.is_cancelled() && ctx.cancellation_token().is_cancelled());
                tell.send(ctx.cancelled().await.reason()).unwrap();
            });
            std::future::pending::<()>()
        });
        rig.put(job.trigger(once(1.0)).timeout(secs(timeout))).await;
    }
    rig.until(2.0).await;
    rig.cancel(rig.info("is cancelled").await.running()[0].run_id()).await.unwrap();
    rig.until(20.0).await;
    let reasons = [told.try_recv(), told.try_recv()];
    assert_eq!(reasons, [Ok(CancelReason::Timeout), Ok(CancelReason::Requested)]);
}

#[apply(everywhere)]
async fn a_timeout_and_retries_apply_to_a_run_after_others_that_ended_at_once() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, earlier| async move {
        match (earlier, ctx.attempt()) {
            (2, 1) => Err(ctx.cancelled().await.into()),
            _ => Ok(()),
        }
    });
    rig.put(job.trigger(rate(10.0)).timeout(secs(2.0)).retries(1).backoff(secs(0.001))).await;
    rig.until(35.0).await;
    let stats = rig.info("a").await.stats().clone();
    assert_eq!((stats.succeeded(), stats.retries()), (4, 1));
    assert_eq!(rig.starts("a"), [0.0, 10.0, 20.0, 22.001, 30.0]);
}
