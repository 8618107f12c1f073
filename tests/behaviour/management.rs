use scheduler_runtime::{
    ErrorKind, Event, Job, JobChange, JobContext, JobState, Outcome, Scheduler, SkipReason, State,
    Trigger,
};

use crate::rig::*;

fn changes(rig: &Rig) -> Vec<JobChange> {
    let change =
        |event| if let Event::JobChanged { change, .. } = event { Some(change) } else { None };
    rig.drain().into_iter().filter_map(change).collect()
}

#[apply(everywhere)]
async fn a_removed_job_finishes_its_run_and_starts_no_other() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.0).trigger(rate(1.0))).await;
    rig.until(1.5).await;
    let waiting = rig.run_now("a").await.unwrap();
    rig.remove("a").await.unwrap();
    assert_eq!(
        (waiting.await.outcome(), rig.elapsed()),
        (&Outcome::Skipped(SkipReason::Removed), 1.5)
    );
    assert!(rig.job("a").await.unwrap().is_none());
    rig.until(10.0).await;
    assert_eq!(rig.starts("a"), [0.0]);
    assert_eq!(rig.outcomes().last(), Some(&Outcome::Succeeded));
}

#[apply(everywhere)]
async fn a_job_added_again_does_not_overlap_its_old_run_or_reuse_its_ids() {
    let rig = Rig::new().await;
    let mut ids = std::collections::HashSet::new();
    for second in [1.0, 10.0, 20.0] {
        rig.put(rig.lasting("a", 3.0)).await;
        assert!(ids.insert(rig.run_now("a").await.unwrap().run_id()));
        rig.until(second).await;
        rig.remove("a").await.unwrap();
    }
    assert_eq!(rig.starts("a"), [0.0, 3.0, 10.0]);
}

#[apply(everywhere)]
async fn a_pause_drops_the_waiting_slot_and_holds_other_waiting_runs() {
    let rig = Rig::new().await;
    rig.put(rig.lasting("a", 3.0).trigger(rate(2.0).max_runs(2))).await;
    rig.until(2.5).await;
    rig.run_now("a").await.unwrap();
    rig.pause("a").await.unwrap();
    let info = rig.info("a").await;
    assert_eq!((info.state(), info.next_time(), info.running().len()), (JobState::Paused, None, 1));
    assert_eq!(rig.skips(), [(2.0, SkipReason::Paused)]);
    rig.until(10.5).await;
    rig.resume("a").await.unwrap();
    rig.until(30.0).await;
    assert_eq!((rig.starts("a"), rig.slots("a")), (vec![0.0, 10.5, 13.5], vec![0.0, 2.5, 12.0]));
}

#[apply(everywhere)]
async fn a_pause_that_no_slot_falls_in_loses_nothing() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(2.0))).await;
    for second in [0.0, 0.5, 1.0] {
        if second > 0.0 {
            rig.until(second).await;
        }
        rig.pause("a").await.unwrap();
        rig.resume("a").await.unwrap();
    }
    rig.until(4.5).await;
    assert_eq!(rig.starts("a"), [0.0, 2.0, 4.0]);
}

#[apply(everywhere)]
async fn a_paused_job_can_still_be_run_by_hand() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(cron("* * * * * *"))).await;
    rig.pause("a").await.unwrap();
    rig.until(5.5).await;
    assert!(rig.run_now("a").await.unwrap().await.outcome().is_success());
    rig.until(10.0).await;
    assert_eq!(rig.starts("a"), [5.5]);
}

#[apply(everywhere)]
async fn pauses_of_job_group_and_scheduler_are_each_undone_on_their_own() {
    let rig = Rig::new().await;
    let every_second = |id| rig.quick(id).trigger(cron("* * * * * *"));
    rig.put(every_second("own").group("g")).await;
    rig.put(every_second("member").group("g")).await;
    rig.put(every_second("outsider")).await;
    rig.pause("own").await.unwrap();
    assert_eq!(rig.pause_group("g").await.unwrap(), 2);
    rig.put(every_second("newcomer").group("g")).await;
    rig.until(1.5).await;
    rig.pause_all().await.unwrap();
    rig.until(2.5).await;
    rig.resume_all().await.unwrap();
    rig.until(3.5).await;
    assert_eq!(rig.resume_group("g").await.unwrap(), 3);
    rig.until(4.5).await;
    assert_eq!(rig.remove_group("g").await.unwrap(), 3);
    rig.until(5.5).await;
    assert_eq!(rig.starts("own"), [0.0; 0]);
    assert_eq!([rig.starts("member"), rig.starts("newcomer")], [[4.0]; 2]);
    assert_eq!(rig.starts("outsider"), [1.0, 3.0, 4.0, 5.0]);
}

