use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use scheduler_runtime::{CancelReason, Event, Job, JobContext, Next, Outcome, SkipReason};

use crate::rig::*;

#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    fn layer(
        &self,
        name: &'static str,
    ) -> impl Fn(JobContext, Next) -> BoxFuture<'static, Outcome> + use<> {
        let lines = Arc::clone(&self.0);
        move |ctx, next| {
            let lines = Arc::clone(&lines);
            Box::pin(async move {
                lines.lock().unwrap().push(format!("{name} {}", ctx.job_id()));
                let outcome = next.run().await;
                lines.lock().unwrap().push(format!("{name} saw {outcome}"));
                outcome
            })
        }
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[apply(everywhere)]
async fn the_schedulers_middleware_wraps_the_jobs_and_all_its_attempts() {
    let trace = Trace::default();
    let rig = Rig::with(MIDNIGHT, |builder| {
        builder.middleware(trace.layer("1")).middleware(trace.layer("2"))
    })
    .await;
    rig.put(Job::new("a", || async { Err("no") }).retries(2).middleware(trace.layer("own"))).await;
    rig.put(rig.quick("b")).await;
    assert_eq!(rig.run_now("a").await.unwrap().await.attempts(), 3);
    let once =
        ["1 a", "2 a", "own a", "own saw failed: no", "2 saw failed: no", "1 saw failed: no"];
    // Each attempt of a stored run may be on another node.
    assert_eq!(trace.take(), once.repeat(in_memory_or_stored(1, 3)));
    rig.run_now("b").await.unwrap().await;
    assert_eq!(trace.take(), ["1 b", "2 b", "2 saw succeeded", "1 saw succeeded"]);
}

#[apply(everywhere)]
async fn middleware_sees_panics_timeouts_and_cancellations() {
    let trace = Trace::default();
    let rig = Rig::with(MIDNIGHT, |builder| builder.middleware(trace.layer("m"))).await;
    rig.put(Job::new("panics", || async { panic!("oh") }).trigger(once(0.0))).await;
    rig.put(rig.lasting("hangs", 99.0).timeout(secs(1.0)).trigger(once(1.0))).await;
    rig.put(rig.lasting("stubborn", 99.0).trigger(once(5.0))).await;
    rig.until(6.0).await;
    rig.cancel(rig.info("stubborn").await.running()[0].run_id()).await.unwrap();
    rig.until(7.5).await;
    let seen: Vec<_> = trace.take().into_iter().filter(|line| line.contains("saw")).collect();
    assert_eq!(
        seen,
        ["m saw panicked: oh", "m saw timed out", "m saw cancelled: cancellation was requested"]
    );
}

#[apply(everywhere)]
async fn a_veto_skips_the_run_and_the_schedule_goes_on() {
    let rig = Rig::new().await;
    let not_at_two = |ctx: JobContext, next: Next| async move {
        if ctx.scheduled_at() == wall(2.0) { Outcome::vetoed("locked") } else { next.run().await }
    };
    rig.put(rig.quick("a").trigger(delay(2.0)).middleware(not_at_two)).await;
    rig.until(5.0).await;
    assert_eq!(rig.starts("a"), [0.0, 4.0]);
    let events = rig.drain();
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Started { .. })).count(), 2);
    assert!(
        matches!(&events[3], Event::Skipped { reason: SkipReason::Vetoed(why), .. } if **why == *"locked")
    );
    let stats = rig.info("a").await.stats().clone();
    assert_eq!((stats.runs(), stats.skipped()), (2, 1));
}

#[apply(everywhere)]
async fn a_middleware_that_panics_or_hangs_harms_no_other_job() {
    let rig = Rig::new().await;
    rig.put(rig.quick("panics").trigger(rate(2.0)).middleware(|_, _| async { panic!("oh") })).await;
    rig.put(rig.quick("hangs").middleware(|_, _| std::future::pending())).await;
    rig.put(rig.quick("other").trigger(rate(2.0))).await;
    let hanging = rig.run_now("hangs").await.unwrap();
    rig.until(1.0).await;
    rig.cancel(hanging.run_id()).await.unwrap();
    let run = hanging.await;
    assert_eq!(
        (run.outcome(), run.attempts(), rig.elapsed()),
        (&Outcome::Cancelled(CancelReason::Requested), 0, 3.0)
    );
    assert_eq!(
        (rig.starts("other"), rig.info("panics").await.stats().panicked()),
        (vec![0.0, 2.0], 2)
    );
}

