//! What only real threads can show. Each test waits on a condition and measures no time; the
//! patience below only turns a hang into a failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use scheduler_runtime::chrono::Utc;
use scheduler_runtime::{
    Job, JobContext, Next, Outcome, Overlap, Scheduler, SkipReason, State, Trigger, blocking,
};

use crate::rig::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// Blocks the thread.
    fn reaches(&self, target: usize) -> bool {
        let start = Instant::now();
        while self.get() < target && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.get() >= target
    }
}

async fn count(State(count): State<Count>) {
    count.add();
}

async fn start(jobs: impl IntoIterator<Item = Job>) -> (Scheduler, Count) {
    let count = Count::default();
    let builder = jobs
        .into_iter()
        .fold(Scheduler::builder().state(count.clone()), |builder, job| builder.job(job));
    (builder.start().await.unwrap(), count)
}

async fn assert_none_gave_up(scheduler: Scheduler, ids: impl IntoIterator<Item = String>) {
    for id in ids {
        while scheduler.job(&id).await.unwrap().unwrap().stats().runs() == 0 {
            tokio::time::sleep(secs(0.001)).await;
        }
        assert_eq!(scheduler.job(&id).await.unwrap().unwrap().stats().last_error(), None);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn while_one_job_blocks_its_thread_all_the_others_due_with_it_start() {
    for (total, position) in [(2, 0), (10_000, 0), (10_000, 300), (10_000, 5_000)] {
        let jobs = (0..total).map(|index| {
            let job = match index {
                _ if index == position => {
                    Job::new("blocker", move |State(count): State<Count>| async move {
                        assert!(count.reaches(total - 1))
                    })
                }
                _ if index % 7 == 0 => Job::new(index.to_string(), |state| async {
                    count(state).await;
                    tokio::task::yield_now().await;
                }),
                _ => Job::new(index.to_string(), count),
            };
            job.trigger(once(0.05))
        });
        assert_none_gave_up(start(jobs).await.0, ["blocker".to_owned()]).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lone_job_that_blocks_does_not_stop_the_timers_of_later_ones() {
    let blocker =
        Job::new("blocker", |State(count): State<Count>| async move { assert!(count.reaches(20)) });
    let ticker = Job::new("ticker", count).trigger(delay(0.002).initial_delay(secs(0.1)));
    assert_none_gave_up(
        start([blocker.trigger(rate(3600.0).initial_delay(secs(0.05))), ticker]).await.0,
        ["blocker".to_owned()],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn workers_are_added_while_runs_block_in_place() {
    let meet = |State(count): State<Count>| async move {
        count.add();
        assert!(tokio::task::block_in_place(|| count.reaches(50)));
    };
    let ids = || (0..50).map(|index| index.to_string());
    assert_none_gave_up(
        start(ids().map(|id| Job::new(id, meet).trigger(once(0.01)))).await.0,
        ids(),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_run_starts_after_pause_or_remove_returns() {
    let (scheduler, seen) = start([]).await;
    for round in 0..300 {
        let job = Job::new("a", count);
        let before = seen.get();
        scheduler
            .add((0..20).map(|_| rate(0.001)).fold(job.overlap(Overlap::Allow), Job::trigger))
            .await
            .unwrap();
        while seen.get() == before {
            std::thread::yield_now();
        }
        if round % 2 == 0 { scheduler.pause("a").await } else { scheduler.remove("a").await }
            .unwrap();
        let at_return = seen.get();
        tokio::time::sleep(secs(0.002)).await;
        assert_eq!(seen.get(), at_return, "round {round}");
        _ = scheduler.remove("a").await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn runs_never_overlap_while_many_tasks_manage_their_job() {
    let (inside, overlaps) = (Arc::new(AtomicBool::new(false)), Count::default());
    let found = overlaps.clone();
    let job = Job::new("a", move |State(count): State<Count>| {
        let (inside, found) = (Arc::clone(&inside), found.clone());
        async move {
            if inside.swap(true, SeqCst) {
                found.add();
            }
            tokio::task::yield_now().await;
            count.add();
            inside.store(false, SeqCst);
        }
    });
    let job = job.trigger(rate(0.001)).trigger(delay(0.001));
    let (scheduler, runs) = start([job.clone()]).await;
    let managers = (0..4).map(|first| {
        let (scheduler, job, runs) = (scheduler.clone(), job.clone(), runs.clone());
        tokio::spawn(async move {
            for step in (first..).take_while(|_| runs.get() < 2000) {
                _ = match step % 7 {
                    0 => scheduler.remove("a").await,
                    1 => scheduler.replace(job.clone()).await,
                    2 => scheduler.pause("a").await,
                    3 => scheduler.resume("a").await,
                    4 => scheduler.add_trigger("a", Trigger::at(Utc::now())).await.map(drop),
                    _ => scheduler.run_now("a").await.map(drop),
                };
                tokio::task::yield_now().await;
            }
        })
    });
    tokio::time::timeout(PATIENCE, futures::future::try_join_all(managers)).await.unwrap().unwrap();
    assert!(scheduler.shutdown().await.is_clean());
    assert_eq!(overlaps.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn runs_that_end_at_once_need_no_task_and_parked_jobs_have_none() {
    let rig = Rig::new().await;
    let tasks = Arc::new(std::sync::Mutex::new(std::collections::HashSet::new()));
    for index in 0..5_000 {
        let tasks = Arc::clone(&tasks);
        let job = Job::new(index.to_string(), move || {
            tasks.lock().unwrap().insert(tokio::task::id());
            tokio::task::coop::consume_budget()
        });
        rig.put(job.trigger(rate(10.0))).await;
    }
    rig.until(1.0).await;
    assert_eq!(tasks.lock().unwrap().len(), 1);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_function_runs_off_the_async_thread_and_virtual_time_waits_for_it() {
    let rig = Rig::new().await;
    let home = std::thread::current().id();
    let job = blocking(move |ctx: JobContext, State(log): State<Log>| {
        std::thread::sleep(secs(0.005));
        assert_ne!(std::thread::current().id(), home);
        assert_ne!(log.note(&ctx), 1, "the second");
    });
    rig.put(Job::new("a", job).trigger(rate(60.0))).await;
    rig.until(150.0).await;
    assert_eq!(rig.starts("a"), [0.0, 60.0, 120.0]);
    assert_eq!(
        rig.outcomes().iter().map(Outcome::is_success).collect::<Vec<_>>(),
        [true, false, true]
    );
}

/// A plain function that counts one, and returns an error once the count reaches two.
fn held() -> Job {
    Job::new(
        "a",
        blocking(|ctx: JobContext, State(count): State<Count>| {
            count.add();
            count.reaches(2);
            Err(ctx.is_cancelled())
        }),
    )
}

async fn advance_seconds(seconds: u32) {
    for _ in 0..seconds * 10 {
        tokio::time::advance(secs(0.1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_function_keeps_its_overlap_slot_until_it_returns() {
    let impatient = |_, next: Next| async {
        tokio::time::timeout(secs(1.0), next.run()).await.unwrap_or(Outcome::TimedOut)
    };
    for job in [held().timeout(secs(1.0)), held().middleware(impatient)] {
        let count = Count::default();
        let rig = Rig::with(MIDNIGHT, |builder| builder.state(count.clone())).await;
        rig.put(job.trigger(cron("5 * * * * *"))).await;
        let run = rig.run_now("a").await.unwrap();
        advance_seconds(1).await;
        assert!(count.reaches(1));
        advance_seconds(9).await;
        assert_eq!(rig.skips(), [(5.0, SkipReason::Overlap)]);
        count.add();
        assert_eq!(run.await.outcome(), &Outcome::TimedOut);
        rig.shutdown().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn shutdown_abandons_what_holds_a_thread() {
    let count = Count::default();
    let blocker = Job::new("b", |State(count): State<Count>| async move {
        count.add();
        count.reaches(3);
    });
    let plain = Job::new(
        "a",
        blocking(|State(count): State<Count>| {
            count.add();
            count.reaches(3);
        }),
    );
    let builder = Scheduler::builder().state(count.clone()).shutdown_timeout(secs(0.01));
    let scheduler = builder
        .job(plain.trigger(once(0.0)))
        .job(blocker.trigger(once(0.01)))
        .start()
        .await
        .unwrap();
    assert!(count.reaches(2));
    let report = scheduler.shutdown().await;
    count.add();
    assert_eq!(report.abandoned().iter().map(|run| run.job_id()).collect::<Vec<_>>(), ["a", "b"]);
    assert!(!report.is_clean());
}

#[test]
fn a_plain_function_that_waits_for_a_thread_is_withdrawn_with_its_job() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(1)
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(async {
        let (scheduler, count) = start([held().trigger(once(0.0)), held().id("b")]).await;
        assert!(count.reaches(1));
        let waiting = scheduler.run_now("b").await.unwrap();
        while scheduler.job("b").await.unwrap().unwrap().running().is_empty() {
            tokio::task::yield_now().await;
        }
        scheduler.remove("b").await.unwrap();
        count.add();
        assert_eq!(
            (waiting.await.outcome(), count.get()),
            (&Outcome::Skipped(SkipReason::Removed), 2)
        );
    });
}

#[tokio::test]
async fn a_slow_job_loses_no_slot_of_two_triggers_that_are_due_together() {
    let slow = |state| async {
        std::thread::sleep(secs(0.002));
        count(state).await;
    };
    let (scheduler, runs) = start([Job::new("a", slow)]).await;
    scheduler.run_now("a").await.unwrap().await;
    let job = Job::new("a", slow).trigger(rate(3600.0)).trigger(rate(3600.0).data(1));
    scheduler.replace(job).await.unwrap();
    assert!(tokio::task::spawn_blocking(move || runs.reaches(3)).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn runs_that_suspend_briefly_pass_their_tasks_on() {
    let rig = Rig::new().await;
    let tasks = Arc::new(std::sync::Mutex::new(Vec::new()));
    for index in 0..20_000 {
        let tasks = Arc::clone(&tasks);
        let job = Job::new(index.to_string(), move || {
            let (tasks, first) = (Arc::clone(&tasks), tokio::task::id());
            async move {
                tokio::task::yield_now().await;
                tasks.lock().unwrap().push((first, tokio::task::id()));
            }
        });
        rig.put(job.trigger(once(0.0))).await;
    }
    rig.until(1.0).await;
    let tasks = tasks.lock().unwrap();
    assert_eq!(tasks.iter().filter(|(before, after)| before == after).count(), 20_000);
    assert!(tasks.iter().collect::<std::collections::HashSet<_>>().len() < 2_000);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_run_that_blocks_through_shutdown_is_dropped_at_its_first_await() {
    struct Dropped(Count);
    impl Drop for Dropped {
        fn drop(&mut self) {
            self.0.add();
        }
    }
    let count = Count::default();
    let job = Job::new("a", |State(count): State<Count>| async move {
        let _dropped = Dropped(count.clone());
        count.add();
        count.reaches(2);
        std::future::pending::<()>().await;
    });
    let builder = Scheduler::builder().state(count.clone()).shutdown_timeout(secs(0.01));
    let scheduler = builder.job(job.trigger(once(0.01)).retries(1)).start().await.unwrap();
    assert!(count.reaches(1));
    assert_eq!(scheduler.shutdown().await.abandoned().len(), 1);
    count.add();
    assert!(count.reaches(3));
}