#[apply(everywhere)]
async fn replacing_a_job_by_an_identical_one_changes_nothing() {
    let rig = Rig::new().await;
    let job = || {
        let triggers =
            [rate(2.0).max_runs(4), Trigger::at(wall(1.0)).end(wall(1.0)), cron("5 0 0 * * *")];
        triggers
            .into_iter()
            .fold(rig.lasting("a", 0.3).data([1, 2]).group("g").retries(1), Job::trigger)
    };
    rig.put(job()).await;
    for tenth in 0..100 {
        rig.replace(job()).await.unwrap();
        rig.until(f64::from(tenth) / 10.0).await;
    }
    assert_eq!(rig.starts("a"), [0.0, 1.0, 2.0, 4.0, 5.0, 6.0]);
    assert_eq!(changes(&rig), [JobChange::Added]);
}

#[apply(everywhere)]
async fn a_replacement_keeps_unchanged_triggers_statistics_and_the_pause() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(4.0)).trigger(cron("3 * * * * *"))).await;
    rig.until(1.0).await;
    rig.pause("a").await.unwrap();
    rig.replace(rig.quick("a").trigger(rate(4.0)).trigger(cron("6 * * * * *"))).await.unwrap();
    let info = rig.info("a").await;
    assert_eq!((info.state(), info.stats().runs()), (JobState::Paused, 1));
    rig.resume("a").await.unwrap();
    rig.until(9.0).await;
    rig.remove("a").await.unwrap();
    assert_eq!(rig.starts("a"), [0.0, 4.0, 6.0, 8.0]);
    use JobChange::*;
    assert_eq!(changes(&rig), [Added, Paused, Updated, Resumed, Removed]);
}

