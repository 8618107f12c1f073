//! Running past slots again.

use std::ops::Range;

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{Calendar, Limit, Overlap, Trigger, WaitsFor};

use super::*;

fn minutely() -> Trigger {
    cron("0 * * * * *")
}

/// From so many minutes before the start, to so many.
fn minutes_ago(from: u32, to: u32) -> Range<DateTime<Utc>> {
    wall(0.0) - secs(60.0) * from..wall(0.0) - secs(60.0) * to
}

async fn covered(ctx: JobContext) {
    ctx.set_output((ctx.previous_scheduled_at(), ctx.scheduled_at()));
}

#[apply(everywhere)]
async fn the_slots_run_in_order_with_their_triggers_data_and_the_schedule_stays() {
    let rig = rig().await;
    let echo = |ctx: JobContext, State(log): State<Log>| async move {
        log.note(&ctx);
        ctx.set_output((ctx.trigger_id(), ctx.data(), ctx.zone().to_string()));
        tokio::time::sleep(secs(1.0)).await;
    };
    let late = cron("30 * * * * *").id("late").data("half").zone("Asia/Tokyo".parse().unwrap());
    let job = Job::new("a", echo).trigger(minutely().max_runs(1)).trigger(late).trigger(once(9e3));
    rig.put(job).await;
    let slots = rig.preview_backfill("a", minutes_ago(3, 1)).await.unwrap();
    assert_eq!((rig.starts("a").len(), slots.len()), (0, 4));

    let mut ends = Vec::new();
    for run in rig.backfill("a", minutes_ago(3, 1)).await.unwrap() {
        ends.push(run.await);
    }
    assert_eq!(Vec::from_iter(ends.iter().map(|run| run.info().scheduled_at())), slots);
    assert_eq!(ends[0].output(), Some(&json!(["0", null, "UTC"])));
    assert_eq!(ends[1].output(), Some(&json!(["late", "half", "Asia/Tokyo"])));
    rig.until(61.5).await;
    assert_eq!(rig.slots("a"), [-180.0, -150.0, -120.0, -90.0, 30.0, 60.0]);
    assert_eq!(rig.starts("a"), [0.0, 1.0, 2.0, 3.0, 30.0, 60.0]);
}

#[apply(everywhere)]
async fn a_slot_that_comes_meanwhile_goes_next_and_neither_is_skipped_nor_cancels_it() {
    for overlap in [Overlap::Skip, Overlap::Queue, Overlap::Replace, Overlap::QueueAll] {
        let rig = rig().await;
        rig.put(task("a", 25.0).trigger(minutely()).overlap(overlap)).await;
        rig.backfill("a", minutes_ago(40, 0)).await.unwrap();
        rig.until(130.0).await;
        assert_eq!(rig.slots("a"), [-2400.0, -2340.0, -2280.0, 60.0, -2220.0, 120.0], "{overlap}");
        assert_eq!(rig.outcomes(), vec![Outcome::Succeeded; 5]);
    }
}

#[apply(everywhere)]
async fn a_manual_run_behind_it_does_not_have_the_slots_skipped() {
    let rig = rig().await;
    rig.put(task("a", 25.0).trigger(minutely())).await;
    rig.backfill("a", minutes_ago(5, 0)).await.unwrap();
    rig.run_now("a").await.unwrap();
    rig.until(176.0).await;
    assert_eq!(rig.slots("a"), [-300.0, -240.0, -180.0, 60.0, -120.0, 120.0, -60.0, 0.0]);
}

#[apply(everywhere)]
async fn it_gets_its_turns_in_a_job_that_always_has_a_slot_waiting() {
    let rig = rig().await;
    rig.put(task("a", 70.0).trigger(minutely()).overlap(Overlap::Queue)).await;
    rig.until(61.0).await;
    rig.backfill("a", minutes_ago(2, 0)).await.unwrap();
    rig.until(341.0).await;
    assert_eq!(rig.slots("a"), [60.0, -120.0, 180.0, -60.0, 300.0]);
}

#[apply(everywhere)]
async fn it_keeps_to_the_jobs_policies_limits_and_pause() {
    let rig =
        Rig::with(MIDNIGHT, |own| handlers(own).limit(Limit::new("two").concurrency(2))).await;
    let job = flaky("a", 1.0, 1).trigger(minutely()).max_concurrent(3).limit("two");
    rig.put(job.retries(1).backoff(secs(10.0))).await;
    rig.pause("a").await.unwrap();
    let runs = rig.backfill("a", minutes_ago(4, 0)).await.unwrap();
    rig.until(5.0).await;
    assert_eq!(rig.standing(runs[0].run_id()).await.1, Some(WaitsFor::Resume));
    rig.resume("a").await.unwrap();
    for run in runs {
        assert!(run.await.outcome().is_success());
    }
    assert_eq!((&rig.starts("a")[..4], rig.starts("a").len()), (&[5.0, 5.0, 6.0, 6.0][..], 5));
}

