//! The one task that sleeps. It releases due seats and sees that there are workers to take them,
//! and never runs a user's code, so it stays free to notice when the workers are stuck.

use std::pin::Pin;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Now, Timeline};
use tokio::sync::watch;
use tokio::time::Sleep;

use super::timer_queue::TimerQueue;
use super::worker;
use crate::backend::engine::Engine;

/// How often the system's wall clock is checked for a step while something waits on it.
const STEP_CHECK: Micros = 500_000;

/// Well inside the span of Tokio's timer wheel.
const LONGEST_SLEEP: Micros = 30 * 86_400 * 1_000_000;

/// How often workers are checked on while seats are waiting for them.
const STALL_CHECK: Micros = 1_000;

/// With runs any shorter, a second worker would spend its time contending for the agenda.
const WORTH_SHARING: Micros = 2;

pub(crate) struct Driver {
    engine: Arc<Engine>,
    sleep: Pin<Box<Sleep>>,
    steps: Option<watch::Receiver<()>>,
    /// For each agenda whose ready seats outnumber its new workers.
    progress: Box<[Option<Progress>]>,
}

/// Where an agenda stood when it was last checked on.
#[derive(Clone, Copy)]
struct Progress {
    since: Micros,
    round: u32,
    taken: u64,
}

impl Driver {
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self {
            engine: Arc::clone(engine),
            // Made here, so that a runtime without timers panics in the caller and not unseen.
            sleep: Box::pin(tokio::time::sleep_until(engine.clock.instant_of(0))),
            steps: engine.clock.announced_steps(),
            progress: vec![None; engine.timer_queues.len()].into(),
        }
    }

    /// Returns when shutdown begins.
    pub async fn run(mut self) {
        let engine = Arc::clone(&self.engine);
        let mut stopping = std::pin::pin!(engine.shutdown.begun());
        while !engine.shutdown.has_begun() {
            let now = engine.clock.sync();
            let wait = self.dispatch(now);
            if let Some(wait) = wait {
                self.sleep
                    .as_mut()
                    .reset(engine.clock.instant_of(now.steady + wait.min(LONGEST_SLEEP)));
            }
            let stepped = async { self.steps.as_mut()?.changed().await.ok() };
            tokio::select! {
                biased;
                () = engine.replan.notified() => {}
                () = &mut self.sleep, if wait.is_some() => {}
                Some(()) = stepped => {}
                () = &mut stopping => {}
            }
        }
    }

    /// Releases the due seats and hires workers for them. Returns how long it may sleep.
    fn dispatch(&mut self, now: Now) -> Option<Micros> {
        let engine = &self.engine;
        let longest_on_wall = if self.steps.is_some() { LONGEST_SLEEP } else { STEP_CHECK };
        let busy: usize =
            engine.timer_queues.iter().map(|timer_queue| timer_queue.0.lock().workers).sum();
        let mut idle_threads = engine.timer_queues.len().saturating_sub(busy);
        let (mut wait, mut has_hired) = (None, false);
        for (index, watch) in self.progress.iter_mut().enumerate() {
            let mut timer_queue = engine.timer_queues[index].0.lock();
            timer_queue.release(now);
            let wanted = workers_wanted(&timer_queue, watch, idle_threads, now);
            timer_queue.workers += wanted;
            let wall = timer_queue.wait(Timeline::Wall, now).map(|wait| wait.min(longest_on_wall));
            let steady = timer_queue.wait(Timeline::Steady, now);
            drop(timer_queue);

            wait = [wait, wall, steady, watch.map(|_| STALL_CHECK)].into_iter().flatten().min();
            idle_threads = idle_threads.saturating_sub(wanted);
            if wanted > 0 && !std::mem::replace(&mut has_hired, true) {
                // The first worker then displaces this task, which wakes a second thread to keep
                // Tokio's timers going should a run block this one.
                engine.share_last_woken();
            }
            (0..wanted).for_each(|_| worker::spawn_worker(engine, index));
        }
        wait
    }
}

/// An agenda starts with one worker. If its seats still wait at the next check it gets the threads
/// that are idle, and its crew doubles for as long as it is getting nowhere.
fn workers_wanted(
    timer_queue: &TimerQueue,
    watch: &mut Option<Progress>,
    idle_threads: usize,
    now: Now,
) -> usize {
    let mut wanted = usize::from(timer_queue.workers == 0);
    let fresh =
        Progress { since: now.steady, round: timer_queue.round(), taken: timer_queue.taken() };
    match watch.filter(|last| last.round == fresh.round) {
        Some(last) if now.steady - last.since < STALL_CHECK => {}
        Some(last) => {
            let pace = (now.steady - last.since) / (fresh.taken - last.taken).max(1) as Micros;
            if pace > WORTH_SHARING {
                wanted = wanted.max(idle_threads);
            }
            if pace > worker::SLOW {
                wanted = wanted.max(timer_queue.workers);
            }
            *watch = Some(fresh);
        }
        None => *watch = Some(fresh),
    }
    let ready = timer_queue.ready(wanted + 1);
    if ready <= wanted {
        *watch = None;
    }
    wanted.min(ready)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use chrono::{DateTime, TimeDelta};
    use tokio::time::sleep;

    use crate::{Clock, Job, Scheduler, Trigger};

    /// The second at which a job due at 01:00 starts, if the clock steps unannounced at 00:10.
    async fn start_after_step(step: TimeDelta) -> f64 {
        let clock = Clock::unannounced(DateTime::UNIX_EPOCH);
        let job = Job::new("a", || async {}).trigger(Trigger::cron("0 1 * * *".parse().unwrap()));
        let scheduler = Scheduler::builder().clock(clock.clone()).job(job).start().await.unwrap();
        sleep(Duration::from_millis(600_100)).await;
        clock.step(step);
        sleep(Duration::from_secs(7200)).await;
        let stats = scheduler.job("a").await.unwrap().unwrap().stats().clone();
        assert_eq!(stats.runs(), 1);
        (stats.last_started_at().unwrap() - step - DateTime::UNIX_EPOCH).as_seconds_f64()
    }

    #[tokio::test(start_paused = true)]
    async fn a_forward_step_that_nobody_announces_is_noticed_within_half_a_second() {
        assert_eq!(start_after_step(TimeDelta::hours(2)).await, 600.5);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backward_step_that_nobody_announces_makes_nothing_early() {
        assert_eq!(start_after_step(TimeDelta::seconds(-2)).await, 3602.0);
    }
}