#[apply(everywhere)]
async fn a_middleware_that_waits_for_a_lock_does_not_use_up_the_timeout() {
    let rig = Rig::new().await;
    let lock = Arc::new(tokio::sync::Mutex::new(()));
    for id in ["a", "b"] {
        let lock = Arc::clone(&lock);
        let locked = move |_, next: Next| {
            let lock = Arc::clone(&lock);
            async move { (lock.lock().await, next.run().await).1 }
        };
        rig.put(rig.lasting(id, 3.0).timeout(secs(3.5)).trigger(once(0.0)).middleware(locked))
            .await;
    }
    rig.until(10.0).await;
    assert_eq!([rig.starts("a"), rig.starts("b")], [[0.0], [3.0]]);
    assert_eq!(rig.outcomes(), [Outcome::Succeeded, Outcome::Succeeded]);
}

#[apply(everywhere)]
async fn a_handler_is_not_called_if_its_job_was_paused_or_removed_while_middleware_waited() {
    let slow = |_, next: Next| async {
        tokio::time::sleep(secs(5.0)).await;
        next.run().await
    };
    let rig = Rig::with(MIDNIGHT, |builder| builder.middleware(slow)).await;
    rig.put(rig.quick("removed").trigger(once(0.0))).await;
    rig.put(rig.quick("recurring").trigger(rate(60.0))).await;
    rig.put(rig.quick("one-shot").trigger(once(0.0))).await;
    rig.until(1.0).await;
    rig.remove("removed").await.unwrap();
    rig.pause_all().await.unwrap();
    rig.until(20.0).await;
    rig.resume_all().await.unwrap();
    rig.until(30.0).await;
    let mut skips = rig.skips();
    skips.sort_by_key(|(_, reason)| *reason == SkipReason::Paused);
    assert_eq!(skips, [(0.0, SkipReason::Removed), (0.0, SkipReason::Paused)]);
    // A stored run waits out the pause in the store, and then passes its middleware again.
    let start = in_memory_or_stored(20.0, 25.0);
    assert_eq!((rig.starts("one-shot"), rig.log.all().len()), (vec![start], 1));
}

#[apply(everywhere)]
async fn a_vetoed_run_does_not_use_up_max_runs() {
    let not_at_first = |ctx: JobContext, next: Next| async move {
        if ctx.scheduled_at() < wall(3.0) { Outcome::vetoed("locked") } else { next.run().await }
    };
    let rig = Rig::with(MIDNIGHT, |builder| builder.middleware(not_at_first)).await;
    for (id, trigger) in
        [("rate", rate(2.0)), ("delay", delay(2.0)), ("cron", cron("*/2 * * * * *"))]
    {
        rig.put(rig.quick(id).trigger(trigger.max_runs(1))).await;
    }
    rig.until(20.0).await;
    assert_eq!(["rate", "delay", "cron"].map(|id| rig.starts(id)), [[4.0]; 3]);
}

#[apply(everywhere)]
async fn a_failure_of_its_own_does_not_repeat_a_handler_that_succeeded() {
    let rig = Rig::new().await;
    let forward = |_: JobContext, next: Next| async {
        assert_eq!(next.run().await, Outcome::Succeeded);
        Outcome::failed("the queue is down")
    };
    rig.put(rig.quick("a").retries(3).middleware(forward)).await;
    let run = rig.run_now("a").await.unwrap().await;
    assert_eq!(
        (run.outcome(), rig.starts("a")),
        (&Outcome::failed("the queue is down"), vec![0.0])
    );
}
