//! What a handler can do about its next attempt, and what else its context tells it.

use std::sync::{Arc, Mutex};

use anyhow::{bail, ensure};
use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{
    Event, Job, JobContext, Next, Outcome, PendingRunFilter, RunState, SkipReason, State, Step,
    WaitsFor,
};
use tokio::time::sleep;

use crate::enqueue::support::*;

/// Snoozes for ten seconds, twice, and then gives its attempt's number.
async fn patient(ctx: JobContext, State(log): State<Log>) {
    if log.note(&ctx) < 2 {
        ctx.set_output("unfinished");
        return ctx.snooze(secs(10.0));
    }
    ctx.set_output(ctx.attempt());
}

#[apply(everywhere)]
async fn retry_after_replaces_the_backoff_of_one_attempt_and_adds_no_retry() {
    let rig = Rig::new().await;
    let job = rig.doing("job", async |ctx, earlier| {
        if earlier != 1 {
            ctx.retry_after(secs(7200.0));
        }
        bail!("last: {}", ctx.is_last_attempt())
    });
    rig.put(job.retries(2).backoff(secs(0.0))).await;
    let run = rig.run_now("job").await.unwrap().await;
    assert_eq!(
        (rig.starts("job"), run.outcome().error()),
        (vec![0.0, 7200.0, 7200.0], Some("last: true"))
    );
    let errors = rig.drain().into_iter().filter_map(|event| match event {
        Event::Retrying { outcome, .. } => Some(outcome.error()?.to_owned()),
        _ => None,
    });
    assert!(errors.eq(["last: false", "last: false"]));
}

#[apply(everywhere)]
async fn a_snooze_uses_no_attempt_and_keeps_the_runs_id() {
    let wrap = async |_: JobContext, next: Next| next.run().await;
    let slow = async |ctx: JobContext, log: State<Log>| {
        tokio::task::yield_now().await;
        patient(ctx, log).await;
    };
    let rig =
        Rig::with(MIDNIGHT, |builder| builder.handler("patient", patient).handler("slow", slow))
            .await;
    let named = |id| Job::for_handler(id, "patient");
    rig.add_all([named("job"), named("wrapped").middleware(wrap)]).await.unwrap();
    rig.put(named("scheduled").trigger(once(0.0))).await;
    let mut runs = vec![rig.run_now("job").await.unwrap(), rig.run_now("wrapped").await.unwrap()];
    let jobs = [
        named("enqueued"),
        named("supervised").retries(3).timeout(secs(1.0)),
        Job::for_handler("slow", "slow"),
    ];
    runs.extend(rig.enqueue_all(jobs).await.unwrap());
    rig.until(5.0).await;
    for run in &runs {
        assert_eq!(rig.standing(run.run_id()).await, (RunState::Snoozed, Some(WaitsFor::Time)));
    }
    assert_eq!(rig.pending(PendingRunFilter::new().state(RunState::Snoozed)).await.len(), 6);
    assert!(rig.pending(PendingRunFilter::new().state(RunState::Retrying)).await.is_empty());
    for run in runs {
        let (id, run) = (run.run_id(), run.await);
        assert_eq!((run.info().run_id(), run.attempts(), run.output()), (id, 1, Some(&json!(1))));
        assert_eq!(
            (run.started_at(), rig.starts(run.info().job_id())),
            (Some(wall(0.0)), vec![0.0, 10.0, 20.0])
        );
    }
    rig.until(21.0).await;
    assert_eq!(
        (rig.starts("scheduled").len(), rig.info("scheduled").await.stats().retries()),
        (3, 0)
    );
    let events = rig.drain();
    let count = |is_meant: fn(&Event) -> bool| events.iter().filter(|own| is_meant(own)).count();
    assert_eq!(count(|own| matches!(own, Event::Started { .. })), 6);
    assert_eq!(count(|own| matches!(own, Event::Snoozed { .. })), 12);
}

#[apply(everywhere)]
async fn a_snooze_holds_after_an_error_but_not_after_a_panic_and_leaves_the_retries() {
    let rig = narrow(1).await;
    let job = rig.doing("job", async |ctx, earlier| {
        if earlier != 2 {
            ctx.snooze(secs(10.0));
        }
        assert!(earlier != 1, "on purpose");
        bail!("attempt {}", ctx.attempt())
    });
    rig.put(job.retries(1).backoff(secs(0.0))).await;
    let run = rig.run_now("job").await.unwrap();
    rig.until(1.0).await;
    rig.submit(task("other", 1.0)).await;
    assert_eq!(run.await.outcome().error(), Some("attempt 2"));
    assert_eq!(rig.timeline(), "job@0 other@1 job@10 job@10");
}

