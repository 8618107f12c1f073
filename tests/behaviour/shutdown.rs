use std::sync::Arc;

use futures::StreamExt;
use scheduler_runtime::{
    CancelReason, CancellationToken, Error, ErrorKind, FinishedRun, Job, JobContext, Next, Outcome,
    Scheduler, SchedulerBuilder, SkipReason, State,
};
use tokio::time::sleep;

use crate::rig::*;

fn ids(runs: &[FinishedRun]) -> Vec<&str> {
    runs.iter().map(|run| run.info().job_id()).collect()
}

#[apply(everywhere)]
async fn shutdown_lets_a_run_finish_starts_none_and_returns_when_it_ends() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("slow", 3.0).trigger(rate(0.5))).await;
    rig.put(rig.quick("daily").trigger(cron("@daily"))).await;
    rig.put(rig.quick("soon").trigger(once(2.0))).await;
    rig.until(1.0).await;
    let report = rig.shutdown().await;
    assert_eq!(
        (rig.elapsed(), ids(report.finished()), report.is_clean()),
        (3.0, vec!["slow"], true)
    );
    rig.until(100_000.0).await;
    assert_eq!(rig.log.all().len(), 1);
}

#[apply(everywhere)]
async fn the_report_tells_finished_runs_from_those_cut_off() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.shutdown_timeout(secs(10.0))).await;
    let jobs = [
        rig.lasting("finishes", 5.0),
        rig.doing("winds up", |ctx, _| async move {
            assert_eq!(ctx.cancelled().await.reason(), CancelReason::Shutdown);
            Ok(())
        }),
        rig.doing("gives up", |ctx, _| async move { Err(ctx.cancelled().await.into()) }).retries(3),
        rig.lasting("times out", 100.0).timeout(secs(3.0)),
        rig.lasting("is dropped", 100.0),
    ];
    for job in jobs {
        rig.put(job.trigger(once(0.0))).await;
    }
    rig.until(1.0).await;
    let report = rig.shutdown().await;
    assert_eq!(rig.elapsed(), 11.0);
    assert_eq!(ids(report.finished()), ["winds up", "finishes"]);
    assert_eq!(ids(report.cut_off()), ["gives up", "times out", "is dropped"]);
    assert_eq!(report.cut_off()[2].outcome(), &Outcome::Cancelled(CancelReason::Shutdown));
    assert_eq!(report.dropped(), [report.cut_off()[2].info().clone()]);
    assert!(report.abandoned().is_empty() && !report.is_clean());
}

#[apply(everywhere)]
async fn the_default_deadline_is_thirty_seconds_and_covers_removed_jobs() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 100.0).trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.remove("a").await.unwrap();
    assert_eq!(ids(rig.shutdown().await.cut_off()), ["a"]);
    assert_eq!(rig.elapsed(), 31.0);
}

#[tokio::test(start_paused = true)]
async fn waiting_runs_and_retries_are_turned_away_at_once() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await;
    let failing = rig.doing("failing", |_, _| async { anyhow::bail!("no") });
    rig.put(failing.trigger(once(0.0)).retries(1).backoff(secs(20.0))).await;
    rig.put(rig.lasting("going", 3.0).trigger(once(0.5))).await;
    rig.put(rig.quick("waiting")).await;
    rig.until(1.0).await;
    let waiting = rig.run_now("waiting").await.unwrap();
    rig.begin_shutdown();
    assert_eq!(
        (waiting.await.outcome(), rig.elapsed()),
        (&Outcome::Skipped(SkipReason::Shutdown), 1.0)
    );
    let report = rig.stopped().await;
    assert_eq!(
        (ids(report.cut_off()), report.is_clean(), rig.elapsed()),
        (vec!["failing"], true, 3.5)
    );
}

#[apply(everywhere)]
async fn cancelling_the_token_stops_even_a_job_due_at_the_same_instant() {
    let token = CancellationToken::new();
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.cancellation_token(token.clone()).state(token)).await;
    rig.put(
        Job::new("first", |State(token): State<CancellationToken>| async move { token.cancel() })
            .trigger(once(1.0)),
    )
    .await;
    rig.put(rig.quick("second").trigger(once(1.0))).await;
    assert_eq!(ids(rig.stopped().await.finished()), ["first"]);
    assert_eq!((rig.elapsed(), rig.starts("second")), (1.0, vec![]));
}

#[apply(everywhere)]
async fn the_scheduler_never_cancels_the_token_and_obeys_one_cancelled_before_the_start() {
    let token = CancellationToken::new();
    Rig::with(MIDNIGHT, |builder| builder.cancellation_token(token.clone())).await.shutdown().await;
    assert!(!token.is_cancelled());

    token.cancel();
    let job = Job::new("a", || async {}).trigger(rate(1.0));
    let rig = Rig::with(MIDNIGHT, |builder| builder.cancellation_token(token).job(job)).await;
    rig.stopped().await;
    assert_eq!(rig.outcomes(), []);
}

#[apply(everywhere)]
async fn spawned_work_is_waited_for_and_hears_of_shutdown_after_its_run_has_ended() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, _| async move {
        ctx.clone().spawn(async move {
            ctx.cancelled().await;
            sleep(secs(2.0)).await;
        });
        Ok(())
    });
    rig.put(job.trigger(once(0.0))).await;
    rig.until(5.0).await;
    assert!(rig.shutdown().await.is_clean());
    assert_eq!(rig.elapsed(), 7.0);
}

