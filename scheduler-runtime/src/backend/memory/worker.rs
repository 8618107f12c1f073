//! The tasks that take a timer queue's ready timers and poll their runs.
//!
//! Most runs end at their first poll, and never need a task. When one is pending, the worker hands
//! its place as the queue's worker to a new task and stays with the run, which so keeps the task
//! that first polled it. A worker leaves as soon as no timer is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use scheduler_core::internal::{Micros, Now};
use tokio::task::coop;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::engine::Engine;
use super::runs::Start;
use crate::executor::run_future::RunFuture;
use crate::handler::active_run::ActiveRun;
use crate::handler::services::Services;

/// How long a worker goes on before the application's tasks and timers get a turn.
const TURN: Micros = 200;

/// The same in runs, for a clock that is paused.
const TURN_RUNS: u32 = 1024;

struct Worker {
    engine: Arc<Engine>,
    services: Arc<Services>,
    timer_queue: usize,
    /// The driver counts on this task to keep taking timers.
    is_counted: bool,
    /// The timer queue's round when this task last took a timer.
    round: u32,
    /// Last, so that shutdown waits for the user's state to be let go of.
    awaited: TaskTrackerToken,
}

enum Break {
    Yield,
    Pending(RunFuture),
    Done,
}

/// Starts a worker that the timer queue already counts.
pub(crate) fn spawn_worker(engine: &Arc<Engine>, timer_queue: usize) {
    let Ok(services) = engine.services() else { return };
    let awaited = engine.shutdown.hold();
    spawn(Worker {
        engine: Arc::clone(engine),
        services,
        timer_queue,
        is_counted: true,
        round: 0,
        awaited,
    });
}

fn spawn(mut worker: Worker) {
    tokio::spawn(async move {
        let mut now = worker.engine.clock.read();
        loop {
            match poll_fn(|cx| Poll::Ready(worker.take_turn(now, cx))).await {
                Break::Yield if worker.is_counted => {
                    tokio::task::yield_now().await;
                    now = worker.engine.clock.read();
                }
                Break::Pending(run_future) => {
                    worker.hand_over();
                    now = run_future.await;
                }
                Break::Yield | Break::Done => return,
            }
        }
    });
}

impl Worker {
    /// Once it is no longer counted, a task whose run has ended still takes one timer, if the burst
    /// that it came from is going on. When runs suspend briefly, that spares most of them a spawn.
    fn take_turn(&mut self, mut now: Now, cx: &mut Context<'_>) -> Break {
        let end = now.steady + TURN;
        for _ in 0..if self.is_counted { TURN_RUNS } else { 1 } {
            // Runs share this task's budget, and one that found it spent would be pending for nothing.
            if now.steady > end || !coop::has_budget_remaining() {
                break;
            }
            let mut timer_queue = self.engine.timer_queues[self.timer_queue].0.lock();
            let may_take = (self.is_counted || self.round == timer_queue.round())
                && !self.engine.shutdown.has_begun();
            let Some((entry, timer)) = may_take.then(|| timer_queue.take()).flatten() else {
                timer_queue.workers -= usize::from(std::mem::take(&mut self.is_counted));
                return Break::Done;
            };
            self.round = timer_queue.round();
            drop(timer_queue);

            match entry.fire(timer, now) {
                Some(Start { spec, handler }) => {
                    let (run, shared) =
                        (ActiveRun { host: entry, spec }, (&**self.engine, &self.services));
                    if let Some(run_future) = RunFuture::launch(run, handler, shared, cx, &mut now)
                    {
                        return Break::Pending(run_future);
                    }
                }
                None => now = self.engine.clock.read(),
            }
        }
        Break::Yield
    }

    fn hand_over(&mut self) {
        if std::mem::take(&mut self.is_counted) {
            spawn(Self {
                engine: Arc::clone(&self.engine),
                services: Arc::clone(&self.services),
                awaited: self.awaited.clone(),
                is_counted: true,
                ..*self
            });
        }
    }
}

impl Drop for Worker {
    /// Only a panic, in a subscriber for instance, or the end of the runtime drops a worker that is
    /// counted.
    fn drop(&mut self) {
        if self.is_counted {
            self.engine.timer_queues[self.timer_queue].0.lock().workers -= 1;
            self.engine.replan.notify_one();
        }
    }
}