#[apply(everywhere)]
async fn a_snoozed_run_can_be_cancelled_removed_and_paused() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("patient", patient)).await;
    let job = |id| Job::for_handler(id, "patient");
    rig.add_all([job("removed"), job("paused").trigger(cron("1 0 0 * * *"))]).await.unwrap();
    let (cancelled, removed) =
        (rig.submit(job("cancelled")).await, rig.run_now("removed").await.unwrap());
    rig.until(5.0).await;
    rig.cancel(cancelled.run_id()).await.unwrap();
    rig.remove("removed").await.unwrap();
    rig.pause("paused").await.unwrap();
    assert_eq!(cancelled.await.outcome(), &REQUESTED);
    assert_eq!(removed.await.outcome(), &Outcome::Skipped(SkipReason::Removed));
    rig.until(30.0).await;
    rig.resume("paused").await.unwrap();
    rig.until(50.0).await;
    assert_eq!(rig.starts("paused"), [1.0, 30.0, 40.0]);
}

#[apply(everywhere)]
async fn a_workflow_waits_for_its_snoozed_step() {
    let rig = Rig::with(MIDNIGHT, |builder| handlers(builder).handler("patient", patient)).await;
    let steps = [
        Step::for_handler("a", "patient"),
        Step::for_handler("b", "work").data((0.0, 0)).after(["a"]),
    ];
    assert!(rig.submit(Job::workflow("flow", steps)).await.await.outcome().is_success());
    assert_eq!(rig.timeline(), "a@0 a@10 a@20 b@20");
}

#[apply(everywhere)]
async fn the_longest_wait_is_no_error() {
    let rig = Rig::new().await;
    rig.put(rig.doing("job", async |ctx, _| {
        ctx.snooze(std::time::Duration::MAX);
        Ok(())
    }))
    .await;
    let run = rig.run_now("job").await.unwrap();
    rig.until(1.0).await;
    assert_eq!(
        rig.status_of(run.run_id()).await.next_attempt_at(),
        Some(wall(36_500.0 * 86_400.0))
    );
}

#[apply(everywhere)]
async fn a_checkpoint_reaches_the_later_attempts_of_its_own_run_only() {
    let rig = Rig::new().await;
    let job = rig.doing("job", async |ctx, _| {
        let mut seen: Vec<u32> = ctx.last_checkpoint()?.unwrap_or_default();
        seen.push(ctx.attempt());
        ctx.checkpoint(&seen).await?;
        assert!(ctx.last_checkpoint::<String>().unwrap_err().to_string().contains("is not a `"));
        assert!(
            ctx.checkpoint("x".repeat(1 << 20)).await.unwrap_err().to_string().contains("1 MiB")
        );
        ensure!(seen.len() > 1, "not yet");
        if seen.len() == 2 {
            ctx.snooze(secs(1.0));
        }
        ctx.set_output(seen);
        Ok(())
    });
    rig.put(job.retries(1)).await;
    for _ in 0..2 {
        assert_eq!(rig.run_now("job").await.unwrap().await.output(), Some(&json!([1, 2, 2])));
    }
}

#[apply(on_stores)]
async fn a_run_resumes_from_its_checkpoint_after_a_deploy() {
    async fn pages(ctx: JobContext) -> anyhow::Result<()> {
        let first = ctx.last_checkpoint()?.unwrap_or(0);
        for page in first..10 {
            tokio::select! {
                () = sleep(secs(1.0)) => ctx.checkpoint(page + 1).await?,
                why = ctx.cancelled() => bail!(why),
            }
        }
        ctx.set_output(first);
        Ok(())
    }
    let old = Rig::with(MIDNIGHT, |builder| builder.handler("pages", pages)).await;
    let run = old.submit(Job::for_handler("export", "pages")).await.run_id();
    old.until(4.5).await;
    old.shutdown().await;
    let new = old.another(|store| store, |builder| builder.handler("pages", pages)).await;
    let run = new.wait_for(run).await.unwrap();
    assert_eq!((run.output(), run.attempts(), old.elapsed()), (Some(&json!(4)), 1, 10.5));
}

#[apply(everywhere)]
async fn the_context_has_the_triggers_zone_and_the_merged_data() {
    let seen = Arc::new(Mutex::new(Vec::<(String, Value)>::new()));
    let note = {
        let seen = Arc::clone(&seen);
        move |ctx: JobContext| {
            seen.lock().unwrap().push((ctx.zone().to_string(), ctx.data()));
            async {}
        }
    };
    let rig = Rig::with(MIDNIGHT, |builder| {
        builder.zone("Europe/Berlin".parse().unwrap()).handler("note", note)
    })
    .await;
    let at =
        |second: u32, zone: &str| cron(&format!("{second} * * * * *")).zone(zone.parse().unwrap());
    let job = Job::for_handler("job", "note").data(json!({"a": 1}));
    rig.put(job.trigger(at(1, "Asia/Tokyo")).trigger(at(2, "America/Lima").data(json!({"b": 2}))))
        .await;
    rig.put(
        Job::workflow("flow", [Step::for_handler("step", "note")]).trigger(at(3, "Africa/Cairo")),
    )
    .await;
    rig.until(4.0).await;
    rig.run_now("job").await.unwrap().await;
    rig.submit(Job::for_handler("enqueued", "note")).await.await;
    let expected = json!([
        ["Asia/Tokyo", {"a": 1}], ["America/Lima", {"a": 1, "b": 2}], ["Africa/Cairo", null],
        ["Asia/Tokyo", {"a": 1}], ["Europe/Berlin", null],
    ]);
    assert_eq!(json!(*seen.lock().unwrap()), expected);
}
