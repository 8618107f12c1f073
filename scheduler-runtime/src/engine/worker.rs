//! The tasks that take ready seats and poll their runs.
//!
//! Most runs end at their first poll, and never need a task. When one is pending, the worker hands
//! its duties to a new task and stays with the run, which so keeps the task that first polled it.
//! A worker leaves as soon as no seat is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use scheduler_core::internal::Micros;
use tokio::task::coop;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::agenda::Seat;
use super::entry::Entry;
use super::flight::Flight;
use super::{Engine, Services};

/// A job whose first poll took this long gets a task of its own next time.
pub(super) const SLOW: Micros = 250;

/// How long a worker goes on before the application's tasks and timers get a turn.
const TURN: Micros = 200;

/// The same in runs, for a clock that is paused.
const TURN_RUNS: u32 = 1024;

struct Worker {
    engine: Arc<Engine>,
    services: Arc<Services>,
    /// The agenda that it looks at first.
    agenda: usize,
    /// Last, so that shutdown waits for the user's state to be let go of.
    _awaited: TaskTrackerToken,
}

enum Break {
    Yield,
    Pending(Flight),
    Done,
}

pub(super) fn hire(engine: &Arc<Engine>, agenda: usize) {
    let Ok(services) = engine.services() else { return };
    engine.workers.0.fetch_add(1, SeqCst);
    let worker =
        Worker { engine: Arc::clone(engine), services, agenda, _awaited: engine.shutdown.hold() };
    spawn(Box::new(worker));
}

fn spawn(mut worker: Box<Worker>) {
    tokio::spawn(async move {
        let flight = loop {
            match poll_fn(|cx| Poll::Ready(worker.take_turn(cx))).await {
                Break::Yield => {}
                Break::Pending(flight) => break flight,
                Break::Done => return,
            }
            tokio::task::yield_now().await;
        };
        spawn(worker);
        flight.await;
    });
}

impl Worker {
    fn take_turn(&mut self, cx: &mut Context<'_>) -> Break {
        let mut now = self.engine.clock.read();
        let end = now.steady + TURN;
        for _ in 0..TURN_RUNS {
            let Some((entry, seat)) = self.take() else { return Break::Done };
            match Entry::fire(&entry, seat, now) {
                Some(start) => {
                    if let Some(flight) = Flight::launch(start, &self.services, cx, &mut now) {
                        return Break::Pending(flight);
                    }
                }
                None => now = self.engine.clock.read(),
            }
            // Runs share this task's budget, and one that found it spent would be pending for nothing.
            if now.steady > end || !coop::has_budget_remaining() {
                break;
            }
        }
        Break::Yield
    }

    #[inline]
    fn take(&mut self) -> Option<(Arc<Entry>, Seat)> {
        let agendas = &self.engine.agendas;
        if self.engine.shutdown.has_begun() {
            return None;
        }
        for _ in 0..agendas.len() {
            if let Some(taken) = agendas[self.agenda].0.lock().take() {
                return Some(taken);
            }
            self.agenda = (self.agenda + 1) % agendas.len();
        }
        None
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.engine.workers.0.fetch_sub(1, SeqCst);
        // The driver may have counted on this worker for seats that it released just now.
        if self.engine.agendas.iter().any(|agenda| agenda.0.lock().ready(1) > 0) {
            self.engine.replan.notify_one();
        }
    }
}