#[apply(everywhere)]
async fn a_refused_replacement_leaves_the_old_job_running() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(2.0))).await;
    rig.until(1.0).await;
    for bad in [rate(0.0), rate(1.0).end(wall(0.0))] {
        assert_eq!(
            rig.replace(rig.quick("a").trigger(bad)).await.unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
    rig.until(4.5).await;
    assert_eq!(rig.starts("a"), [0.0, 2.0, 4.0]);
}

#[apply(everywhere)]
async fn triggers_come_and_go_without_disturbing_the_others() {
    let rig = Rig::new().await;
    rig.put(rig.quick("a").trigger(rate(10.0)).trigger(rate(4.0).initial_delay(secs(3.0)))).await;
    rig.until(8.0).await;
    rig.remove_trigger("a", "0").await.unwrap();
    assert_eq!(rig.add_trigger("a", once(1.0)).await.unwrap(), "2");
    assert_eq!(rig.add_trigger("a", once(6.0).id("late")).await.unwrap(), "late");
    assert_eq!(
        rig.add_trigger("a", once(1.0).id("1")).await.unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
    assert_eq!(
        rig.add_trigger("a", rate(1.0).end(wall(0.0))).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(rig.remove_trigger("a", "0").await.unwrap_err().kind(), ErrorKind::NotFound);
    let info = rig.info("a").await;
    let next: Vec<_> = info
        .triggers()
        .iter()
        .map(|trigger| (trigger.id(), trigger.next_time().unwrap()))
        .collect();
    assert_eq!(next, [("1", wall(11.0)), ("2", wall(9.0)), ("late", wall(14.0))]);
    rig.until(16.0).await;
    assert_eq!(rig.starts("a"), [0.0, 3.0, 7.0, 9.0, 11.0, 14.0, 15.0]);
}

fn self_managing(id: &str) -> Job {
    Job::new(id, manage_itself)
}

async fn manage_itself(
    ctx: JobContext,
    scheduler: Scheduler,
    State(log): State<Log>,
) -> Result<(), scheduler_runtime::Error> {
    log.note(&ctx);
    match ctx.job_id() {
        "removes" => scheduler.remove("removes").await,
        "pauses" => scheduler.pause("pauses").await,
        "cancels" => scheduler.cancel(ctx.run_id()).await,
        id => {
            scheduler.replace(self_managing(id).trigger(Trigger::at(ctx.now() + secs(3.0)))).await
        }
    }
}

#[apply(everywhere)]
async fn a_job_can_remove_pause_cancel_or_replace_itself() {
    let rig = Rig::new().await;
    for id in ["removes", "pauses", "cancels", "replaces"] {
        rig.put(self_managing(id).trigger(delay(4.0))).await;
    }
    rig.until(7.0).await;
    assert_eq!([rig.starts("removes"), rig.starts("pauses")], [[0.0]; 2]);
    assert_eq!(
        (rig.starts("cancels"), rig.starts("replaces")),
        (vec![0.0, 4.0], vec![0.0, 3.0, 6.0])
    );
    for event in rig.drain() {
        if let Event::Finished(run) = event {
            assert_eq!((run.outcome(), run.duration()), (&Outcome::Succeeded, secs(0.0)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_thousand_finished_dynamic_jobs_are_kept() {
    let declared = Job::new("declared", || async {}).trigger(once(0.0));
    let rig = Rig::with(MIDNIGHT, |builder| builder.job(declared)).await;
    rig.put(rig.quick("revived").trigger(once(0.0))).await;
    rig.until(0.5).await;
    rig.add_trigger("revived", cron("@yearly")).await.unwrap();
    for index in 0..1500 {
        rig.put(Job::new(index.to_string(), || async {}).trigger(once(1.0))).await;
    }
    rig.until(2.0).await;
    assert!(rig.job("499").await.unwrap().is_none());
    assert_eq!(rig.info("500").await.stats().last_outcome(), Some(&Outcome::Succeeded));
    assert_eq!(rig.info("declared").await.state(), JobState::Finished);
    assert_eq!(rig.info("revived").await.state(), JobState::Scheduled);
}

#[apply(everywhere)]
async fn a_removed_jobs_run_leaves_no_mark_on_the_job_that_takes_its_id() {
    for fails in [false, true] {
        let rig = Rig::new().await;
        let old = rig.doing("a", move |ctx, _| async move {
            ctx.save_data("old")?;
            tokio::time::sleep(secs(2.0)).await;
            anyhow::ensure!(!fails);
            Ok(())
        });
        rig.put(old.retries(9).trigger(once(0.0))).await;
        rig.until(1.0).await;
        rig.remove("a").await.unwrap();
        rig.put(rig.quick("a")).await;
        rig.until(60.0).await;
        let info = rig.info("a").await;
        assert_eq!((rig.starts("a"), info.data(), info.stats().runs()), (vec![0.0], None, 0));
    }
}

#[apply(everywhere)]
async fn a_finished_job_starts_afresh_when_replaced_by_a_different_one_but_an_at_fires_once() {
    let rig = Rig::new().await;
    for (second, data) in [(10.0, 1), (20.0, 1), (30.0, 2)] {
        rig.replace(rig.quick("after").data(data).trigger(once(1.0))).await.unwrap();
        rig.replace(rig.quick("at").data(data).trigger(Trigger::at(wall(1.0)))).await.unwrap();
        rig.until(second).await;
    }
    assert_eq!((rig.starts("after"), rig.starts("at")), (vec![1.0, 21.0], vec![1.0]));
}

#[tokio::test(start_paused = true)]
async fn ended_triggers_give_way_to_new_ones() {
    let rig = Rig::new().await;
    rig.put(Job::new("a", || async {}).trigger(cron("@yearly"))).await;
    for second in 1..=1100 {
        let trigger = if second > 1090 { once(0.5).id("again") } else { once(0.5) };
        rig.add_trigger("a", trigger).await.unwrap();
        rig.until(second.into()).await;
    }
    let info = rig.info("a").await;
    assert_eq!(
        (info.stats().succeeded(), info.triggers().len(), info.triggers()[0].id()),
        (1100, 1024, "0")
    );
}

#[apply(everywhere)]
async fn a_handlers_destructor_may_use_the_scheduler_or_panic() {
    struct Awkward(Scheduler);
    impl Drop for Awkward {
        fn drop(&mut self) {
            _ = futures::FutureExt::now_or_never(self.0.job("other"));
            panic!("dropping");
        }
    }
    let rig = Rig::new().await;
    for id in ["a", "b", "c"] {
        let awkward = Awkward(rig.scheduler.clone());
        let handler = move || {
            std::hint::black_box(&awkward);
            async {}
        };
        rig.put(Job::new(id, handler).group("g")).await;
    }
    rig.replace(rig.quick("a").group("g")).await.unwrap();
    assert_eq!(rig.remove_group("g").await.unwrap(), 3);
    assert_eq!(rig.count_jobs(Default::default()).await.unwrap(), 0);
}

#[apply(everywhere)]
async fn a_trigger_keeps_its_progress_when_a_replacement_moves_it() {
    let rig = Rig::new().await;
    let kept =
        || [Trigger::at(wall(1.0)), rate(4.0).max_runs(3), once(2.0).end(wall(2.0))].into_iter();
    rig.put(kept().fold(rig.quick("a").trigger(cron("@yearly")), Job::trigger)).await;
    rig.until(5.0).await;
    rig.replace(kept().rev().fold(rig.quick("a"), Job::trigger)).await.unwrap();
    rig.until(60.0).await;
    rig.replace(kept().fold(rig.quick("a").retries(1), Job::trigger)).await.unwrap();
    rig.until(120.0).await;
    assert_eq!(rig.starts("a"), [0.0, 1.0, 2.0, 4.0, 8.0]);
    assert_eq!(
        rig.info("a").await.triggers().iter().map(|trigger| trigger.id()).collect::<Vec<_>>(),
        ["0", "1", "2"]
    );
}
