//! Memory levels off. The allocator counts by thread, so each test has a one-thread runtime.

use std::time::Duration;

use scheduler_runtime::chrono::DateTime;
use scheduler_runtime::{Clock, Job, JobContext, Overlap, Scheduler, Step, Trigger};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

/// A leak of one byte for each run or cycle would exceed it.
const SLACK: i64 = 32 * 1024;

/// Plays rounds `0..warm_up`, and returns how many more bytes are in use after the rest.
fn growth(jobs: Vec<Job>, warm_up: u32, rounds: u32, round: impl AsyncFn(&Scheduler, u32)) -> i64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let mut scheduler = None;
    let play = |scheduler: &Scheduler, rounds: std::ops::Range<u32>| {
        runtime.block_on(async {
            for number in rounds {
                round(scheduler, number).await;
            }
        });
    };
    allocation_counter::measure(|| {
        let started = runtime.block_on(async {
            let builder = Scheduler::builder().clock(Clock::simulated(DateTime::UNIX_EPOCH));
            jobs.into_iter().fold(builder, |builder, job| builder.job(job)).start().await.unwrap()
        });
        play(scheduler.insert(started), 0..warm_up);
    });
    let scheduler = scheduler.unwrap();
    allocation_counter::measure(|| play(&scheduler, warm_up..warm_up + rounds)).bytes_current
}

#[test]
fn over_a_million_runs() {
    let busy = |ctx: JobContext| async move {
        let token = ctx.cancellation_token();
        token.run_until_cancelled(sleep(SECOND / 10)).await;
        ctx.set_output(ctx.attempt());
        ctx.save_data(1).unwrap();
        if ctx.attempt() == 1 { Err("once more") } else { Ok(()) }
    };
    let jobs = (0..1000).map(|index| match index % 20 {
        0 => Job::new(index.to_string(), busy)
            .retries(1)
            .backoff(SECOND / 10)
            .timeout(SECOND)
            .trigger(Trigger::fixed_rate(SECOND)),
        1 => Job::new(index.to_string(), || async { Err("no") })
            .trigger(Trigger::fixed_delay(SECOND)),
        _ => Job::new(index.to_string(), || async {})
            .trigger(Trigger::cron("* * * * * *".parse().unwrap())),
    });
    let grown = growth(jobs.collect(), 1, 1, async |scheduler, round| {
        sleep(if round == 0 { SECOND * 21 / 2 } else { SECOND * 1000 }).await;
        let runs = scheduler.job("2").await.unwrap().unwrap().stats().runs();
        assert_eq!(runs, 10 + 1000 * u64::from(round));
    });
    assert!(grown < SLACK, "{grown} bytes");
}

#[test]
fn over_a_hundred_thousand_add_and_remove_cycles() {
    // The latest 10,000 manual runs are kept, so the warm-up has several times as many.
    let grown = growth(Vec::new(), 60_000, 100_000, async |scheduler, round| {
        let id = format!("a job with a rather long id, number {round}");
        let job = Job::new(&id, || sleep(SECOND / 1000)).group(round.to_string()).data(round);
        scheduler.add(job.trigger(Trigger::after(SECOND * (86_400 + round)))).await.unwrap();
        if round % 10 == 0 || round < 59_000 {
            scheduler.run_now(&id).await.unwrap();
            sleep(SECOND / 2000).await;
        }
        scheduler.pause(&id).await.unwrap();
        scheduler.remove(&id).await.unwrap();
    });
    assert!(grown < SLACK, "{grown} bytes");
}

#[test]
fn over_a_hundred_thousand_one_shots_that_nobody_removes() {
    let grown = growth(Vec::new(), 500, 1000, async |scheduler, round| {
        for index in 0..100 {
            let job =
                Job::new(format!("{round}/{index}"), || async {}).trigger(Trigger::after(SECOND));
            scheduler.add(job).await.unwrap();
        }
        sleep(SECOND * 2).await;
    });
    assert!(grown < SLACK, "{grown} bytes");
}

#[test]
fn a_parked_job_takes_about_three_hundred_bytes() {
    let trigger = Trigger::cron("@daily".parse().unwrap());
    let grown = growth(Vec::new(), 0, 100_000, async |scheduler, index| {
        scheduler
            .add(Job::new(format!("job/{index}"), || async {}).trigger(trigger.clone()))
            .await
            .unwrap();
    });
    assert!((100..310).contains(&(grown / 100_000)), "{grown} bytes");
}

#[test]
fn over_a_hundred_thousand_enqueued_runs() {
    let grown = growth(Vec::new(), 600, 1000, async |scheduler, round| {
        let job = |index: u32| {
            let job = Job::new(format!("run {round:>30}/{index:02}"), || sleep(SECOND / 10));
            job.group(round.to_string()).data(round).trigger(Trigger::after(SECOND * (index % 3)))
        };
        let handles = scheduler.enqueue_all((0..100).map(job)).await.unwrap();
        scheduler.cancel(handles[1].run_id()).await.unwrap();
        sleep(SECOND * 3 / 2).await;
        scheduler.remove_group(round.to_string()).await.unwrap();
    });
    assert!(grown < SLACK, "{grown} bytes");
}

#[test]
fn over_a_hundred_thousand_callers_who_give_up_on_one_run() {
    let grown = growth(Vec::new(), 10, 100_000, async |scheduler, round| {
        let job = Job::new("a", || async {}).trigger(Trigger::after(SECOND * 86_400));
        assert_eq!(scheduler.enqueue(job).await.unwrap().was_duplicate(), round > 0);
    });
    assert!(grown < SLACK, "{grown} bytes");
}

#[test]
fn workflows_with_large_outputs_leave_little_more_than_the_last_run() {
    const OUTPUT_BYTES: usize = 100 << 10;
    let write = |ctx: JobContext| async move { ctx.set_output("x".repeat(OUTPUT_BYTES)) };
    let steps = (0..1000).map(|index| Step::new(index.to_string(), write));
    let job = Job::workflow("export", steps).overlap(Overlap::Allow);
    let grown = growth(vec![job], 0, 1, async |scheduler, _| {
        // The last two end together, and no later run comes to tidy up after them.
        for together in [1, 2] {
            let mut handles = Vec::new();
            for _ in 0..together {
                handles.push(scheduler.run_now("export").await.unwrap());
            }
            for handle in handles {
                assert!(handle.await.outcome().is_success());
            }
        }
        sleep(SECOND).await;
    });
    assert!(grown < 1100 * OUTPUT_BYTES as i64, "{grown} bytes");
}
