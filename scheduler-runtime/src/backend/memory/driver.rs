//! The one task that sleeps. It releases due timers and sees that there are workers to take them,
//! and never runs a user's code, so it stays free to notice when the workers are stuck.

use std::pin::Pin;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Now, Timeline};
use tokio::sync::watch;
use tokio::time::Sleep;

use super::engine::Engine;
use super::timer_queue::TimerQueue;
use super::worker;
use crate::executor::run_future::SLOW;

/// How often the system's wall clock is checked for a step while something waits on it.
const STEP_CHECK: Micros = 500_000;

/// Well inside the span of Tokio's timer wheel.
const LONGEST_SLEEP: Micros = 30 * 86_400 * 1_000_000;

/// How often workers are checked on while timers are waiting for them.
const STALL_CHECK: Micros = 1_000;

/// With runs any shorter, a second worker would spend its time contending for the timer queue.
const WORTH_SHARING: Micros = 2;

pub(crate) struct Driver {
    engine: Arc<Engine>,
    sleep: Pin<Box<Sleep>>,
    steps: Option<watch::Receiver<()>>,
    /// For each timer queue whose ready timers outnumber its new workers.
    progress: Box<[Option<Progress>]>,
}

/// Where a timer queue stood when it was last checked on.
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

    /// Releases the due timers and starts workers for them. Returns how long it may sleep.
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
        let (wall, steady) = engine.release_standalone(now);
        [wait, wall.map(|wait| wait.min(longest_on_wall)), steady].into_iter().flatten().min()
    }
}

/// A timer queue starts with one worker. If its timers still wait at the next check it gets the
/// threads that are idle, and its workers double for as long as they are getting nowhere.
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
            if pace > SLOW {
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
