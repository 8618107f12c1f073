//! Timeouts and retries. A job that has neither, nor middleware, never comes here.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use scheduler_core::internal::to_micros;
use tokio::task::coop;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::backend::engine::Engine;
use crate::handler::active_run::ActiveRun;
use crate::handler::contained::Contained;
use crate::handler::extract::StateMap;
use crate::handler::function::{Callable, Invocation};
use crate::handler::record::Flag;
use crate::model::event::Event;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::RunInfo;
use crate::state::job::{Entry, Locked};

/// How long a handler has to wind up after a timeout or a cancel request.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// One call of the handler, which a timeout can cancel without cancelling the run.
pub(crate) struct Attempt {
    pub number: u32,
    pub token: CancellationToken,
    has_timed_out: AtomicBool,
}

impl Attempt {
    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out.load(Ordering::Acquire)
    }
}

/// Calls the handler until it succeeds or may not be tried again.
pub(crate) async fn attempts(run: &ActiveRun, handler: &dyn Callable, state: &StateMap) -> Outcome {
    let Some(entry) = &run.entry else { return Outcome::Skipped(SkipReason::Removed) };
    // Middleware may have taken its time.
    #[cfg(feature = "_store")]
    if let Some(reason) = run.withdrawal_from_store().await {
        return Outcome::Skipped(reason);
    }
    if let Err(outcome) = wait_for_leave(run, entry, None).await {
        return outcome;
    }
    run.announce_start();
    let mut number = run.first_attempt();
    loop {
        let outcome = attempt(run, number, handler, state).await;
        if !outcome.is_success() {
            run.record().extras().saved = None;
            run.role().inspect(|role| *role.chosen.lock() = None);
        }
        if !outcome.is_worth_retrying() {
            run.stop_retrying();
        }
        let job = run.job_id();
        // A stored run waits for its next attempt in the store.
        let may_retry = !run.record().is(Flag::LastAttempt)
            && run.lease().is_none()
            && run.cancel_reason().is_none()
            && !run.record().is(Flag::Orphaned);
        let delay = run.settings().retry_delay(number, job, run.firing.slot.scheduled);
        let Some(delay) = delay.filter(|_| may_retry) else { return outcome };

        {
            let (record, now) = (run.record(), entry.engine.clock.read().wall);
            let mut extras = record.extras();
            extras.failed_attempt = Some(outcome.clone());
            extras.next_attempt_at = Some(now.saturating_add(to_micros(delay)));
        }
        announce_retry(&entry.engine, run.info(), number, &outcome, delay);
        let leave = wait_for_leave(run, entry, Some(delay)).await;
        run.record().extras().next_attempt_at = None;
        match leave {
            Ok(()) => run.record().extras().output = None,
            Err(Outcome::Skipped(_)) => return outcome,
            Err(cancelled) => return cancelled,
        }
        number = number.saturating_add(1);
    }
}

pub(crate) fn announce_retry(
    engine: &Engine,
    run: RunInfo,
    attempt: u32,
    outcome: &Outcome,
    delay: Duration,
) {
    let (job, step) = (run.job_id(), run.step());
    tracing::warn!(
        job,
        step,
        attempt,
        outcome = outcome.to_string(),
        ?delay,
        "the attempt will be retried"
    );
    engine.events.emit(|| Event::Retrying { run, attempt, outcome: outcome.clone(), delay });
}

async fn attempt(
    run: &ActiveRun,
    number: u32,
    handler: &dyn Callable,
    state: &StateMap,
) -> Outcome {
    run.record().attempts.store(number, Ordering::Relaxed);
    let run_token = run.token();
    let attempt = Arc::new(Attempt {
        number,
        token: run_token.child_token(),
        has_timed_out: AtomicBool::new(false),
    });
    let timeout = run.settings().policy.timeout.map(sleep);
    let give_up = async {
        let timed_out = async {
            timeout?.await;
            Some(())
        };
        let requested = async {
            run_token.cancelled().await;
            run.cancel_reason().filter(|reason| *reason == CancelReason::Requested)
        };
        let outcome = tokio::select! {
            biased;
            Some(reason) = requested => Outcome::Cancelled(reason),
            Some(()) = timed_out => {
                attempt.has_timed_out.store(true, Ordering::Release);
                attempt.token.cancel();
                Outcome::TimedOut
            }
            else => pending().await,
        };
        sleep(GRACE).await;
        if run.record().is(Flag::OnThread) || run.is_workflow() {
            pending::<()>().await;
        }
        outcome
    };
    let mut body =
        Contained::new(|| handler.start(&Invocation { run, attempt: Some(&attempt), state }));
    tokio::select! {
        biased;
        outcome = &mut body => match outcome {
            Outcome::Failed(_) if attempt.has_timed_out() => Outcome::TimedOut,
            outcome => run.judge(outcome),
        },
        // A busy body leaves none of the task's budget for the timers.
        outcome = coop::unconstrained(give_up) => body.abort().unwrap_or(outcome),
    }
}

/// Waits until an attempt may start: out the backoff and any pause, holding no room under
/// `max_concurrent_runs` meanwhile. Otherwise returns what has become of the run.
async fn wait_for_leave(
    run: &ActiveRun,
    entry: &Arc<Entry>,
    backoff: Option<Duration>,
) -> Result<(), Outcome> {
    let (record, run_permits) = (run.record(), entry.engine.run_permits.as_ref());
    let mut backoff = backoff.map(|delay| Box::pin(sleep(delay)));
    loop {
        let (is_held, wake_waiter) = {
            let job = entry.lock();
            job.withdrawal(run, run.attempts() == 0).map_or(Ok(()), Err)?;
            let is_held = job.is_held_back(&run.firing);
            let mut extras = record.extras();
            extras.is_held = is_held;
            if backoff.is_none() && !is_held && (run_permits.is_none() || extras.permit.is_some()) {
                record.set(Flag::Begun, false);
                return Ok(());
            }
            extras.permit = None;
            (is_held, Arc::clone(extras.wake_waiter.get_or_insert_default()))
        };
        let wants_room = backoff.is_none() && !is_held;
        let rested = async {
            backoff.as_mut()?.await;
            backoff.take()
        };
        let room = async { Arc::clone(run_permits?).acquire_owned().await.ok() };
        tokio::select! {
            biased;
            () = run.token().cancelled_owned() => {}
            () = wake_waiter.notified() => {}
            Some(_) = rested => {}
            Some(room) = room, if wants_room => run.record().extras().permit = Some(room),
        }
    }
}

impl Locked<'_> {
    /// Why a run that has had to wait should not call its handler after all. A pause withdraws only
    /// what the schedule will bring again. `run` holds its record.
    pub(crate) fn withdrawal(&self, run: &ActiveRun, is_first_attempt: bool) -> Option<Outcome> {
        Some(match run.cancel_reason() {
            Some(CancelReason::Shutdown) if is_first_attempt => {
                Outcome::Skipped(SkipReason::Shutdown)
            }
            Some(reason) => Outcome::Cancelled(reason),
            None if run.record().is(Flag::Orphaned) => Outcome::Skipped(SkipReason::Removed),
            None if is_first_attempt && self.is_paused() && run.firing.is_recurring() => {
                Outcome::Skipped(SkipReason::Paused)
            }
            None => return None,
        })
    }
}
