//! The one task that sleeps. It releases due seats and sees that there are workers to take them,
//! and never runs a user's code, so it stays free to notice when the workers are stuck.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use scheduler_core::internal::{Micros, Now, Timeline};
use tokio::sync::watch;
use tokio::time::Sleep;

use super::{Engine, worker};

/// How often the system's wall clock is checked for a step while something waits on it.
const STEP_CHECK: Micros = 500_000;

/// Well inside the span of Tokio's timer wheel.
const LONGEST_SLEEP: Micros = 30 * 86_400 * 1_000_000;

/// How often workers are checked on while seats are waiting for them.
const STALL_CHECK: Micros = 1_000;

pub(super) struct Driver {
    engine: Arc<Engine>,
    sleep: Pin<Box<Sleep>>,
    steps: Option<watch::Receiver<()>>,
    /// When seats were last seen to wait, and how many had been taken by then.
    watching: Option<(Micros, u64)>,
    next_agenda: usize,
}

struct Survey {
    ready: usize,
    taken: u64,
    wait: Option<Micros>,
}

impl Driver {
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self {
            engine: Arc::clone(engine),
            // Made here, so that a runtime without timers panics in the caller and not unseen.
            sleep: Box::pin(tokio::time::sleep_until(engine.clock.instant_of(0))),
            steps: engine.clock.announced_steps(),
            watching: None,
            next_agenda: 0,
        }
    }

    /// Returns when shutdown begins.
    pub async fn run(mut self) {
        let engine = Arc::clone(&self.engine);
        let mut stopping = std::pin::pin!(engine.shutdown.begun());
        while !engine.shutdown.has_begun() {
            let now = engine.clock.sync();
            let survey = self.release(now);
            self.staff(&survey, now);
            let wait = survey.wait.into_iter().chain(self.watching.map(|_| STALL_CHECK)).min();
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

    fn release(&self, now: Now) -> Survey {
        // Enough to tell whether there are more ready seats than `staff` would add workers.
        let enough = self.engine.workers.0.load(SeqCst).max(self.engine.agendas.len()) + 1;
        let longest_on_wall = if self.steps.is_some() { LONGEST_SLEEP } else { STEP_CHECK };
        let mut survey = Survey { ready: 0, taken: 0, wait: None };
        for agenda in &self.engine.agendas {
            let mut agenda = agenda.0.lock();
            agenda.release(now);
            survey.ready += agenda.ready(enough);
            survey.taken += agenda.taken();
            let wall = agenda.wait(Timeline::Wall, now).map(|wait| wait.min(longest_on_wall));
            survey.wait =
                [survey.wait, wall, agenda.wait(Timeline::Steady, now)].into_iter().flatten().min();
        }
        survey
    }

    /// Keeps a worker for each thread, and doubles their number while they are getting nowhere.
    fn staff(&mut self, survey: &Survey, now: Now) {
        if survey.ready == 0 {
            self.watching = None;
            return;
        }
        let (threads, workers) = (self.engine.agendas.len(), self.engine.workers.0.load(SeqCst));
        // Two even for one seat. That wakes a second thread, which keeps Tokio's timers going
        // should the run block the first.
        let mut wanted = threads.min(survey.ready.max(2)).saturating_sub(workers);
        match self.watching {
            Some((since, _)) if now.steady - since < STALL_CHECK => {}
            earlier => {
                let is_stalled = |(since, taken)| {
                    (survey.taken - taken) as Micros * worker::SLOW < now.steady - since
                };
                if earlier.is_some_and(is_stalled) {
                    wanted = wanted.max(workers.min(survey.ready));
                }
                self.watching = Some((now.steady, survey.taken));
            }
        }
        if wanted >= survey.ready {
            self.watching = None;
        }
        for _ in 0..wanted {
            self.next_agenda = (self.next_agenda + 1) % threads;
            worker::hire(&self.engine, self.next_agenda);
        }
    }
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
