//! Timeouts and retries. A job that has neither, nor middleware, never comes here.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::contained::Contained;
use super::entry::Entry;
use super::record::Run;
use crate::event::Event;
use crate::extract::StateMap;
use crate::handler::{Callable, Invocation};
use crate::outcome::{CancelReason, Outcome};

/// How long a handler has to wind up after a timeout or a cancel request.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// One call of the handler, which a timeout can cancel without cancelling the run.
pub(crate) struct Attempt {
    pub number: u32,
    pub token: CancellationToken,
    has_timed_out: AtomicBool,
}

impl Attempt {
    pub fn cancel_reason(&self, run: &Run) -> Option<CancelReason> {
        let is_cancelled = self.token.is_cancelled();
        if self.has_timed_out.load(Ordering::Acquire) {
            return Some(CancelReason::Timeout);
        }
        run.cancel_reason().or(is_cancelled.then_some(CancelReason::Requested))
    }
}

/// Calls the handler until it succeeds or may not be tried again.
pub(crate) async fn attempts(run: &Arc<Run>, handler: &dyn Callable, state: &StateMap) -> Outcome {
    // Middleware may have taken its time.
    if let Some(reason) = run.cancel_reason() {
        return Outcome::Cancelled(reason);
    }
    run.announce_start();
    let mut number = 1;
    loop {
        let outcome = attempt(run, number, handler, state).await;
        if !outcome.is_success() {
            run.control.lock().extras().saved = None;
        }
        let delay =
            run.settings().policy.retry_delay(number, run.job_id(), run.firing.slot.scheduled);
        let (Some(delay), Some(entry)) =
            (delay.filter(|_| outcome.is_worth_retrying()), &run.entry)
        else {
            return outcome;
        };
        if run.cancel_reason().is_some() || !entry.lock().exists() {
            return outcome;
        }
        tracing::warn!(
            job = run.job_id(),
            attempt = number,
            outcome = outcome.to_string(),
            ?delay,
            "the attempt failed and will be retried"
        );
        entry.engine.events.emit(|| Event::Retrying {
            run: run.info(),
            attempt: number,
            outcome: outcome.clone(),
            delay,
        });
        tokio::select! {
            biased;
            () = run.token().cancelled_owned() => {}
            is_wanted = rest(run, entry, delay) => if !is_wanted { return outcome },
        }
        if let Some(reason) = run.cancel_reason() {
            return Outcome::Cancelled(reason);
        }
        run.control.lock().extras().output = None;
        number = number.saturating_add(1);
    }
}

async fn attempt(run: &Arc<Run>, number: u32, handler: &dyn Callable, state: &StateMap) -> Outcome {
    run.control.lock().attempts = number;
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
        if run.control.lock().is_on_thread {
            pending::<()>().await;
        }
        outcome
    };
    let mut body =
        Contained::new(|| handler.start(&Invocation { run, attempt: Some(&attempt), state }));
    tokio::select! {
        biased;
        outcome = &mut body => match outcome {
            Outcome::Failed(_) if attempt.has_timed_out.load(Ordering::Acquire) => Outcome::TimedOut,
            outcome => run.judge(outcome),
        },
        outcome = give_up => body.abort().unwrap_or(outcome),
    }
}

/// Waits out the backoff and any pause, holding no room under `max_concurrent_runs` meanwhile.
/// Returns whether the job still exists.
async fn rest(run: &Run, entry: &Arc<Entry>, delay: Duration) -> bool {
    let nudge = {
        let mut control = run.control.lock();
        control.extras().permit = None;
        Arc::clone(control.extras().nudge.get_or_insert_default())
    };
    let mut backoff = std::pin::pin!(sleep(delay));
    let (mut has_rested, mut permit) = (false, None);
    loop {
        let is_held = {
            let job = entry.lock();
            if !job.exists() {
                return false;
            }
            let is_held = job.holds_back(&run.firing);
            if has_rested && !is_held && (permit.is_some() || entry.engine.gate.is_none()) {
                run.has_begun.store(false, Ordering::SeqCst);
                run.control.lock().extras().permit = permit;
                return true;
            }
            is_held
        };
        permit = None;
        let room = async { entry.engine.gate.clone()?.acquire_owned().await.ok() };
        tokio::select! {
            biased;
            () = nudge.notified() => {}
            () = &mut backoff, if !has_rested => has_rested = true,
            Some(room) = room, if has_rested && !is_held => permit = Some(room),
        }
    }
}