#[apply(everywhere)]
async fn cancelling_it_spares_the_jobs_other_runs() {
    let rig = rig().await;
    let job = rig.doing("a", async |ctx, earlier| match earlier {
        0 => Err(ctx.cancelled().await.into()),
        _ => Ok(()),
    });
    rig.put(job.trigger(minutely())).await;
    let runs = rig.backfill("a", minutes_ago(50, 0)).await.unwrap();
    let manual = rig.run_now("a").await.unwrap();
    rig.until(1.0).await;
    assert_eq!(rig.info("a").await.backfill_runs(), 50);
    assert_eq!(rig.cancel_backfill("a").await.unwrap(), 50);
    for run in runs {
        assert_eq!(run.await.outcome(), &REQUESTED);
    }
    assert!(manual.await.outcome().is_success());
    assert_eq!((rig.starts("a"), rig.cancel_backfill("a").await.unwrap()), (vec![0.0, 1.0], 0));
}

#[apply(everywhere)]
async fn a_range_that_is_too_long_or_makes_no_sense_is_refused_and_queues_nothing() {
    let rig = rig().await;
    rig.put(task("a", 0.0).trigger(minutely())).await;
    rig.put(task("drifting", 0.0).trigger(rate(60.0))).await;
    rig.pause("a").await.unwrap();
    for (id, range, why) in [
        ("a", minutes_ago(10_001, 0), "the range has more than 10,000 slots"),
        ("a", minutes_ago(1, 2), "the range doesn't end after it begins"),
        ("a", wall(1.0)..wall(900.0), "the range must begin between 1970 and now"),
        ("a", DateTime::<Utc>::MIN_UTC..DateTime::<Utc>::MAX_UTC, "between 1970 and now"),
        ("drifting", minutes_ago(9, 0), "it has no trigger whose past slots are known"),
        ("b", minutes_ago(9, 0), r#"there is no job "b""#),
    ] {
        let error = rig.backfill(id, range.clone()).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!(rig.preview_backfill(id, range).await.unwrap_err().to_string(), error);
    }
    assert_eq!(rig.info("a").await.backfill_runs(), 0);

    let up_to_now = minutes_ago(9_999, 0).start..DateTime::<Utc>::MAX_UTC;
    assert_eq!(rig.backfill("a", up_to_now).await.unwrap().len(), 10_000);
    assert_eq!(rig.backfill("a", minutes_ago(1, 0)).await.unwrap_err().kind(), ErrorKind::LineFull);
    assert_eq!(rig.cancel_backfill("a").await.unwrap(), 10_000);
}

#[apply(everywhere)]
async fn the_previous_slot_follows_clock_changes_calendars_and_anchors() {
    let rig = rig().await;
    let berlin = || cron("0 0 6 * * *").zone("Europe/Berlin".parse().unwrap());
    let weekend = Calendar::new().exclude_days("SAT,SUN".parse().unwrap());
    for (trigger, slot, previous) in [
        (berlin(), "2026-10-25T05:00:00Z", Some("2026-10-24T04:00:00Z")),
        (berlin().calendar(weekend), "2026-10-26T05:00:00Z", Some("2026-10-23T04:00:00Z")),
        (berlin().start(time("2026-10-25T00:00:00Z")), "2026-10-25T05:00:00Z", None),
        (cron("0 0 0 29 2 *"), "2024-02-29T00:00:00Z", Some("2020-02-29T00:00:00Z")),
        (
            rate(7200.0).anchor(time("2026-01-01T01:00:00Z")),
            "2026-03-01T03:00:00Z",
            Some("2026-03-01T01:00:00Z"),
        ),
    ] {
        rig.replace(Job::new("a", covered).trigger(trigger.clone())).await.unwrap();
        rig.replace(Job::workflow("w", [Step::new("s", covered)]).trigger(trigger)).await.unwrap();
        let run = async |id| {
            rig.backfill(id, time(slot)..time(slot) + secs(1.0)).await.unwrap().remove(0).await
        };
        assert_eq!(run("a").await.output(), Some(&json!([previous, slot])));
        assert_eq!(rig.output(&run("w").await, "s").await, json!([previous, slot]));
    }
}

#[apply(everywhere)]
async fn an_ordinary_run_has_the_previous_slot_unless_that_cannot_be_known() {
    let rig = rig().await;
    for (id, trigger) in [("cron", minutely()), ("rate", rate(60.0)), ("delay", delay(60.0))] {
        rig.put(Job::new(id, covered).trigger(trigger)).await;
    }
    rig.until(61.0).await;
    for (id, previous) in [("cron", Some(wall(0.0))), ("rate", Some(wall(0.0))), ("delay", None)] {
        let page = rig.runs(all().job(id)).await.unwrap();
        assert_eq!(page.runs()[0].output(), Some(&json!([previous, wall(60.0)])), "{id}");
    }
}