#[tokio::test(start_paused = true)]
async fn run_fails_only_if_work_had_to_be_dropped() {
    let run = |job: Job| {
        let stopper =
            Job::new("stopper", |scheduler: Scheduler| async move { scheduler.begin_shutdown() });
        Scheduler::builder().job(job.trigger(once(0.0))).job(stopper.trigger(once(1.0))).run()
    };
    run(Job::new("gives up", |ctx: JobContext| async move { Err(ctx.cancelled().await) }))
        .await
        .unwrap();
    let stubborn = Job::new("a", std::future::pending::<()>);
    let spawning =
        Job::new(
            "a",
            |ctx: JobContext| async move { drop(ctx.spawn(std::future::pending::<()>())) },
        );
    for job in [stubborn, spawning] {
        let error = run(job).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UncleanShutdown);
        assert_eq!(
            error.to_string(),
            r#"shutdown could not wait any longer, and dropped the work of "a""#
        );
    }
}

#[apply(everywhere)]
async fn dropping_every_handle_leaves_the_scheduler_running() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(1.0))).await;
    let log = rig.log.clone();
    drop(rig);
    sleep(secs(2.5)).await;
    assert_eq!(log.all().len(), 3);
}

#[apply(everywhere)]
async fn shutdown_drops_handlers_and_state_and_ends_event_streams() {
    let value = Arc::new(());
    let for_middleware = Arc::clone(&value);
    let holding = |value: &Arc<()>| {
        let held = Arc::clone(value);
        move || {
            std::hint::black_box(&held);
            async {}
        }
    };
    let rig = Rig::with(MIDNIGHT, |builder| {
        builder
            .state(Arc::clone(&value))
            .job(Job::new("a", holding(&value)).trigger(rate(1.0)))
            .handler("h", holding(&value))
            .middleware(move |_, next: Next| (for_middleware.clone(), next.run()).1)
    })
    .await;
    let events = rig.events();
    rig.put(Job::for_handler("b", "h").trigger(rate(1.0))).await;
    rig.until(1.0).await;
    rig.shutdown().await;
    assert_eq!(Arc::strong_count(&value), 1);
    assert!(events.count().await > 0);
    assert_eq!(rig.events().recv().await, None);
}

#[apply(everywhere)]
async fn calls_after_shutdown_are_refused_and_shutdown_can_be_repeated() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 2.0).trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.begin_shutdown();
    assert_eq!(rig.run_now("a").await.unwrap_err().kind(), ErrorKind::Stopped);
    let changes = async || [rig.add(rig.quick("b")).await, rig.pause("a").await];
    let kinds = |results: [Result<(), Error>; 2]| results.map(|own| own.map_err(|e| e.kind()));
    let stopped = Err(ErrorKind::Stopped);
    assert_eq!(kinds(changes().await), [in_memory_or_stored(stopped, Ok(())); 2]);
    let (first, second) = tokio::join!(rig.shutdown(), rig.shutdown());
    assert_eq!(
        [ids(first.finished()), ids(second.finished()), ids(rig.shutdown().await.finished())],
        [["a"]; 3]
    );
    assert_eq!(kinds(changes().await), [stopped; 2]);
}

#[apply(on_stores)]
async fn a_run_that_drains_can_leave_a_job_for_the_next_node() {
    let rig = Rig::new().await;
    let hand_over = |ctx: JobContext, scheduler: Scheduler| async move {
        ctx.cancelled().await;
        scheduler.add(Job::for_handler("rest", "rest").trigger(once(0.0))).await
    };
    let old = |builder: SchedulerBuilder| builder.handler("rest", || async { Err("too soon") });
    let old = rig.another(|store| store, old).await;
    old.put(Job::new("first", hand_over).trigger(once(0.0))).await;
    rig.until(1.0).await;
    assert_eq!(old.shutdown().await.finished()[0].outcome(), &Outcome::Succeeded);

    let new = rig.another(|store| store, |builder| builder.handler("rest", || async {})).await;
    rig.until(2.0).await;
    let rest = new.info("rest").await;
    assert_eq!((rest.stats().runs(), rest.stats().succeeded()), (1, 1));
}

#[apply(on_stores)]
async fn a_change_to_a_group_that_is_stored_during_the_drain_succeeds() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("draining", 5.0).trigger(once(0.0))).await;
    rig.put(rig.quick("a").group("g")).await;
    rig.until(1.0).await;
    rig.begin_shutdown();
    assert_eq!(rig.pause_group("g").await.unwrap(), 1);
    assert_eq!(rig.resume_group("g").await.unwrap(), 1);
    assert_eq!(rig.remove_group("g").await.unwrap(), 1);
}

#[test]
fn dropping_the_runtime_frees_the_jobs_and_answers_whoever_waits() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let value = Arc::new(());
    let (scheduler, run) = runtime().block_on(async {
        let job = Job::new("a", |_: State<Arc<()>>| std::future::pending::<()>());
        let scheduler =
            Scheduler::builder().state(Arc::clone(&value)).job(job).start().await.unwrap();
        let run = scheduler.run_now("a").await.unwrap();
        tokio::task::yield_now().await;
        (scheduler, run)
    });
    assert_eq!(Arc::strong_count(&value), 1);
    runtime().block_on(async {
        scheduler.stopped().await;
        assert_eq!(run.await.outcome(), &Outcome::Cancelled(CancelReason::Shutdown));
    });
}

#[apply(everywhere)]
async fn a_run_can_be_looked_up_and_cancelled_during_the_drain() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 100.0).trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.begin_shutdown();
    rig.until(2.0).await;
    rig.cancel(rig.info("a").await.running()[0].run_id()).await.unwrap();
    assert_eq!((ids(rig.stopped().await.cut_off()), rig.elapsed()), (vec!["a"], 3.0));
    assert_eq!(rig.job("a").await.unwrap_err().kind(), ErrorKind::Stopped);
}
